"""How a kind of model speaks for itself in a report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from tracking.report.results import Result
from tracking.study.records import Plan


class Describer:
    """Puts a plan's `details` and its task's `source` into words. This one adds nothing.

    It is asked about every plan, and has only what is stored to go by.
    """

    tasks: Sequence[str] = ()  # these come first, in this order
    rows: Sequence[str] = ()  # these keep their order and their colours from study to study
    inputs = "data"  # what a data hash stands for
    citation = ""  # of the published scores, if they are to be shown
    captions: ClassVar[Mapping[str, str]] = {}  # a further sentence, by kind of figure
    csv_columns: ClassVar[Mapping[str, str]] = {}  # further ones, each with the one it follows

    def origins(self, plan: Plan) -> Mapping[str, str]:
        """Where its data came from, in a word or two for each part."""
        return {}

    def conditions(self, plan: Plan) -> Mapping[str, str]:
        """The same of its training."""
        return {}

    def facts(self, plan: Plan) -> Mapping[str, str]:
        """For the page's account of the setting, by heading."""
        return {}

    def row_notes(self, plan: Plan) -> Iterable[str]:
        return ()

    def task_notes(self, plans: Sequence[Plan]) -> Iterable[str]:
        return ()

    def json(self, plan: Plan) -> Mapping[str, Any]:
        """Further keys of its entry. A task's `source` is left out unless it is given here."""
        return {}

    def published(self, result: Result) -> tuple[float, float] | None:
        """A mean and a deviation to set beside its own."""
        return None

    def remarks(self, results: Sequence[Result]) -> Iterable[tuple[str, str, list[str]]]:
        """Lists that end the report: each one's key in JSON, its heading and its lines."""
        return ()
