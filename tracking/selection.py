"""Choosing a config: the best mean validation score over a whole group of seeds."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tracking.records import Config, Plan, TrialRecord, repeats, trial_id_of

Records = Mapping[str, TrialRecord]


@dataclass(frozen=True)
class Group:
    """One config's trials on the planned seeds: those of the search, or the final ones."""

    config_id: str
    config: Config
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


def deviation(scores: Sequence[float]) -> float | None:
    """The sample standard deviation, which one score does not have."""
    return statistics.stdev(scores) if len(scores) > 1 else None


def group(plan: Plan, config: str, records: Records, final: bool = False) -> Group:
    ids = trial_ids(plan, config, final)
    found = tuple(records[id_] for id_ in ids if id_ in records)
    return Group(config, plan.configs[config], len(ids), found)


def trial_ids(plan: Plan, config: str, final: bool = False) -> list[str]:
    planned = repeats(plan.final_seeds if final else plan.seeds, plan.folds)
    names = (trial_id_of(config, seed, final, fold) for seed, fold in planned)
    return [plan.trials.get(name, name) for name in names]


def trials(plan: Plan) -> dict[str, str]:
    """The id of each trial that it counts, with that of its config."""
    kinds = [*((config, False) for config in plan.configs), (plan.winner or "", True)]
    return {id_: c for c, final in kinds if c for id_ in trial_ids(plan, c, final)}


def groups(plan: Plan, records: Records) -> list[Group]:
    return [group(plan, config, records) for config in plan.configs]


def ranking(candidates: Iterable[Group]) -> list[Group]:
    """The whole groups, best first. A tie goes by id, whatever order the trials ran in."""
    return sorted((g for g in candidates if g.whole), key=lambda g: (-g.merit, g.config_id))


def leader(plan: Plan, records: Records) -> Group | None:
    """The best whole group so far. When the search is over, this is the winner."""
    return next(iter(ranking(groups(plan, records))), None)


def winner(plan: Plan, records: Records) -> Group | None:
    """The search trials of the config that the driver chose, if it has chosen."""
    return group(plan, plan.winner, records) if plan.winner else None


def final_runs(plan: Plan, records: Records) -> list[TrialRecord]:
    """The winner's finished fresh runs. Those of an earlier winner are not among them."""
    return group(plan, plan.winner, records, final=True).finished if plan.winner else []


def best_final_run(plan: Plan, records: Records) -> TrialRecord | None:
    """The run whose weights stand for the row: the best on validation, never on test."""
    return max(final_runs(plan, records), key=lambda run: run.merit, default=None)
