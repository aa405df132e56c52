"""Scores in lines that are drawn again and again, as progress bars are.

Only the last state of such a line counts. The earlier ones repeat it, or are averages over the
first few batches, of which the best would be too good.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator

from search.models.command.scores import Scores
from search.models.command.terminal import Line

_TQDM = re.compile(r"(.*?(?:\d+%\|[^|]*\| *(\d+)/(\d+)|\b(\d+)(?:it|/\?)) \[[^\]]*\])(.*)")
_TRAINERS_EPOCH = re.compile(r"\{'.*'epoch': '?(\d+(?:\.\d+)?)")


def settled(lines: Iterable[Line], read: Callable[[str], Scores]) -> Iterator[Scores]:
    waiting: Scores = {}  # of a line that may be drawn again
    bar: tuple[int, str] | None = None  # the step and the length of that line, if it is a bar
    title = ""  # of that bar, which tells it from another of the same length
    given: Scores = {}  # what this run of the bar has already given
    read = _within_training(read)
    for text, stays in lines:
        if drawn := _TQDM.fullmatch(text):
            text, place = drawn[5], (int(drawn[2] or drawn[4]), drawn[3])
            own, drawn_title = read(drawn[1]), re.split(r"[\d|]", drawn[1])[0].strip()
            same = bar and place[1] == bar[1] and (drawn_title == title or _has_score(own))
            if bar and same and place[0] < bar[0]:  # It has begun again.
                yield waiting
                waiting, bar, given = {}, None, {}
            if _has_score(own) and own != given:
                yield {} if bar and bar[1] == place[1] else waiting
                waiting, bar, title = own, place, drawn_title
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


def _within_training(read: Callable[[str], Scores]) -> Callable[[str], Scores]:
    """After its training, Hugging Face's Trainer prints any split's score as if for validation."""
    scored, last_epoch = False, None

    def read_within(text: str) -> Scores:
        nonlocal scored, last_epoch
        scores = read(text)
        if found := _TRAINERS_EPOCH.search(text):
            if scored and "'train_runtime'" in text:
                last_epoch = float(found[1])
            elif last_epoch is not None and math.isclose(float(found[1]), last_epoch, rel_tol=1e-3):
                scores.pop("validation", None)
            else:
                scored, last_epoch = scored or "validation" in scores, None
        return scores

    return read_within


def _has_score(found: Scores) -> bool:
    return "validation" in found or "test" in found
