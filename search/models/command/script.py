"""The training function that runs a command, and reports what it prints."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cptree.errors import InputError
from search.errors import Ended
from search.isolation.inside.journal import Journal
from search.isolation.inside.variables import note_program
from search.models.command.log import Log
from search.models.command.mixups import Mixups
from search.models.command.redraws import settled
from search.models.command.results import Results
from search.models.command.scores import Patterns
from search.models.command.template import OF_THE_TRIAL, Template, switched
from search.models.command.terminal import Line, Terminal
from search.models.failures import FROM_OUTSIDE, lacks_memory
from search.models.trial import Trial
from search.spec.values import Value, write_value

_OF_A_CHILD = 128  # A shell adds the number of the signal that has ended its child.


@dataclass(frozen=True)
class Script:
    name: str
    template: Template
    patterns: Patterns
    spellings: Mapping[tuple[str, str], str]  # as `Spec` has them
    folder: str  # in which it runs
    switches: frozenset[str] = frozenset()  # its flags that take no value
    validation_is_loss: bool | None = None  # if that is known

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
        log = Log(self.patterns, trial.final)
        results = Results(trial)
        negated = self.validation_is_loss not in (None, trial.minimize)
        with contextlib.closing(self._start(trial)) as terminal:
            lines = self._logged(terminal.lines(log.release), log)
            try:
                for scores in settled(lines, log.scores):
                    if negated and "validation" in scores:
                        scores = {**scores, "validation": -scores["validation"]}
                    if journal and "test" in scores:  # to keep it out of MLflow, under any name
                        journal.note("test", scores["test"])
                    results.add(scores)
            except InputError as error:
                raise Ended("refused", f"{self.name}: {error}") from None
            finally:
                log.release(0)
        self._require_success(terminal.process.returncode, log)
        if name := results.finish():
            pattern = getattr(self.patterns, name)
            wanted = f"--{name}-pattern {pattern}" if pattern else f"`{name}=SCORE`"
            cure = "" if pattern else f" Give --{name}-pattern."
            cure += " Without a test set, give --final-seeds 0." if name == "test" else ""
            cause = f"no line of {self.name}'s output matches {wanted}.{cure}"
            raise Ended("unmatched", f"{cause} Its last lines: {log.ending()}")

    def _require_success(self, code: int, log: Log) -> None:
        in_shell = self.template.in_shell
        if in_shell and _OF_A_CHILD - code in FROM_OUTSIDE:
            code = _OF_A_CHILD - code
        if code < 0:
            cause = f"it died of signal {-code} ({signal.strsignal(-code)})"
        elif code:
            cause = f"it ended with exit code {code}"
        elif in_shell and log.in_traceback:  # as before `| tee log`
            cause = "a Python that it ran has failed"
        else:
            return
        if code in FROM_OUTSIDE:
            raise Ended("lost", cause)
        if line := next(filter(lacks_memory, reversed(log.last)), None):
            raise Ended("out_of_memory", line.strip()[-200:])
        raise Ended("crashed", f"{cause}. Its last lines: {log.ending()}")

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
            return Terminal(switched(words, self.switches))
        except OSError as error:
            raise Ended(
                "refused", f"cannot run {words[0]}: {str(error.strerror).lower()}"
            ) from None

    def _logged(self, lines: Iterable[Line], log: Log) -> Iterator[Line]:
        """Log and check each as it stays on the screen."""
        shown, mixups = "", Mixups(self.patterns)
        for line in lines:
            shown = line.text.rstrip() or shown
            if line.stays and shown:
                mixups.check(shown)
                log.add(shown)
                shown = ""
            yield line
