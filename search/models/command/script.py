"""The training function that runs a command, and reports what it prints."""

from __future__ import annotations

import contextlib
import math
import re
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cptree.errors import InputError
from search.errors import Ended
from search.isolation.inside.journal import Journal
from search.isolation.inside.variables import note_program
from search.models.command.redraws import settled
from search.models.command.scores import Patterns, Scores, is_about_test
from search.models.command.template import OF_THE_TRIAL, Template
from search.models.command.terminal import Line, Terminal
from search.models.failures import FROM_OUTSIDE, lacks_memory
from search.models.trial import Trial
from search.spec.values import Value, write_value

_SHOWN_LINES = 5
_OURS = re.compile(r"validation|test|parameters|self|(validation_)?seconds")  # names of values


@dataclass(frozen=True)
class Script:
    name: str
    template: Template
    patterns: Patterns
    spellings: Mapping[tuple[str, str], str]  # as `Spec` has them
    folder: str  # in which it runs

    def load(self, journal: Journal | None) -> Callable[[Trial], None]:
        if not journal:
            return self._by_hand
        note_program(journal, self.template.words[0])
        return partial(self._train, journal=journal)

    def text(self, key: str, value: Value) -> str:
        """As the user typed it, so that 1.10 does not become 1.1."""
        if isinstance(value, str):
            return value
        usual = write_value(value) if isinstance(value, list | tuple) else str(value)
        return self.spellings.get((key, write_value(value)), usual)

    def _by_hand(self, trial: Trial) -> None:
        with contextlib.chdir(self.folder):
            self._train(trial)

    def _train(self, trial: Trial, journal: Journal | None = None) -> None:
        last: deque[str] = deque(maxlen=30)
        results = _Results(trial)
        with contextlib.closing(self._start(trial)) as terminal:
            lines = self._logged(terminal.lines(), trial.final, last)
            try:
                for scores in settled(lines, self.patterns.scores):
                    if journal and "test" in scores:  # to keep it out of MLflow, under any name
                        journal.note("test", scores["test"])
                    results.add(scores)
            except InputError as error:
                raise Ended("refused", f"{self.name}: {error}") from None
            code = terminal.process.returncode
        shown = " | ".join(line[-200:] for line in list(last)[-_SHOWN_LINES:]) or "none"
        if code in FROM_OUTSIDE:
            raise Ended("lost", f"it died of signal {-code} ({signal.strsignal(-code)})")
        if code and (cause := next(filter(lacks_memory, reversed(last)), None)):
            raise Ended("out_of_memory", cause[-200:])
        if code:
            raise Ended("crashed", f"it ended with exit code {code}. Its last lines: {shown}")
        if name := results.finish():
            pattern = getattr(self.patterns, name)
            wanted = f"--{name}-pattern {pattern}" if pattern else f"`{name}=SCORE`"
            cure = "" if pattern else f" Give --{name}-pattern."
            cure += " Without a test set, give --final-seeds 0." if name == "test" else ""
            cause = f"no line of {self.name}'s output matches {wanted}.{cure}"
            raise Ended("unmatched", f"{cause} Its last lines: {shown}")

    def _start(self, trial: Trial) -> Terminal:
        def value_of(name: str) -> str | None:
            if name in trial.config:
                return self.text(name, trial.config[name])
            return str(getattr(trial, name)) if name in OF_THE_TRIAL else None

        def axes() -> dict[str, str]:
            return {key: self.text(key, value) for key, value in trial.config.items()}

        words, script = self.template.filled(value_of, axes), self.template.script
        if script in words[1:2] and not Path(str(script)).exists():
            raise Ended("refused", f"cannot run {script}: there is no such file in {self.folder}")
        try:
            return Terminal(words)
        except OSError as error:
            raise Ended(
                "refused", f"cannot run {words[0]}: {str(error.strerror).lower()}"
            ) from None

    def _logged(self, lines: Iterable[Line], final: bool, last: deque[str]) -> Iterator[Line]:
        """Print each as it stays on the screen. Only a final run's test scores may be seen."""
        shown = ""
        for line in lines:
            shown = line.text.rstrip() or shown
            if line.stays and shown:
                last.append(shown if final else self.patterns.masked(shown))
                print(last[-1], flush=True)
                shown = ""
            yield line


class _Results:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._validation: list[float] = []
        self._test: list[float] = []

    def add(self, scores: Scores) -> None:
        trial = self._trial
        others = {k: x for k, x in scores.items() if not (_OURS.fullmatch(k) or is_about_test(k))}
        if math.isfinite(count := scores.get("parameters", math.nan)):
            trial.report_parameters(int(count))
        if "validation" in scores:
            self._give_test(len(self._test) >= len(self._validation))  # It may be stopped now.
            self._validation.append(scores["validation"])
        if others or "validation" in scores:
            trial.report(scores.get("validation"), **others)
        if "test" in scores:
            self._test.append(scores["test"])

    def finish(self) -> str | None:
        """Gives the score that was never printed, if one was needed."""
        if not self._validation:
            return "validation"
        self._give_test(len(self._test) == len(self._validation))
        return "test" if self._trial.will_be_tested and not self._test else None

    def _give_test(self, paired: bool) -> None:
        if self._trial.final and self._test and self._validation:
            best = (min if self._trial.minimize else max)(self._validation)
            self._trial.report_test(self._test[self._validation.index(best) if paired else -1])
