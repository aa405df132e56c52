"""What functions and commands have in common as models."""

from __future__ import annotations

from cptree.errors import InputError
from search.isolation.project import Project
from search.models.dataset import Dataset
from search.models.failures import failure
from search.models.isolated import generators
from search.models.isolated.channel import Loadable
from search.models.isolated.runner import Runner
from search.models.job import Job
from search.models.model import Model, Objective
from search.spec.options import Spec
from search.spec.space import Axes, Config, Profile, Space, Values
from tracking.statistics.direction import means_loss

MAX_EPOCHS = 100


class Isolated(Model):
    project: Project

    def __init__(self, program: Loadable, project: Project) -> None:
        self.name, self.project, self._program = program.name, project, program
        self._runners: dict[str, Runner] = {}  # by device, on a worker

    def objective(self, dataset: Dataset, spec: Spec, axes: Axes) -> Objective:
        metric = spec.metric or dataset.metric
        minimize = spec.minimize or (means_loss(metric) and not spec.maximize)
        profile = Profile(spec.max_epochs or MAX_EPOCHS)
        options = {"--max-epochs": profile.max_epochs, "--minimize": minimize}
        if spec.max_epochs == MAX_EPOCHS:  # Unlike the default, it also ends a framework's loop.
            options["--held"] = True

        def config(values: Values) -> Config:
            named = {**self.as_given(values), **options}
            return Config(tuple(sorted(named.items())), values, values, profile)

        return Objective(Space(axes, config), metric, minimize, facts={"function": True})

    def as_given(self, values: Values) -> Values:
        """In the form in which its code gets them."""
        return values

    def run(self, job: Job) -> None:
        for request in job.requests:
            if job.by_hand:
                try:
                    train = self._program.load(None)
                except BaseException as error:
                    cause = failure(error)["error"]
                    raise InputError(f"cannot load {self.name}: {cause}") from error
                generators.seed(request.seed)
                job.end(job.begin(request), train)
                continue
            if not (job.device in self._runners and self._runners[job.device].alive):
                threads = max(request.cpus // request.gpus, 1)  # Each GPU has a process.
                self._runners[job.device] = Runner(self._program, self.project, job.device, threads)
            self._runners[job.device].run(request, job)
