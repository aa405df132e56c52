"""The scores in one line of a program's output, and that line without its test scores."""

from __future__ import annotations

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Self

from cptree.errors import InputError

Scores = dict[str, float]
"""By name: validation, test, and any other numbers."""

MASK = "***"
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_NOT_FINITE = re.compile(r"(?i)[-+]?\b(nan|inf(inity)?)\b")
_STAND_IN = "987654321.5"  # for those, which a pattern for numbers would pass over
_PAIR = re.compile(r"(?<![^\s,])([A-Za-z_][\w./@-]*)=([^\s,;]+)")
_CALL = re.compile(r"\w\(\w+=")  # as where a script prints its Namespace(validation=0.1)
_ABOUT_TEST = re.compile(r"(?i)(?<![a-z])test.*?(?=(?<![a-z])(?:val|train|dev)|$)")
_FIGURE = re.compile(r"\d*\.\d+([eE][-+]?\d+)?|(?<=[:=])\s*\d+\b(?!\.\d)|\d+(?=[%/]\d*\W*(\s|$))")


@dataclass(frozen=True)
class Patterns:
    """A score without one stands in a line such as `validation=0.9 loss=0.3`, or in JSON."""

    validation: str | None = None
    test: str | None = None

    def checked(self) -> Self:
        for name, pattern in vars(self).items():
            try:
                groups = re.compile(pattern or "()").groups
            except re.error as error:
                raise InputError(f"--{name}-pattern is no regular expression: {error}") from None
            if groups != 1:
                raise InputError(
                    f"--{name}-pattern needs one group, around the score, as in 'acc: ([\\d.]+)'"
                )
        return self

    def scores(self, line: str) -> Scores:
        line = _NOT_FINITE.sub(_STAND_IN, line)
        found = {name: x for name, x in _pairs(line).items() if not vars(self).get(name)}
        matches = {name: m for name, p in vars(self).items() if p and (m := re.search(p, line))}
        if len(matches) == 2 and matches["validation"].span(1) == matches["test"].span(1):
            raise InputError("--validation-pattern matches the test score too: make it more exact")
        for name, match in matches.items():
            # A group such as ([\d.]+) would cut the exponent off 1e-05.
            if number := _NUMBER.match(line[match.start(1) :].lstrip() if match[1] else ""):
                found[name] = float(number[0])
        return {name: float("nan") if x == float(_STAND_IN) else x for name, x in found.items()}

    def masked(self, line: str) -> str:
        """Also without the figures after the word test, such as the test loss."""
        for match in reversed(list(re.finditer(self.test, line))) if self.test else ():
            if match[1]:
                line = line[: match.start(1)] + MASK + line[match.end(1) :]
        return _ABOUT_TEST.sub(lambda about: _FIGURE.sub(MASK, about[0]), line)


def is_about_test(name: str) -> bool:
    return bool(_ABOUT_TEST.search(name))


def _pairs(line: str) -> Scores:
    """Of a line that has a score among them, or nothing else."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(read := json.loads(line), dict):
            return {name: float(x) for name, x in read.items() if type(x) in (int, float)}
    texts = {} if _CALL.search(line) else dict(_PAIR.findall(line))
    if not texts.keys() & {"validation", "test"} and _PAIR.sub("", line).strip(" ,;\t"):
        return {}
    numbers = {name: text.removesuffix("%") for name, text in texts.items()}
    return {name: float(text) for name, text in numbers.items() if _NUMBER.fullmatch(text)}
