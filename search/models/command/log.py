"""What a program prints, on its way to the trial's log. Only a final run's test scores pass."""

from __future__ import annotations

import math
import re
import time
from collections import deque

from search.models.command.scores import (
    OTHER_SPLIT,
    Patterns,
    Scores,
    is_about_test,
    without_figures,
)

_HELD_SECONDS = 2.0
_SHOWN_LINES = 5
_DECIMAL = re.compile(r"(?<![\d.])\d+\.(\d+)")
_CAUGHT = re.compile(r"Exception ignored|Exception in thread|Logging error|\b(ERROR|WARNING)\b")
_NEW_TOPIC = re.compile(
    rf"{OTHER_SPLIT}|(?i:(?<![a-z/])(?:epoch|step))|Traceback|\w(?:Error|Exception)\b"
)


class Log:
    """A line is held for a moment, since the next may show that it has a test score.

    Keras, for one, prints `accuracy: 0.98` before the script calls that its test accuracy.
    """

    def __init__(self, patterns: Patterns, final: bool) -> None:
        self.last: deque[str] = deque(maxlen=30)
        self.in_traceback = False  # whether Python has printed one, and no score since
        self._patterns, self._final = patterns, final
        self._held: deque[tuple[float, str, bool]] = deque()  # and whether it has a validation
        self._before = ""
        self._tests: set[float] = set()
        self._testing = False  # as under the heading "Test results"

    def add(self, line: str) -> None:
        scores = self._patterns.scores(line)
        if line == "Traceback (most recent call last):":
            self.in_traceback = not _CAUGHT.search(self._before)
        elif "validation" in scores or "test" in scores:
            self.in_traceback = False
        self._before = line
        topics = _NEW_TOPIC.split(line)
        goes_on = self._testing and len(topics) == 1 and "validation" not in scores
        self._testing = goes_on or "test" in scores or is_about_test(topics[-1])
        if self._final:
            return self._print(line)
        if math.isfinite(scores.get("test", math.nan)):
            self._tests.add(abs(scores["test"]))
        text = self._patterns.masked(line)
        text = without_figures(text) if goes_on else text
        self._held.append((time.monotonic(), text, "validation" in scores))
        self.release()

    def scores(self, line: str) -> Scores:
        """Of the line that was added last, which may go on about the test set."""
        return self._patterns.scores(line, self._testing)

    def release(self, seconds: float = _HELD_SECONDS) -> None:
        """The lines that have been held for so long."""
        while self._held and time.monotonic() - self._held[0][0] >= seconds:
            _, text, validates = self._held.popleft()
            repeats = not validates and any(map(self._is_test_score, _DECIMAL.finditer(text)))
            self._print(without_figures(text) if repeats else text)

    def ending(self) -> str:
        """For an error of one line."""
        lines = (" ".join(line.split())[-200:] for line in list(self.last)[-_SHOWN_LINES:])
        return " | ".join(lines) or "none"

    def _is_test_score(self, figure: re.Match[str]) -> bool:
        """Also if it is rounded otherwise, or a percentage."""
        rounding = 0.5 * 10 ** -max(len(figure[1]), 2)
        forms = (score * scale for score in self._tests for scale in (1, 100, 0.01))
        return any(math.isclose(float(figure[0]), x, rel_tol=1e-3, abs_tol=rounding) for x in forms)

    def _print(self, line: str) -> None:
        self.last.append(line)
        print(line, flush=True)
