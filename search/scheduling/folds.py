"""The searches of a row's folds, as the one plan that the study stores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tracking.study.records import FoldSearch, Plan
from tracking.study.selection import commonest
from tracking.wording import distinct


def joined(parts: Sequence[Plan]) -> Plan:
    """`Plan.parts` undoes this."""
    if not parts[0].folds:
        return parts[0]
    winners = [(part.winner, part.configs[part.winner]) for part in parts if part.winner]
    return replace(
        max(parts, key=lambda part: part.created_at),
        by_fold=tuple(FoldSearch(tuple(p.configs), p.winner, p.samples, p.memory) for p in parts),
        winner=commonest(id_ for id_, _ in winners) if winners else None,
        # Only a finished trial shows which keys it read, so a winner's own fold knows best.
        configs={id_: config for p in parts for id_, config in p.configs.items()} | dict(winners),
        trials={name: id_ for part in parts for name, id_ in part.trials.items()},
        unread=tuple(key for key in parts[0].unread if all(key in p.unread for p in parts)),
        errors=tuple(error for part in parts for error in part.errors),
        crashes=tuple(record for part in parts for record in part.crashes),
        findings=_findings([part.findings for part in parts]),
        samples=None,
        memory={},
    )


def _findings(folds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    if not all(folds):
        return {}
    endings = distinct((own.get("ending", "") for own in folds), " ")
    return {
        "ending": f"Each fold had a search of its own. {endings}".rstrip(),
        "trainings": round(sum(own.get("trainings", 0) for own in folds), 2),
    }
