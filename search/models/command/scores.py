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

SPLITS = ("validation", "test")
SUMMARY = "is a summary"  # among them, where the validation score is called the best or the final
MASK = "***"
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_NOT_FINITE = re.compile(r"(?i)[-+]?\b(nan|inf(inity)?)\b")
_STAND_IN = "987654321.5"  # for those, which a pattern for numbers would pass over
_PAIR = re.compile(r"(?<![^\s,])([A-Za-z_][\w./@-]*)=(\d{1,3}(?:,\d{3})+\b|[^\s,;]+)")
_CALL = re.compile(r"\w\(\w+=")  # as where a script prints its Namespace(validation=0.1)
_IN_A_LINE = re.compile(rf"(?:(?<![\w-])|(?![-+])){_NUMBER.pattern}")  # top-1 has no minus
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
_SUMS_UP = re.compile(r"(?i)(?<![a-z])(best|final|max|min|highest|lowest)([ _/-]\w+){0,3}\W*$")
_TEST = re.compile(r"(?i:(?<![a-z])test)|Test")
OTHER_SPLIT = r"(?i:(?<![a-z])(?:val(?!ue)|train|dev(?!ice)))"
# At least to the first figure, as in "test accuracy at the best validation: 0.9".
_ABOUT_TEST = re.compile(rf"(?:{_TEST.pattern}).*?(?:\.\d|[:=]\s*\d|$).*?(?={OTHER_SPLIT}|$)")
_COST = re.compile(r"(?i)latency|time|sec|(\b|_)ms\b|size|mem|bytes|param|flop|speed|throughput")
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

    def scores(self, line: str, after_test: bool = False) -> Scores:
        line = _NOT_FINITE.sub(_STAND_IN, line)
        found = {name: x for name, x in _pairs(line).items() if not vars(self).get(name)}
        matches = {name: m for name, p in vars(self).items() if p and (m := re.search(p, line))}
        if len(matches) == 2 and matches["validation"].span(1) == matches["test"].span(1):
            raise InputError("--validation-pattern matches the test score too: make it more exact")
        numbers = {name: x for name, match in matches.items() if (x := _number(match)) is not None}
        if "test" in numbers:  # It may stand there under any name.
            found = {name: x for name, x in found.items() if x != numbers["test"] or name in SPLITS}
        found |= numbers
        if "validation" in found:
            at = matches["validation"].start(1) if "validation" in matches else 0
            found |= {SUMMARY: 1} if _SUMS_UP.search(line[:at][-80:]) else {}
        elif after_test or "test" in found or is_about_test(line):  # All are of the test set.
            found = {name: x for name, x in found.items() if name == "test" or _COST.search(name)}
        return {name: float("nan") if x == float(_STAND_IN) else x for name, x in found.items()}

    def masked(self, line: str) -> str:
        """Also without the figures after the word test, such as the test loss."""
        for match in reversed(list(re.finditer(self.test, line))) if self.test else ():
            if match[1]:
                number = _whole_number(match)
                start, end = number.span() if number else match.span(1)
                line = line[:start] + MASK + line[max(end, match.end(1)) :]
        return _ABOUT_TEST.sub(lambda about: without_figures(about[0]), line)


def without_figures(text: str) -> str:
    return _FIGURE.sub(MASK, text)


def is_about_test(name: str) -> bool:
    return bool(_TEST.search(name))


def _number(match: re.Match[str]) -> float | None:
    text = (match[1] or "").strip(" ,.")
    if _THOUSANDS.fullmatch(text):
        return float(text.replace(",", ""))
    if _DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    return float(number[0]) if (number := _whole_number(match)) else None


def _whole_number(match: re.Match[str]) -> re.Match[str] | None:
    """A group may hold only a part: of 1e-05, or the last digit after a greedy `.*`."""
    if not match[1]:
        return None
    at = match.end(1) - len(match[1].lstrip(" -+"))
    return next((x for x in _IN_A_LINE.finditer(match.string) if x.start() <= at < x.end()), None)


def _pairs(line: str) -> Scores:
    """Of a line that has a score among them, or nothing else."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(read := json.loads(line), dict):
            return {name: float(x) for name, x in read.items() if type(x) in (int, float)}
    texts = {} if _CALL.search(line) else dict(_PAIR.findall(line))
    if not texts.keys() & set(SPLITS) and _PAIR.sub("", line).strip(" ,;\t"):
        return {}
    numbers = {name: text.removesuffix("%").replace(",", "") for name, text in texts.items()}
    return {name: float(text) for name, text in numbers.items() if _NUMBER.fullmatch(text)}
