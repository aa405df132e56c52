"""Which of a study's plans its table shows, when several launches have written it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tracking.study import selection
from tracking.study.records import Plan, Snapshot
from tracking.study.selection import Records


@dataclass(frozen=True)
class Standing:
    """A result stays in the table until a new one replaces it, and a test result stays for good."""

    shown: tuple[Plan, ...]  # at most one for each row on each task
    pending: tuple[Plan, ...]  # the latest launch's, held back because they have no result yet
    earlier: tuple[Plan, ...]  # those with test results that `shown` lacks, the newest first
    left_out: tuple[Plan, ...]  # rows whose latest launch was not under the table's conditions

    @classmethod
    def of(cls, snapshot: Snapshot) -> Standing:
        records = snapshot.records
        known = sorted([*snapshot.plans, *snapshot.replaced], key=lambda plan: -plan.created_at)
        known.sort(key=lambda plan: not settled(plan, records))
        # A row's own plan goes before those that it replaced, whatever the clocks said.
        own = {plan.key: plan for plan in snapshot.plans if settled(plan, records)}
        shown: dict[tuple[str, str], Plan] = {}
        required = {plan.key: plan.requirements for plan in snapshot.plans}
        for plan in alike(own.get(plan.key, plan) for plan in known):
            stands = settled(plan, records) and complies(plan, required.get(plan.key, ()), records)
            if stands or plan in snapshot.plans:
                shown.setdefault(plan.key, plan)
        latest = {plan.key for plan in current(snapshot.plans)}
        hidden = [plan for plan in snapshot.plans if shown.get(plan.key) is not plan]
        pending = {p.key: p for p in hidden if p.key in latest and p.key not in own}
        return cls(
            tuple(shown[key] for key in sorted(shown)),
            tuple(pending.values()),
            tuple(_earlier(known, shown.values(), records)),
            tuple(plan for plan in hidden if plan.key not in pending and plan.key not in shown),
        )

    @property
    def notes(self) -> list[str]:
        """Why the table is not simply that of the latest launches."""
        shown = {plan.key for plan in self.shown}
        held = [
            f"{plan.dataset}, {plan.row}: its latest launch has no result yet, so "
            + ("the earlier one stands." if plan.key in shown else "the earlier table stands.")
            for plan in self.pending
        ]
        return held + [
            f"{plan.dataset}, {plan.row}: left out, as it ran on other data, protocol, "
            "metric or folds than the task's latest launch."
            for plan in self.left_out
        ]


def settled(plan: Plan, records: Records) -> bool:
    """Whether it has a winner, and that winner's final runs are over and gave a score."""
    if not (plan.decided and (finals := selection.winner(plan, records, final=True))):
        return False
    ended = sum(run.status not in ("stopped", "timed_out") for run in finals.records)
    return ended == finals.planned and (bool(finals.finished) or not finals.planned)


def complies(plan: Plan, requirements: Sequence[str], records: Records) -> bool:
    """Whether its winners do."""
    winners = (selection.winner(part, records) for part in plan.parts)
    return all(group.complies(requirements) for group in winners if group)


def task_order(plans: Sequence[Plan], known: Sequence[str] = ()) -> list[str]:
    """That of `--dataset`. A launch that leaves out some of the study's tasks moves none.

    Plans that do not store their launch's order have the `known` tasks first.
    """
    unordered = {plan.dataset for plan in plans if plan.dataset not in plan.tasks}
    order = [*(name for name in known if name in unordered), *sorted(unordered.difference(known))]
    for plan in sorted(plans, key=lambda plan: plan.created_at):
        kept = [] if set(order) <= set(plan.tasks) else order
        order = list(dict.fromkeys([*kept, *plan.tasks]))
    return order


def current(plans: Sequence[Plan]) -> tuple[Plan, ...]:
    """Those that ran under the conditions of their task's latest launch."""
    kept = {plan.key for plan in alike(sorted(plans, key=lambda plan: -plan.created_at))}
    return tuple(plan for plan in plans if plan.key in kept)


def alike(plans: Iterable[Plan]) -> list[Plan]:
    """On each task, the plans whose scores can be set against those of the first."""
    found: dict[tuple[str, str], object] = {}
    kept = []
    for plan in plans:
        own = {(plan.dataset, name): value for name, value in _conditions(plan).items()}
        if all(found.get(name, value) == value for name, value in own.items()):
            found |= own
            kept.append(plan)
    return kept


def _conditions(plan: Plan) -> dict[str, object]:
    """A model with a protocol of its own may bring its own data."""
    conditions: dict[str, object] = {"scores": (plan.metric, plan.minimize, plan.folds)}
    if plan.task or plan.standard_protocol:
        conditions["data"] = plan.data_hash
    if plan.standard_protocol:
        conditions["protocol"] = plan.protocol
    return conditions | dict(plan.data_files)


def _earlier(known: Iterable[Plan], shown: Iterable[Plan], records: Records) -> list[Plan]:
    def tested(plan: Plan) -> set[str]:
        return {run.id for run in selection.final_runs(plan, records) if run.test is not None}

    seen = set().union(*map(tested, shown))
    found = []
    for plan in sorted(known, key=lambda plan: -plan.created_at):
        if (runs := tested(plan)) - seen:
            seen |= runs
            found.append(plan)
    return found
