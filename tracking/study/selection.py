"""Choosing a config: the best mean validation score over a whole group of seeds.

Each fold chooses for itself, because its validation examples are other folds' test examples.
"""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tracking.study.records import Plan, TrialRecord, Values, trial_id_of
from tracking.study.requirements import violation

Records = Mapping[str, TrialRecord]


@dataclass(frozen=True)
class Group:
    """One config's trials on the planned seeds: those of the search, or the final ones."""

    config_id: str
    config: Values
    planned: int
    records: tuple[TrialRecord, ...]  # those that exist, in the order of the seeds

    @property
    def finished(self) -> list[TrialRecord]:
        return [record for record in self.records if record.finished]

    @property
    def whole(self) -> bool:
        """Whether every seed finished. Nothing less can win."""
        return 0 < self.planned == len(self.scores)

    @property
    def scores(self) -> list[float]:
        """Validation scores of the finished seeds."""
        return [score for r in self.finished if (score := r.validation) is not None]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    @property
    def merit(self) -> float:
        """The mean, such that higher is better."""
        return -self.mean if self.records[0].minimize else self.mean

    @property
    def skipped(self) -> bool:
        return any(record.status == "skipped" for record in self.records)

    @property
    def values(self) -> dict[str, list[float]]:
        """What its finished trials reported beside their scores."""
        found: dict[str, list[float]] = {}
        for record in self.finished:
            for name, value in record.values.items():
                found.setdefault(name, []).append(value)
        return found

    def complies(self, requirements: Sequence[str]) -> bool:
        excess = violation(requirements, self.records)
        return excess is not None and excess <= 0


def group(plan: Plan, config: str, records: Records, final: bool = False) -> Group:
    ids = trial_ids(plan, config, final)
    found = tuple(records[id_] for id_ in ids if id_ in records)
    return Group(config, plan.configs[config], len(ids), found)


def trial_ids(plan: Plan, config: str, final: bool = False) -> list[str]:
    names = (trial_id_of(config, seed, final, fold) for seed, fold in plan.repeats(final))
    return [plan.trials.get(name, name) for name in names]


def trials(plan: Plan) -> dict[str, str]:
    """The id of each trial that it counts, with that of its config."""
    found: dict[str, str] = {}
    for part in plan.parts:
        kinds = [*((config, False) for config in part.configs), (part.winner or "", True)]
        found |= {id_: c for c, final in kinds if c for id_ in trial_ids(part, c, final)}
    return found


def groups(plan: Plan, records: Records) -> list[Group]:
    return [group(plan, config, records) for config in plan.configs]


def ranking(candidates: Iterable[Group], requirements: Sequence[str] = ()) -> list[Group]:
    """The whole groups that comply, best first. A tie goes by id, in whatever order trials ran."""
    eligible = (g for g in candidates if g.whole and g.complies(requirements))
    return sorted(eligible, key=lambda g: (-g.merit, g.config_id))


def chosen(plan: Plan, records: Records) -> list[Group | None]:
    """For each of its searches, the winner or else the best whole group so far."""
    return [
        winner(part, records) or next(iter(ranking(groups(part, records), plan.requirements)), None)
        for part in plan.parts
    ]


def winner(plan: Plan, records: Records, final: bool = False) -> Group | None:
    """The search trials or the final runs of what the driver chose, if it has chosen."""
    found = [group(part, part.winner, records, final) for part in plan.parts if part.winner]
    return joined(plan, found, final) if found else None


def joined(plan: Plan, parts: Sequence[Group], final: bool = False) -> Group:
    """The folds' groups as one, which bears the commonest of their configs."""
    config = commonest(part.config_id for part in parts)
    runs = [record for part in parts for record in part.records]
    if plan.by_fold:
        runs.sort(key=lambda run: (run.seed, run.fold))
    return Group(config, plan.configs[config], len(plan.repeats(final)), tuple(runs))


def commonest(configs: Iterable[str]) -> str:
    """A tie goes to the earliest fold."""
    return Counter(configs).most_common(1)[0][0]


def final_runs(plan: Plan, records: Records) -> list[TrialRecord]:
    """The winner's finished fresh runs. Those of an earlier winner are not among them."""
    finals = winner(plan, records, final=True)
    return finals.finished if finals else []


def best_final_run(plan: Plan, records: Records) -> TrialRecord | None:
    """The run whose weights stand for the row: the best on validation, never on test.

    With folds it is one of the commonest winner's, which is the config that the table names.
    """
    runs = [(p.winner == plan.winner, run) for p in plan.parts for run in final_runs(p, records)]
    return max(runs, key=lambda pair: (pair[0], pair[1].merit))[1] if runs else None
