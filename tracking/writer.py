"""The driver's handle on MLflow. It never blocks training, and never fails it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from tracking.records import Plan, TrialRecord
from tracking.study import Study


class MlflowWriter:
    """Copies a study to MLflow from a process of its own, beginning with what MLflow lacks.

        with study.writing(), MlflowWriter(study, uri, name, notify=say) as writer:
            writer.preflight()
            study.save_plan(plan); writer.add_plan(plan)
            study.save_record(record); writer.add_record(record)
            report = closing_report(study, writer)

    Enter it early, since MLflow takes seconds to start. Leaving waits for the copy to be complete,
    unless MLflow is down or an exception is passing through: the next command then catches up.
    """

    def __init__(
        self,
        study: Study,
        tracking_uri: str | None = None,
        experiment: str | None = None,
        *,
        model_loader: str | None = None,
        notify: Callable[[str], None] = lambda line: None,
    ) -> None:
        """`model_loader` names the pyfunc module of a winner. `notify` may run on any thread."""

    def __enter__(self) -> MlflowWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def preflight(self) -> None:
        """Raise StudyError if MLflow refuses a real call. One that is only down gets a notice.

        With the study's own database this returns at once.
        """

    def add_plan(self, plan: Plan) -> None:
        pass

    def add_record(self, record: TrialRecord) -> None:
        pass

    def add_page(self, page: Path) -> None:
        pass
