"""From the scores that a program prints to what its trial reports."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from search.models.command.scores import SUMMARY, Scores, is_about_test
from search.models.trial import Trial

_OURS = re.compile(rf"validation|test|parameters|self|(validation_)?seconds|{SUMMARY}")


class _Printed(NamedTuple):
    """A validation score, and the test scores from its line to the next one."""

    validation: float
    sums_up: bool
    tests: list[float]


class Results:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._epochs: list[_Printed] = []
        self._early: list[float] = []  # test scores before the first validation score
        self._last_test: float | None = None
        self._side_by_side = False  # whether a line has had both scores

    def add(self, scores: Scores) -> None:
        trial, validation = self._trial, scores.get("validation")
        others = {k: x for k, x in scores.items() if not (_OURS.fullmatch(k) or is_about_test(k))}
        if math.isfinite(count := scores.get("parameters", math.nan)):
            trial.report_parameters(int(count))
        if validation is not None and SUMMARY in scores and self._is_no_news(validation):
            validation = None
        if validation is not None:
            self._before_another_epoch()
            self._epochs.append(_Printed(validation, SUMMARY in scores, []))
            self._side_by_side |= "test" in scores
        if others or validation is not None:
            trial.report(validation, **others)
        if "test" in scores:
            self._last_test = scores["test"]
            (self._epochs[-1].tests if self._epochs else self._early).append(scores["test"])

    def finish(self) -> str | None:
        """Gives the score that was never printed, if one was needed."""
        if not self._epochs:
            return "validation"
        if self._trial.final:
            self._give_test(ended=True)
        return "test" if self._trial.will_be_tested and self._last_test is None else None

    def _is_no_news(self, best: float) -> bool:
        """Such as "new best val acc: 0.9" after "val acc: 0.9", or a best of inf at the start."""
        repeats = any(e.validation == best and not e.sums_up for e in self._epochs)
        return repeats or not math.isfinite(best)

    def _before_another_epoch(self) -> None:
        """--max-epochs ends a final run that has a test score, so an untrained one must not do."""
        trial, epochs = self._trial, self._epochs
        if trial.final and trial.at_limit and any(epoch.tests for epoch in epochs[1:] or epochs):
            self._give_test(ended=False)

    def _give_test(self, ended: bool) -> None:
        score = self._last_test
        if len(pairs := self._pairs(ended)) > 1:
            _, score = (min if self._trial.minimize else max)(pairs, key=lambda pair: pair[0])
        if score is not None:
            self._trial.report_test(score)

    def _pairs(self, ended: bool) -> list[tuple[float, float]]:
        """Each validation score with its own test score, if all have one."""
        tests = [epoch.tests for epoch in self._epochs]
        if self._early and not self._side_by_side:  # Each test score comes first.
            if ended and tests[-1]:
                return []
            tests = [self._early, *tests[:-1]]
        both = list(zip(self._epochs, tests, strict=True))
        # The first may be of the untrained model.
        if not all(own or epoch.sums_up for epoch, own in both[1:]):
            return []
        return [(epoch.validation, own[0]) for epoch, own in both if own]
