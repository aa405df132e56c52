"""Scores in lines that are drawn again and again, as progress bars are.

Only the last state of such a line counts. The earlier ones repeat it, or are averages over the
first few batches, of which the best would be too good.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from search.models.command.scores import Scores
from search.models.command.terminal import Line

_TQDM = re.compile(r"(.*?(?:\d+%\|[^|]*\| *(\d+)/(\d+)|\b(\d+)it) \[[^\]]*\])(.*)")


def settled(lines: Iterable[Line], read: Callable[[str], Scores]) -> Iterator[Scores]:
    waiting: Scores = {}  # of a line that may be drawn again
    bar: tuple[int, str] | None = None  # the step and the length of that line, if it is a bar
    given: Scores = {}  # what this run of the bar has already given
    for text, stays in lines:
        if drawn := _TQDM.fullmatch(text):
            text, place = drawn[5], (int(drawn[2] or drawn[4]), drawn[3])
            if bar and place[1] == bar[1] and place[0] < bar[0]:  # It has begun again.
                yield waiting
                waiting, bar, given = {}, None, {}
            if _has_score(own := read(drawn[1])) and own != given:
                yield {} if bar and bar[1] == place[1] else waiting
                waiting, bar = own, place
        own = read(text)
        if _has_score(own) or (stays and not bar):
            yield {name: score for name, score in waiting.items() if name not in own}
            waiting, given = {}, waiting if bar else {}
            bar = bar if stays else None
        if stays:
            yield own
        elif _has_score(own):
            waiting = own
    yield waiting


def _has_score(found: Scores) -> bool:
    return "validation" in found or "test" in found
