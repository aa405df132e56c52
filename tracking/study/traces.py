"""What a trial read and wrote, as it was seen to. Trials that did the same share one trace."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Literal

from tracking.study.records import digest

Write = Literal["appended", "made", "replaced", "reread"]
"""It `made` a file that it had looked for in vain, as one fills a cache, and `replaced` any other.
`reread` is one that it replaced or appended to, and also read."""


@dataclass(frozen=True)
class Trace:
    read: Mapping[str, str] = field(default_factory=dict)  # each input's KIND:NAME -> a hash
    wrote: Mapping[str, Write] = field(default_factory=dict)  # by absolute path
    home: str = ""  # where the function's code lay

    @cached_property
    def id(self) -> str:
        return digest(asdict(self))

    def __or__(self, later: Trace) -> Trace:
        """Of a trial that ran in two stretches."""
        return Trace({**self.read, **later.read}, {**self.wrote, **later.wrote}, later.home)
