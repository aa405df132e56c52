"""The driver with real training and a real study, its workers taking turns in this process."""

import io
import json
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from rich.console import Console

from benchmarks.replay import Recording
from cptree.data.prepare import prepare
from cptree.errors import InputError
from search.api import parse_options
from search.cell_search import CellSearch
from search.cli import execute
from search.design import check_options, designs
from search.driver import Driver
from search.errors import SearchError
from search.jobs import Crash, Progress, Train
from search.ledger import Ledger
from search.placement import Slot
from search.preflight import CheckEngines, Greet, Greeting, code_version
from search.progress import Display
from search.schedule import Schedule
from search.strategies import STRATEGIES
from tests.search.tiny import tiny_files
from tracking import selection
from tracking.study import Study

TWO_CORES = [Slot("node", "host", 0), Slot("node", "host", 1)]
SET = {"bs": 25, "d": [4, 5], "s": 0, "min_updates": 0, "patience": 2}


class Launch:
    """`mishap(job, report)` may return a cause, for which that worker is lost."""

    def __init__(self, folder, slots=TWO_CORES, terminal=False, **values):
        base = {"models": "child-sum", "seeds": 2, "final_seeds": 2, "max_epochs": 6}
        values = {**tiny_files(folder), **base, **values, "set": SET | values.get("set", {})}
        options = parse_options(values)
        [request], models = check_options(options)
        self.study, self.jobs, self.log = Study(folder / "study"), [], io.StringIO()
        nowhere = SimpleNamespace(add_plan=lambda plan: None, add_record=lambda record: None)
        ledger = Ledger(self.study, nowhere, self.study.read(), "")
        task = prepare(request)
        cells = [
            CellSearch(d, task, ledger.records) for d in designs(options, request, task, models)
        ]
        schedule = Schedule(cells, options.budget)
        self.display = Display(schedule, "grid", Console(file=self.log, force_terminal=terminal))
        self.driver = Driver(schedule, ledger, self.display, lambda value: lambda: value)
        self.driver.set_slots(slots)
        self.running = {}

    def run(self, mishap=lambda job, report: None):
        with self.study.writing():
            while not self.driver.done:
                while assignment := self.driver.assign():
                    self.jobs.append(assignment.job)
                    self.running[assignment] = self._start(assignment)
                for assignment in list(self.running):
                    self._step(assignment, mishap)
                self.driver.tick()
        self.display.close()
        return self

    def _start(self, assignment):
        if isinstance(assignment.job, Greet):
            card = str(assignment.slot.index // 2) if assignment.slot.gpu else ""
            return iter([Greeting("host", code_version(), card and "Fake", card)])
        return assignment.job.run("cpu")

    def _step(self, assignment, mishap):
        try:
            report = next(self.running[assignment])
        except KeyError as error:
            report = Crash(repr(error), "")
        if cause := mishap(assignment.job, report):
            self.driver.lost(assignment, cause)
        elif not isinstance(report, Progress):
            self.driver.finish(assignment, report)
        elif self.driver.progress(assignment, report):
            return
        del self.running[assignment]

    @property
    def trainings(self):
        return [job for job in self.jobs if isinstance(job, Train)]

    @property
    def records(self):
        return self.study.read().records

    @property
    def results(self):
        return {id_: (r.status, r.curve, r.test) for id_, r in self.records.items()}


@pytest.fixture(autouse=True)
def checkpoint_every_epoch(monkeypatch):
    monkeypatch.setenv("CPTREE_CHECKPOINT_SECONDS", "0")


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return Launch(tmp_path_factory.mktemp("calm")).run()


def test_the_best_mean_wins_and_only_its_fresh_runs_see_the_test_set(calm):
    [plan] = calm.study.read().plans
    means = {group.config_id: group.mean for group in selection.groups(plan, calm.records)}
    assert means[plan.winner] == max(means.values()) and plan.task["own"]
    tested = [record for record in calm.records.values() if record.test is not None]
    assert sorted((r.config_id, r.seed) for r in tested) == [
        (plan.winner, 1000),
        (plan.winner, 1001),
    ]
    assert all("test" not in job.task().splits for job in calm.trainings)
    assert sorted(job.seed for job in calm.trainings if job.test) == [1000, 1001]
    for record in tested:
        files = {path.name for path in calm.study.final_folder(record.id).iterdir()}
        assert files == {"model.json", "weights.safetensors", "predictions.npz"}


def test_the_engines_are_compared_before_any_training(calm):
    kinds = [type(job) for job in calm.jobs]
    assert kinds.count(CheckEngines) == 1 and kinds.index(CheckEngines) < kinds.index(Train)


def test_train_gives_the_trial_of_a_search(calm, tmp_path, capsys):
    flags = [f"--{key}={value}" for key, value in tiny_files(tmp_path).items()]
    record = next(record for record in calm.records.values() if record.final)
    flags += [f"--set={key}={value}" for key, value in record.config.items()]
    flags += ["--models=child-sum", "--max-epochs=6", f"--seed={record.seed}", "--json"]
    for test in ([], ["--test"]):
        assert execute(["train", *flags, *test]) == 0
        result = json.loads(capsys.readouterr().out)
        assert (result["curve"], result.get("test")) == (
            record.curve,
            record.test if test else None,
        )
    assert (result["best_epoch"], result["parameters"]) == (record.best_epoch, record.parameters)


def test_a_recorded_grid_replays(calm):
    [plan] = calm.study.read().plans
    recording = Recording.of(plan, calm.records)
    scores = [group.scores for group in selection.groups(plan, calm.records)]
    held_out = [max(scores, key=lambda pair: pair[1 - seed])[seed] for seed in (0, 1)]
    judged = recording.judge(STRATEGIES["grid"]())
    assert not recording.lacking and judged == [(score, 1.0) for score in held_out]


def test_more_seeds_and_a_wider_grid_train_only_what_is_new(tmp_path):
    Launch(tmp_path, final_seeds=0).run()
    wider = Launch(tmp_path, final_seeds=0, seeds=3, set={"d": [4, 5, 6]}).run()
    assert sorted((job.settings.d, job.seed) for job in wider.trainings) == [
        (4, 2), (5, 2), (6, 0), (6, 1), (6, 2)
    ]  # fmt: skip
    assert all(record.test is None for record in wider.records.values())


def test_editing_a_cell_trains_that_cell_alone_again(tmp_path):
    first = Launch(tmp_path, models="child-sum", final_seeds=0).run().results
    file = tmp_path / "mine.py"
    source = (tmp_path / "cells.py").read_text()
    for text, expected in [
        (source, 4),
        (source + "# a remark", 0),
        (source.replace("tanh", "sin"), 4),
    ]:
        file.write_text(text)
        launch = Launch(tmp_path, models=f"child-sum,{file}:Mean", final_seeds=0).run()
        assert [job.model.name for job in launch.trainings] == ["Mean"] * expected
    assert first.items() <= launch.results.items()


def test_a_lost_worker_costs_an_epoch_and_changes_nothing(calm, tmp_path):
    def mishap(job, report):
        return isinstance(report, Progress) and report.epochs == 2 and not job.checkpoint and "died"

    launch = Launch(tmp_path).run(mishap)
    assert launch.results == calm.results
    assert sum(bool(job.checkpoint) for job in launch.trainings) == len(calm.trainings)
    assert not list((launch.study.folder / "checkpoints").iterdir())


def test_a_damaged_checkpoint_or_record_is_trained_again(calm, tmp_path):
    launch = Launch(tmp_path).run()
    victim = next(iter(launch.records))
    (launch.study.folder / "trials" / f"{victim}.json").write_text('{"format": 1, "id"')
    launch.study.save_checkpoint(victim, b"PK\x03\x04 cut short")
    again = Launch(tmp_path).run()
    assert len(again.trainings) == 1 and again.results == calm.results


@pytest.mark.parametrize(("cause", "recorded"), [("OutOfMemoryError", 2), ("died", 0)])
def test_a_trial_that_keeps_killing_its_worker_is_left_behind(tmp_path, cause, recorded):
    launch = Launch(tmp_path)
    launch.run(lambda job, report: isinstance(job, Train) and job.settings.d == 5 and cause)
    statuses = Counter(record.status for record in launch.records.values())
    assert (statuses["finished"], statuses["out_of_memory"]) == (4, recorded)
    assert len(launch.driver.problems) == 2 - recorded


def test_a_trial_is_not_blamed_for_the_memory_that_its_neighbour_takes(tmp_path):
    launch = Launch(tmp_path, set={"d": [4, 5, 6]}, seeds=1, final_seeds=0)
    doomed = set()

    def kill_all(job, report):
        jobs = [assignment.job for assignment in launch.running if assignment.work]
        if any(other.settings.d == 5 for other in jobs):
            doomed.update(map(id, jobs))
        return id(job) in doomed and "OutOfMemoryError"

    outcomes = {r.config["d"]: r.status for r in launch.run(kill_all).records.values()}
    assert outcomes == {4: "finished", 5: "out_of_memory", 6: "finished"}


def test_divergence_and_lack_of_memory_are_outcomes_but_a_bug_is_not(tmp_path):
    values = {"models": f"{tmp_path}/cells.py:Fussy", "set": {"d": [4, 6, 7, 8, 13]}}
    launch = Launch(tmp_path, **values).run()
    outcomes = {(r.config["d"], r.status) for r in launch.records.values()}
    assert outcomes == {(4, "finished"), (6, "diverged"), (7, "out_of_memory"), (13, "finished")}
    assert len(launch.driver.problems) == 2 and "a bug" in launch.driver.problems[0]
    assert {job.settings.d for job in Launch(tmp_path, **values).run().trainings} == {8}


def test_a_bug_in_every_trial_stops_the_search_early(tmp_path, monkeypatch):
    monkeypatch.setattr("cptree.training.Trainer.finished", property(lambda self: {}["bug"]))
    launch = Launch(tmp_path, set={"d": list(range(4, 30))})
    with pytest.raises(SearchError, match=r"child-sum on tiny keep failing: KeyError\('bug'\)"):
        launch.run()
    assert len(launch.trainings) <= 4 and not launch.records


def test_a_cell_that_fails_its_check_trains_nothing(tmp_path):
    launch = Launch(tmp_path, models=f"{tmp_path}/cells.py:Fussy", set={"d": 8})
    with pytest.raises(SearchError, match=r"checking Fussy failed: .*a bug"):
        launch.run()
    assert not launch.trainings


def test_race_pauses_trials_and_a_grid_completes_them_exactly(tmp_path):
    values = {"set": {"d": list(range(4, 13)), "patience": 12}, "seeds": 1, "final_seeds": 0}
    values["max_epochs"] = 20
    race = Launch(tmp_path, search="race", **values).run()
    stopped = {id_: r.curve for id_, r in race.records.items() if r.status == "stopped"}
    assert stopped and any(job.checkpoint for job in race.trainings)
    (tmp_path / "other").mkdir()
    grid = Launch(tmp_path, **values).run()
    assert len(grid.trainings) == len(stopped)
    assert grid.results == Launch(tmp_path / "other", **values).run().results


def test_a_refused_budget_leaves_the_study_as_it_was(tmp_path):
    before = Launch(tmp_path).run().study.read()
    launch = Launch(tmp_path, budget="1s", seeds=3)
    with pytest.raises(InputError, match="too small"):
        launch.run()
    assert launch.study.read() == before


def test_every_card_gets_a_trial_before_any_takes_a_second(tmp_path):
    slots = [Slot(node, node, index, gpu=0.5) for node in "ab" for index in range(4)]
    launch, cards = Launch(tmp_path, [Slot("c", "c", 0), *slots], final_seeds=0), set()

    def look(job, report):
        cards.update((a.slot.node, a.slot.index // 2) for a in launch.running if a.work)

    launch.run(look)
    assert cards == {("a", 0), ("a", 1), ("b", 0), ("b", 1)}


def test_a_worker_with_other_code_is_refused():
    hello = Greeting("far", code_version(), "", "")
    hello.require_same_code()
    with pytest.raises(SearchError, match="far runs other code"):
        replace(hello, code_version="0.0.1+old").require_same_code()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_the_time_left_and_the_leader(tmp_path, monkeypatch, terminal):
    monkeypatch.setattr("search.progress._LIVE_SECONDS", 0)
    monkeypatch.setattr("search.progress._LOG_SECONDS", 0)
    log = Launch(tmp_path, terminal=terminal).run().log.getvalue()
    assert "seconds left" in log and "with bs=25 d=" in log


def test_a_long_search_says_so_before_it_trains(tmp_path, monkeypatch):
    monkeypatch.setattr("search.costs.Probe._time", lambda *arguments: 3600.0)
    log = " ".join(Launch(tmp_path).run().log.getvalue().split())
    assert "hours. --search race" in log and "--budget" in log


def test_a_card_that_starts_late_still_comes_before_a_second_trial(tmp_path):
    slots = [Slot("a", "a", index, gpu=0.5) for index in range(4)]
    launch, late = Launch(tmp_path, slots, final_seeds=0), []

    def step_all_but_the_second_card():
        while assignment := launch.driver.assign():
            launch.running[assignment] = launch._start(assignment)
        for assignment in list(launch.running):
            if assignment.slot.index < 2 and not assignment.work:
                launch._step(assignment, lambda job, report: None)
            elif not assignment.work and assignment not in late:
                late.append(assignment)

    with launch.study.writing():
        for _ in range(5):
            step_all_but_the_second_card()
        assert [a.slot.index // 2 for a in launch.running if a.work] == [0]
        launch._step(late[0], lambda job, report: None)
        assert launch.driver.assign().slot == late[0].slot
