"""A task, as the search knows it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from tracking.study.records import digest


class Data(Protocol):
    """What `trial.data` holds, where cptree has read the task."""

    def about_test(self) -> Mapping[str, Any]:
        """The fields of `Predictions` that describe the test examples."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `--dataset` names. This one is a mere name, which users' code interprets."""

    name: str
    readable: bool = False  # whether it looks like a path, which cptree could prepare
    stored_hash: str = ""  # under which a study already has it

    @property
    def has_data(self) -> bool:
        """Whether its trials get `trial.data`."""
        return False

    @property
    def ready(self) -> bool:
        return True

    @property
    def hash(self) -> str:
        return self.stored_hash or digest([self.name, ""])

    @property
    def metric(self) -> str:
        return "score"

    @property
    def bytes(self) -> int:
        """About what goes to each node."""
        return 0

    @property
    def guess(self) -> str:
        """What a plan takes for granted until it is ready, as a sentence."""
        return ""

    def prepared(self, only_cached: bool = False) -> Dataset:
        return self

    def part(self, fold: int | None, folds: int | None, final: bool) -> Data | None:
        """What a trial may see: the test split leaves the driver for final runs alone."""
        return None

    def describe(self) -> dict[str, Any]:
        return {"own": True}
