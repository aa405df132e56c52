"""Validation scores that are not the epochs of one training. Their best would be too good."""

from __future__ import annotations

import re

from cptree.errors import InputError
from search.models.command.scores import Patterns

_REPEAT = re.compile(r"(?i)(?<![\w/.-])(fold|seed|run)\s*[:=#]?\s*(\d{1,9})\b(?![.:-]\d)")
_WRONG_SPLIT = re.compile(
    r"(?i)(?<![a-z])(train|test)(?:ing)?(?: set)?:?[ _/-]+(?!e?val|dev)[a-z]\w*[\s:=]*$"
)


class Mixups:
    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns
        self._now: dict[str, int] = {}  # the fold, seed or run that was last named
        self._scored: dict[str, int] = {}  # the same at the last validation score
        self._splits: set[str] = set()  # that the matches are said to be of; "" for none

    def check(self, line: str) -> None:
        self._now |= {word.lower(): int(number) for word, number in _REPEAT.findall(line)}
        if "validation" not in self._patterns.scores(line):
            return
        for word in (word for word, n in self._scored.items() if self._now[word] == n + 1):
            cure = "--folds and {fold}" if word == "fold" else "{seed}"
            raise InputError(
                f"it prints validation scores for several {word}s, of which only the best would "
                f"count: let it run one {word} with {cure}, or let the patterns match their mean"
            )
        self._scored = dict(self._now)
        pattern = self._patterns.validation
        for match in re.finditer(pattern, line) if pattern else ():
            wrong = _WRONG_SPLIT.search(line[: match.start(1)][-80:])
            self._splits.add(wrong[1].lower() if wrong else "")
        if len(self._splits) > 1:
            raise InputError(
                f"--validation-pattern matches the {max(self._splits)} score too: "
                "make it more exact"
            )
