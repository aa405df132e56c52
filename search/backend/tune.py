"""Ray Tune runs the driver's jobs, each as a Tune trial on a reused actor.

Tune and Ray place, start, step and reuse the workers. What is done is known from the study alone,
so Tune's own state is never saved or restored.
"""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from cptree.errors import reason
from search.backend.internals import Controller
from search.backend.monitor import Monitor
from search.backend.runtime import environment
from search.backend.slots import Slots
from search.backend.worker import Parcel, Shared, Worker, resources
from search.experiment.rows import Row
from search.scheduling.assignment import Assignment, Slot
from search.scheduling.driver import Driver
from search.source import code_version

_TICK_SECONDS = 0.25
_STRANDED_SECONDS = 30.0  # without an actor, after which a job takes over an idle one
_MOST_RESTARTS = 5  # of Tune, with no answer from any worker in between
_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner even when told to be silent.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # A job is offered only when there is room for it.
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
}

Place = tuple[int, float, tuple[str, ...]]
"""A worker's cores and GPUs, and the nodes that it must keep off."""


class _Leave(BaseException):
    """Ends `tune.run` at once. Its own ending would write out and read back every trial."""


def run_on_tune(driver: Driver, monitor: Monitor, scratch: Path, check: Callable[[], None]) -> None:
    """Return when the driver is done. `check` runs at every step, and may raise."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    bridge = _Bridge(driver, monitor, check)
    with environment(_ENVIRONMENT):
        while not driver.schedule.done:
            try:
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


def _leaving(method: Callable[..., Any]) -> Callable[..., Any]:
    """Tune would wrap the driver's errors, and wait for the running trials before raising."""

    def guarded(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Exception as error:
            raise _Leave from error

    return guarded


@dataclass
class _Sent:
    assignment: Assignment
    place: Place
    trial: Trial | None = None
    order: str = ""  # that has been passed on
    at: float = field(default_factory=time.monotonic)


class _Bridge:
    """Pairs Tune's trials with the driver's assignments."""

    def __init__(self, driver: Driver, monitor: Monitor, check: Callable[[], None]) -> None:
        self._driver, self._monitor, self._check = driver, monitor, check
        self._sent: dict[str, _Sent] = {}  # by Tune's trial id
        self._controller: Controller | None = None
        self._kept: Counter[Place] = Counter()  # idle actors
        self._slots = Slots()
        self._ticked = 0.0
        self._idle = False  # whether the driver has had nothing to give since the last event
        self._restarts = 0

    @_leaving
    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        self._watch()
        capacity = self._monitor.capacity
        full = self._idle or len(self._sent) >= capacity.most
        new = None if full else self._driver.assign(self._room, Shared.put)
        if self._driver.schedule.done:
            raise _Leave
        if new is None:
            self._idle = True
            return None
        self._slots.take(capacity, new[0].slot)
        self._sent[trial_id] = sent = _Sent(new[0], self._place(new[0].slot))
        interval = max(1.0, capacity.total / 50)  # so that reports never swamp the driver
        return {
            "job": Parcel(new[1]),
            "request": sent.place,
            "interval": interval,
            "code": code_version(),
        }

    def added(self, wrapper: Any, trial: Trial) -> None:
        self._controller = self._controller or Controller(wrapper)
        self._sent[trial.trial_id].trial = trial
        self._keep_actors()

    def stranded(self) -> Trial | None:
        """A job for which Ray has found no room, as when another search holds the cores."""
        late = (s.trial for s in self._sent.values() if time.monotonic() - s.at > _STRANDED_SECONDS)
        return next((trial for trial in late if trial and trial.status == Trial.PENDING), None)

    @_leaving
    def hear(self, trial: Trial, result: dict[str, Any]) -> bool:
        """Whether its job goes on. One that is to be killed must not look free before that."""
        trial.config["job"].open()  # It has arrived, and may hold a checkpoint.
        assignment, self._restarts = self._sent[trial.trial_id].assignment, 0
        self._driver.hear(assignment, *result["heard"].open())
        if over := not assignment.trials and assignment.order != "kill":
            self._release(trial.trial_id, alive=True)
            if self._driver.schedule.packing.per_gpu:  # A retry must not get the old share.
                self._monitor.refresh(self._driver)
        return not over

    @_leaving
    def lose(self, trial_id: str, cause: str) -> None:
        if trial_id in self._sent:
            self._driver.lost(self._release(trial_id, alive=False), cause)

    def restart(self, cause: Exception) -> None:
        self._restarts += 1
        if self._restarts > _MOST_RESTARTS * max(self._monitor.capacity.total, 1):
            raise cause
        for trial_id in reversed(list(self._sent)):
            self._driver.lost(self._release(trial_id, alive=False), _first_line(cause))

    def release_workers(self) -> None:
        if self._controller:
            self._controller.end_actors()
        self._controller, self._kept = None, Counter()
        self._slots.keep_only(None)

    def _room(self, row: Row, device: str) -> Slot | None:
        slot = self._slots.free(self._monitor.capacity, row, device)
        # Or Ray may give a new worker the core that a GPU's needs.
        waits = slot and not (slot.gpus or self._slots.idle[slot]) and self._gpu_worker_starting()
        return None if waits else slot

    def _place(self, slot: Slot) -> Place:
        return *slot, self._monitor.capacity.unused if slot.gpus else ()

    def _release(self, trial_id: str, alive: bool) -> Assignment:
        assignment, self._idle = self._sent.pop(trial_id).assignment, False
        self._slots.release(assignment.slot, alive)
        self._keep_actors()
        return assignment

    def _gpu_worker_starting(self) -> bool:
        recent = (s for s in self._sent.values() if time.monotonic() - s.at < _STRANDED_SECONDS)
        return any(sent.assignment.slot.gpus and self._unplaced(sent) for sent in recent)

    def _unplaced(self, sent: _Sent) -> bool:
        pending = sent.trial and sent.trial.status == Trial.PENDING
        return bool(pending and self._controller and not self._controller.actor(sent.trial))

    def _withdraw_outdated(self) -> None:
        """A job would wait for ever for a kind of worker that is gone, as with the last GPU."""
        capacity = self._monitor.capacity
        for trial_id, sent in list(self._sent.items()):
            slot, trials = sent.assignment.slot, sent.assignment.trials.values()
            now = {capacity.slot(trial.search.row, sent.assignment.device) for trial in trials}
            offered = capacity.fits(Counter([slot])) and sent.place == self._place(slot)
            offered &= slot in now or sent.assignment.device == "cpu"
            if self._controller and not offered and self._unplaced(sent):
                self._controller.withdraw(sent.trial)
                self._driver.withdraw(self._release(trial_id, alive=False))

    def _keep_actors(self) -> None:
        """The idle ones, unless a job of another kind waits for their room."""
        if stranded := self.stranded():
            self._slots.keep_only(self._sent[stranded.trial_id].assignment.slot)
        wanted = Counter({self._place(slot): n for slot, n in self._slots.idle.items()})
        for place in {*wanted, *self._kept}:
            if self._controller and (more := wanted[place] - self._kept[place]):
                self._controller.keep_idle_actors(resources(*place), more)
                self._kept[place] += more

    def _watch(self) -> None:
        self._check()
        if time.monotonic() - self._ticked < _TICK_SECONDS:
            return
        self._ticked, self._idle = time.monotonic(), False
        self._monitor.refresh(self._driver)
        self._withdraw_outdated()
        self._keep_actors()
        self._driver.tick()
        for sent in self._sent.values():
            order = sent.assignment.order
            if (
                order != sent.order
                and self._controller
                and (actor := self._controller.actor(sent.trial))
            ):
                sent.order = order
                actor.pause.remote() if order == "pause" else ray.kill(actor)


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
        self._bridge.added(tune_controller, trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune starts every pending trial anyway. The default scans all trials at every step."""
        return self._bridge.stranded()

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.CONTINUE if self._bridge.hear(trial, result) else self.STOP


class _Callback(tune.Callback):
    def __init__(self, bridge: _Bridge) -> None:
        self._bridge = bridge

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._bridge.lose(trial.trial_id, _first_line(trial.get_pickled_error()))


def _first_line(error: Exception | None) -> str:
    return f"{type(error).__name__}: {reason(error)}" if error else "unknown"
