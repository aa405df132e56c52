"""The one object that a training function gets."""

from __future__ import annotations

import math
import os
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from cptree.errors import Diverged
from search.errors import DataWanted, Ended, SearchError
from search.models.dataset import Data
from search.models.failures import failure
from search.models.messages import Checkpoint, Entry, Report, Request
from tracking.study import predictions as stored

_CHECKPOINT_SHARE = 0.003  # of the time, in making them; the driver's write costs some more
_SMALL_STATE = 2**16  # bytes, which are worth keeping after every epoch

NO_SCORE = "it gave no score: return one, or call trial.report(validation=…)"
NO_TEST_SCORE = (
    "a final run gave no test score: call trial.report_test(…) if trial.final, "
    "or launch with --final-seeds 0"
)

_RETURNED = (
    "A function returns a score other than the best that it reported. The reported ones count: "
    "pass this one to trial.report too if it is a validation score."
)
_UNSTOPPABLE = (
    "A final run goes past --max-epochs, since it gives its test score only at its end. "
    "Hand its loop trial.max_epochs, or {max_epochs} in a command."
)


class Trial:
    """One config on one seed. Only cptree makes these.

    def train(trial):
        model = build(trial.config["width"], trial.seed)
        for epoch in trial.epochs():
            ...
            trial.report(validation=score)
        if trial.final:
            trial.report_test(test_score)
    """

    def __init__(
        self,
        request: Request,
        data: Data | None = None,
        device: str = "cpu",
        pausing: Callable[[], bool] = lambda: False,
        clock: Callable[[], float] = time.monotonic,
        folder: Path | None = None,
    ) -> None:
        self.id, self._config, self._folder = request.id, dict(request.config), folder
        self.seed, self.fold, self.final = request.seed, request.fold, request.final
        self.metric, self.minimize = request.metric, request.minimize
        self._held, self.will_be_tested = request.held, request.will_be_tested
        self.cpus, self.gpus = request.cpus, request.gpus if device == "cuda" else 0
        self.dataset, self.device, self._data = request.dataset, device, data
        self._request, self._pausing, self._clock = request, pausing, clock
        self._report = Report(request.id, "running", host=socket.gethostname())
        self._start_from(Checkpoint.from_bytes(request.checkpoint))
        self._looping = self._paused = self._overdue = self._stopped = False
        self._saves = self.restored is not None
        self._owner = os.getpid(), threading.get_ident()
        self._open: Entry = {}  # this epoch's values
        self._state: bytes | Callable[[], bytes] | None = None  # saved in this epoch
        self._saved: Checkpoint | None = None  # at an epoch's end, and not yet due
        self._due: deque[bytes] = deque(maxlen=1)  # for another thread to take
        self._started = self._mark = self._kept_at = clock()
        self._interval = self._least = float(os.environ.get("CPTREE_CHECKPOINT_SECONDS", 20))

    @property
    def config(self) -> dict[str, Any]:
        return self._config

    @config.setter
    def config(self, values: dict[str, Any]) -> None:
        self._config = values

    @property
    def data(self) -> Any:
        """The task as cptree prepared it."""
        if self._request.unread_data:
            raise DataWanted
        return self._data

    @property
    def max_epochs(self) -> int:
        """Code that asks is trusted to heed it, and may report several scores in an epoch."""
        self._held = False
        return self._request.max_epochs

    @property
    def at_limit(self) -> bool:
        """Whether another score would go past a --max-epochs that its code has not asked for."""
        return self._held and len(self._entries) >= self._request.max_epochs

    @property
    def folder(self) -> Path:
        """It belongs to this trial alone. A final run's is kept in the study."""
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="cptree-trial-"))
        return self._folder

    def epochs(self) -> Iterator[int]:
        """1, 2, … to --max-epochs, or on from `restored`. It ends early when the search says so."""
        if self._looping:
            raise SearchError("a trial has one loop over trial.epochs(): use range() for others")
        self._looping = True
        while self._epoch < self._request.max_epochs and not self._paused:
            self._epoch += 1
            self._open, self._mark = {}, self._clock()
            yield self._epoch
            self._end_epoch()

    def report(self, validation: float | None = None, **values: float) -> None:
        """This epoch's score, and any other numbers, such as `loss` or `latency`.

        In a loop that is not `epochs`, it raises to end the trial when the search says so.
        """
        if stoppable := validation is not None and self._is_in_foreign_loop():
            self._before_score()
        numbers = {name: _number(name, value) for name, value in values.items()}
        if "validation" in self._open and (validation is not None or not self._looping):
            self._open = {}
        self._open |= {name: x if math.isfinite(x) else None for name, x in numbers.items()}
        if validation is not None:
            seconds = self._clock() - self._mark - numbers.get("validation_seconds", 0.0)
            self._open |= {"validation": _score("validation", validation), "seconds": seconds}
            self._entries.append(self._open)
            self._mark = self._clock()
        if stoppable:
            self._after_score()

    def skip(self, reason: str = "") -> NoReturn:
        """This config makes no sense. That ends the trial, and is no failure."""
        if self.final:
            raise SearchError(f"a final run skipped the config that had won: {reason}")
        raise Ended("skipped", " ".join(str(reason).split()))

    def report_test(
        self,
        score: float,
        predictions: Any = None,
        *,
        targets: Any = None,
        probabilities: Any = None,
    ) -> None:
        """With each example's prediction, the significance test resamples examples too.

        It needs their `targets` as well, unless the task is in `data`.
        """
        if not self.final:
            raise SearchError("report_test is for a winner's fresh runs: ask `if trial.final`")
        self._add(test=_score("test", score))
        if predictions is not None:
            self._add_predictions(_array(predictions), targets, probabilities)

    def report_parameters(self, count: int, **parts: int) -> None:
        """The trainable ones, and perhaps those of some parts of the model."""
        counts = {**parts, "trainable": count}
        self._add(parameters={k: int(_number("the parameter count", x)) for k, x in counts.items()})

    def start_over(self) -> None:
        """Before the first epoch, if `restored` turns out to be of no use."""
        self._start_from(Checkpoint.from_bytes(None))

    def save(self, state: bytes | Callable[[], bytes]) -> None:
        """What `restored` will be, if this trial is interrupted or paused after this epoch.

        A function that makes the bytes is called only when they are needed.
        """
        if not (isinstance(state, bytes) or callable(state)):
            raise SearchError(f"trial.save takes bytes, not {type(state).__name__}")
        self._state, self._saves = state, True
        if not self._looping:
            self._keep_state()
            if self._paused and self._is_in_foreign_loop():
                self._stop()

    def _start_from(self, checkpoint: Checkpoint) -> None:
        self._epoch, self._entries, self.restored, given = checkpoint
        self._restored_scores = len(self._entries)
        self._add(**given)
        timed = ("seconds", "validation_seconds")
        self._earlier = sum(entry.get(key) or 0.0 for entry in self._entries for key in timed)

    def _add(self, **fields: Any) -> None:
        self._report = replace(self._report, **fields)

    def _add_predictions(self, predicted: np.ndarray, targets: Any, probabilities: Any) -> None:
        known: Mapping[str, Any] = {} if targets is None else {"targets": _array(targets)}
        if self._data and targets is None:
            known = self._data.about_test()
        if predicted.shape != (wanted := (len(known.get("targets", predicted)),)):
            raise SearchError(f"the predictions have the shape {predicted.shape}, not {wanted}")
        chances = None if probabilities is None else _array(probabilities)
        answers = stored.Predictions(predicted, chances, **known)
        self._add(files={**self._report.files, stored.FILE: answers.to_bytes()})

    def _is_in_foreign_loop(self) -> bool:
        """An exception in another thread or process would not end the trial."""
        return not self._looping and self._owner == (os.getpid(), threading.get_ident())

    def _before_score(self) -> None:
        """The limit is enforced only now, so that a loop which heeds it can go on to its test."""
        if self._paused:
            self._stop()
        if self.at_limit:
            if not self.final or self._report.test is not None:
                raise Ended("finished")
            if len(self._entries) > self._request.max_epochs:
                self._add(warning=_UNSTOPPABLE)

    def _after_score(self) -> None:
        # This may be the last score of all. Stopping then would cost a whole training again.
        more_follow = len(self._entries) < self._request.longest or self._overdue
        self._overdue = self._should_pause()
        self._paused = self._overdue and more_follow
        if self._paused and not self._saves:
            self._stop()

    def _stop(self) -> NoReturn:
        self._stopped = True  # Its code may swallow the exception.
        raise Ended("stopped")

    def _should_pause(self) -> bool:
        until = self._request.until
        return self._pausing() or (until is not None and len(self._entries) >= until)

    def _end_epoch(self) -> None:
        self._paused = self._should_pause() and self._epoch < self._request.max_epochs
        self._keep_state()

    def _keep_state(self) -> None:
        state, self._state, began = self._state, None, self._clock()
        due = self._paused or began - self._kept_at >= self._interval
        if state is not None and (due or not callable(state)):
            state = state() if callable(state) else state
            given = {key: getattr(self._report, key) for key in ("parameters", "test", "files")}
            self._saved = Checkpoint(self._epoch, list(self._entries), state, given)
            due = due or len(state) < _SMALL_STATE
        if due and self._saved:
            self._due.append(self._saved.to_bytes())
            self._saved, self._kept_at = None, self._clock()
            # A large model saves less often, though at least every few minutes.
            rare = (self._kept_at - began) / _CHECKPOINT_SHARE
            self._interval = min(max(self._least, rare), 10 * self._least)

    def _run(self, train: Callable[[Trial], Any]) -> None:
        try:
            self._close(self._ending(_returned(train, self)))
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        ending = failure(error)
        at_once = self.restored is not None and len(self._entries) == self._restored_scores
        if at_once and ending["status"] == "crashed":
            self._due.append(b"")  # Its checkpoint may be the cause, so start afresh next time.
        self._close(ending)

    def _close(self, ending: dict[str, Any]) -> None:
        self._add(**ending, seconds=self._earlier + self._clock() - self._started)

    def _ending(self, returned: Any) -> dict[str, Any]:
        if not self._entries and returned is not None:
            self._owner = 0, 0  # Nothing is left to stop.
            self.report(returned)
        elif _is_another_score(returned, self._entries, self.minimize):
            self._add(warning=_RETURNED)
        if self._entries and "validation" not in self._open:  # such as a latency, after the loop
            self._entries[-1] |= self._open
        if not (self._entries or self._paused):
            raise SearchError(NO_SCORE)
        if self.final and self._report.test is None:
            raise SearchError(NO_TEST_SCORE)
        return {
            "status": "stopped" if self._stopped or (self._paused and self._looping) else "finished"
        }

    def _poll(self) -> Report:
        """From any thread."""
        report, checkpoint = self._report, self._due.pop() if self._due else None
        wanted = report.status in ("running", "stopped", "crashed", "device_failed")
        entries = list(map(dict, self._entries))
        report = replace(report, entries=entries, device=str(self.device))
        return replace(report, checkpoint=checkpoint if wanted else None)


def _returned(train: Callable[[Trial], Any], trial: Trial) -> Any:
    """Many scripts end in `sys.exit(0)`."""
    try:
        return train(trial)
    except SystemExit as ending:
        if ending.code:
            raise
        return None


def _is_another_score(returned: Any, entries: list[Entry], minimize: bool) -> bool:
    scores = [entry["validation"] or 0.0 for entry in entries]
    try:
        return not math.isclose(_number("", returned), (min if minimize else max)(scores))
    except (SearchError, ValueError):
        return False


def _array(values: Any) -> np.ndarray:
    """Through a list, so that a tensor on a GPU and pandas' strings become plain arrays."""
    plain = isinstance(values, np.ndarray) and values.dtype != object
    return np.asarray(values.tolist() if hasattr(values, "tolist") and not plain else values)


def _number(name: str, value: Any) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise SearchError(f"{name} must be one number, not {value!r:.60}") from None


def _score(split: str, value: Any) -> float:
    if not math.isfinite(score := _number(f"the {split} score", value)):
        raise Diverged(f"the {split} score was {score}")
    return score
