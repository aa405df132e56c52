"""Ray Tune runs the driver's jobs, each as a Tune trial on a reused actor.

Tune places, starts, steps and reuses the workers. What is done is known from the study alone,
so Tune's own state is never saved or restored.
"""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from search.driver import Assignment, Driver
from search.jobs import Progress
from search.placement import Slot
from search.runtime import environment
from search.worker import Parcel, Worker

_SURVEY_SECONDS = 3.0
_MOST_RESTARTS = 5  # of Tune, with no answer from any worker in between
_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner even when told to be silent.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # The driver offers a job only for a free slot.
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
}


class _Leave(BaseException):
    """Ends `tune.run` at once. Its own ending would write out and read back every trial."""


def run_on_tune(
    driver: Driver, survey: Callable[[], list[Slot]], scratch: Path, check: Callable[[], None]
) -> None:
    """Return when the driver is done. `check` runs at every step, and may raise."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    bridge = _Bridge(driver, survey, check)
    with environment(_ENVIRONMENT):
        while not driver.done:
            try:
                _run(bridge, scratch)
            except _Leave as leave:
                if leave.__cause__:
                    raise leave.__cause__ from None
            except RuntimeError as error:
                # Tune gives up when Ray kills a worker for memory, or loses an object with a node.
                if not isinstance(error.__cause__, ray.exceptions.RayError):
                    raise
                bridge.restart(error.__cause__)
            finally:
                bridge.release_workers()


def _run(bridge: _Bridge, scratch: Path) -> None:
    tune.run(
        Worker,
        name="search",
        search_alg=_Searcher(bridge),
        scheduler=_Scheduler(bridge),
        callbacks=[_Callback(bridge)],
        num_samples=-1,
        reuse_actors=True,
        storage_path=str(scratch),
        trial_dirname_creator=lambda trial: "trial",
        verbose=0,
    )


def _leaving(method: Callable[..., Any]) -> Callable[..., Any]:
    """Tune would wrap the driver's errors, and wait for the running trials before raising."""

    def guarded(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Exception as error:
            raise _Leave from error

    return guarded


class _Bridge:
    """Pairs Tune's trials with the driver's assignments."""

    def __init__(
        self, driver: Driver, survey: Callable[[], list[Slot]], check: Callable[[], None]
    ) -> None:
        self._driver = driver
        self._survey = survey
        self._check = check
        self._assignments: dict[str, Assignment] = {}  # by Tune's trial id
        self._names: dict[Slot, str] = {}  # of each slot's present worker
        self._slots: list[Slot] | None = None
        self._surveyed = -_SURVEY_SECONDS
        self._idle = False  # whether the driver has had nothing to give since the last event
        self._restarts = 0
        self.controller: Any = None

    @_leaving
    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        self.watch()
        assignment = None if self._idle else self._driver.assign()
        if self._driver.done:
            raise _Leave
        if assignment is None:
            self._idle = True
            return None
        self._assignments[trial_id] = assignment
        slot, job, assignment.job = assignment.slot, assignment.job, None
        name = self._names.setdefault(slot, f"cptree-{uuid.uuid4().hex}")
        return {"worker": name, "node": slot.node, "gpu": slot.gpu, "job": Parcel(job)}

    @_leaving
    def report(self, trial: Trial, result: dict[str, Any]) -> None:
        trial.config["job"].open()  # It has arrived, and may hold a checkpoint.
        report, assignment = result["report"].open(), self._assignments[trial.trial_id]
        self._restarts, self._idle = 0, False
        if not isinstance(report, Progress):
            del self._assignments[trial.trial_id]
            self._driver.finish(assignment, report)
        elif not self._driver.progress(assignment, report):
            del self._assignments[trial.trial_id]

    def wants(self, trial: Trial) -> bool:
        return trial.trial_id in self._assignments

    @_leaving
    def lose(self, trial_id: str, cause: str) -> None:
        if assignment := self._assignments.pop(trial_id, None):
            self._names.pop(assignment.slot, None)
            self._idle = False
            self._driver.lost(assignment, cause)

    @_leaving
    def watch(self) -> None:
        self._check()
        if time.monotonic() - self._surveyed >= _SURVEY_SECONDS:
            self._surveyed, self._idle = time.monotonic(), False
            if (slots := self._survey()) != self._slots:
                self._slots = slots
                self._driver.set_slots(slots)
                self._drop_stranded(slots)
        self._driver.tick()

    def restart(self, cause: Exception) -> None:
        self._restarts += 1
        if self._restarts > _MOST_RESTARTS * len(self._slots or [None]):
            raise cause
        for assignment in self._assignments.values():
            self._driver.lost(assignment, _first_line(cause))
        self._driver.forget_workers()
        self._assignments.clear()
        self._names.clear()
        self._idle = False

    def keep_actor(self, trial: Trial) -> None:
        """Tune ends an idle actor, and strategies leave workers idle between their rounds."""
        cache = self.controller._actor_cache
        if trial.placement_group_factory not in cache._max_num_objects:
            cache.increase_max(trial.placement_group_factory)

    def release_workers(self) -> None:
        if self.controller:
            self.controller._actor_manager.cleanup()
            self.controller = None

    def _drop_stranded(self, slots: list[Slot]) -> None:
        """A job for a node that has left would wait for ever."""
        for trial in list(self.controller.get_live_trials()) if self.controller else ():
            assignment = self._assignments.get(trial.trial_id)
            if assignment and assignment.slot not in slots and trial.status == Trial.PENDING:
                self.lose(trial.trial_id, "its node left the cluster")
                self.controller.stop_trial(trial)


class _Searcher(Searcher):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        return self._bridge.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        pass


class _Scheduler(FIFOScheduler):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._bridge.controller = tune_controller._tune_controller
        self._bridge.keep_actor(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune then starts every pending trial. The default scans all trials at every step."""

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        self._bridge.report(trial, result)
        return self.CONTINUE if self._bridge.wants(trial) else self.STOP


class _Callback(tune.Callback):
    def __init__(self, bridge: _Bridge) -> None:
        self._bridge = bridge

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        # The scheduler does not see a trial's last result.
        if self._bridge.wants(trial) and result["done"]:
            self._bridge.report(trial, result)

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._bridge.lose(trial.trial_id, _first_line(trial.get_pickled_error()))


def _first_line(error: Exception | None) -> str:
    return f"{type(error).__name__}: {str(error).strip().splitlines()[0]}" if error else "unknown"
