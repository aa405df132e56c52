"""One row on one task: what its trials add up to so far."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tracking import wording
from tracking.report import space
from tracking.report.answers import Answers
from tracking.statistics.importance import Share, importance
from tracking.statistics.metrics import METRICS
from tracking.study import selection
from tracking.study.records import Plan, Snapshot, TrialRecord, Values, trial_id_of
from tracking.study.selection import Group


@dataclass(frozen=True)
class Result:
    plan: Plan
    groups: list[Group]  # of the search
    searches: list[list[Group]]  # the same for each of the plan's parts
    picks: list[Group | None]  # each one's winner or, while its search goes on, its leader
    chosen: Group | None  # those as one
    final_records: tuple[TrialRecord, ...]  # the winner's, whatever their outcome
    earlier_winners: int  # configs of this row and data that saw the test set before
    row: str  # the plan's, unless the report renames it
    # Another metric than the plan's, and the final runs' scores by it if they can be had.
    rescored: tuple[str, list[float]] | None = None
    answers: Answers | None = None  # if all its final runs have theirs, and they were read
    study: str = ""  # its name, where a report has several

    @classmethod
    def of(cls, plan: Plan, snapshot: Snapshot) -> Result:
        records = snapshot.records
        groups = selection.groups(plan, records)
        searched = [selection.groups(p, records) for p in plan.parts] if plan.by_fold else [groups]
        picks = selection.chosen(plan, records)
        chosen = selection.winner(plan, records)
        if all(picks):
            chosen = selection.joined(plan, list(filter(None, picks)))
        finals = selection.winner(plan, records, final=True)
        runs, earlier = finals.records if finals else (), _earlier_winners(plan, snapshot)
        return cls(plan, groups, searched, picks, chosen, runs, earlier, plan.row)

    @property
    def dataset(self) -> str:
        return self.plan.dataset

    @property
    def metric(self) -> str:
        """That of `scores`."""
        return self.rescored[0] if self.rescored else self.plan.metric

    @property
    def minimize(self) -> bool:
        return METRICS[self.metric].minimize if self.rescored else self.plan.minimize

    @property
    def standard(self) -> bool:
        """Whether `scores` are on the scale of one of METRICS, which a function's need not be."""
        return bool(self.rescored) or (self.plan.standard_metric and self.metric in METRICS)

    @property
    def digits(self) -> int:
        """The decimals to show of its validation scores."""
        percentages = self.plan.standard_metric and not self.plan.minimize
        return 1 if percentages else wording.digits_for(next(iter(self.validation_scores), None))

    @cached_property
    def finals(self) -> list[TrialRecord]:
        return [run for run in self.final_records if run.finished and run.test is not None]

    @property
    def whole_seeds(self) -> list[list[int]]:
        """For each seed that finished on every fold, its places in `finals`."""
        places = defaultdict(list)
        for index, run in enumerate(self.finals):
            places[run.seed].append(index)
        return [own for own in places.values() if len(own) == (self.plan.folds or 1)]

    @cached_property
    def runs(self) -> list[TrialRecord]:
        """The runs behind the result's figure."""
        return self.finals or (self.chosen.finished if self.chosen else [])

    @property
    def split(self) -> str:
        """What the scores were measured on."""
        return "test" if self.finals else "validation"

    @property
    def scores(self) -> list[float]:
        if self.rescored:
            return self.rescored[1]
        tests = [run.test for run in self.finals if run.test is not None]
        return tests or self.validation_scores

    @property
    def validation_scores(self) -> list[float]:
        return self.chosen.scores if self.chosen else []

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    @property
    def finals_planned(self) -> int:
        return len(self.plan.repeats(final=True))

    @property
    def partial(self) -> bool:
        """Whether its figure lacks some runs. Those that failed would have lowered it."""
        if self.finals:
            return len(self.finals) < self.finals_planned
        return self.chosen is not None and not self.chosen.whole

    @property
    def violates(self) -> bool:
        """Whether its config breaks a requirement."""
        return not all(pick.complies(self.plan.requirements) for pick in self.picks if pick)

    @property
    def ranked(self) -> bool:
        """Whether it may be set against other rows."""
        return not (self.partial or self.violates)

    @property
    def complete(self) -> bool:
        searched = self.plan.decided and self.chosen is not None and self.chosen.whole
        owed = self.lacking or self.plan.errors
        return searched and not owed and len(self.finals) == self.finals_planned

    @cached_property
    def lacking(self) -> int:
        """Search trials with no outcome, as after an error. Some searches owe none."""
        if self.plan.budget or self.plan.stops_early:
            return 0
        groups = [group for search in self.searches for group in search if not group.skipped]
        ended = sum(record.status != "stopped" for group in groups for record in group.records)
        return sum(group.planned for group in groups) - ended

    @property
    def config(self) -> Values:
        return self.chosen.config if self.chosen else {}

    @property
    def fold_configs(self) -> list[Values | None] | None:
        """Each fold's winner. `config` is the commonest."""
        if not self.plan.folds:
            return None
        configs = [pick.config if pick else None for pick in self.picks]
        return configs if self.plan.by_fold else configs * self.plan.folds

    @cached_property
    def agreeing(self) -> list[int]:
        """The folds that chose `config` in a search of their own."""
        picks = enumerate(self.picks if self.plan.by_fold else ())
        own = self.chosen and self.chosen.config_id
        return [fold for fold, pick in picks if pick and pick.config_id == own]

    @property
    def settings(self) -> Values:
        if not (run := self._example):
            return self.plan.settings
        return self.config if run.trace else run.settings

    @property
    def _example(self) -> TrialRecord | None:
        """A run of `config`."""
        return min(self.runs, key=lambda run: run.fold not in self.agreeing, default=None)

    @property
    def parameters(self) -> Values:
        return self._example.parameters if self._example else {}

    @cached_property
    def values(self) -> dict[str, float]:
        """Means of the winner's other reported values: in its final runs, or else in the search."""
        finals = Group("", {}, 0, tuple(self.finals))
        found = (self.chosen.values if self.chosen else {}) | finals.values
        return {name: statistics.fmean(values) for name, values in found.items()}

    @cached_property
    def reported(self) -> list[str]:
        """The names of the values that any of its trials has."""
        return sorted({name for record in self.records for name in record.values})

    @cached_property
    def whole(self) -> list[Group]:
        """The configs that finished on every seed and comply, best first."""
        return selection.ranking(self.groups, self.plan.requirements)

    @property
    def exhaustive(self) -> bool:
        """Whether its search took every config of a grid to its end."""
        ended = (g.whole or g.skipped or any(r.failed for r in g.records) for g in self.groups)
        return self.plan.lists_grid and all(ended)

    @cached_property
    def _first_trials(self) -> list[TrialRecord]:
        """Each config's, on one seed and fold: a strategy gives its favourites more of them."""
        firsts = (r for group in self.searches[0] for r in group.records[:1])
        return [r for r in firsts if r.status == "diverged" or (r.history and not r.failed)]

    @property
    def common_epochs(self) -> int | None:
        """How far all its configs were trained, if some were stopped."""
        stopped = (len(r.history) for r in self._first_trials if r.status == "stopped")
        return min(stopped, default=None)

    @cached_property
    def importance(self) -> dict[str, Share]:
        """By the scores within `common_epochs`, since a stopped trial might have got better."""
        sign, epochs = -1 if self.plan.minimize else 1, self.common_epochs
        merits = [
            -math.inf if r.failed else max(sign * score for score in r.curve[:epochs])
            for r in self._first_trials
        ]
        if self.plan.minimize and space.is_wide([-m for m in merits if m > -math.inf]):
            merits = [-math.log(-merit) for merit in merits]  # as the figures draw them
        configs = [space.read_by(record, self.plan) for record in self._first_trials]
        log = [axis for axis in space.axes(self.plan) if space.is_logarithmic(self.plan, axis)]
        return importance(configs, merits, log)

    @property
    def configs_done(self) -> int:
        """In every search, as with folds each has its own."""
        return min(sum(group.whole for group in search) for search in self.searches)

    @property
    def configs_tried(self) -> int:
        return max(sum(bool(group.records) for group in search) for search in self.searches)

    @cached_property
    def trials(self) -> list[TrialRecord]:
        """Those of the search."""
        return list({r.id: r for group in self.groups for r in group.records}.values())

    @property
    def records(self) -> list[TrialRecord]:
        return [*self.trials, *self.final_records]

    @property
    def failures(self) -> list[TrialRecord]:
        return [record for record in self.records if record.failed]


def _earlier_winners(plan: Plan, snapshot: Snapshot) -> int:
    tested = {
        (record.config_id, record.attempt, record.fold)
        for record in snapshot.records.values()
        if record.test is not None
        and (record.model, record.data_hash) == (plan.model, plan.data_hash)
    }
    # Those of other rows, and its own present one.
    plans = [plan, *(p for p in (*snapshot.plans, *snapshot.replaced) if p.key != plan.key)]
    for part in (part for p in plans for part in p.parts):
        if finals := selection.winner(part, snapshot.records, final=True):
            tested -= {(run.config_id, run.attempt, run.fold) for run in finals.records}
            if not part.trials:
                tested -= {(finals.config_id, 0, fold) for _, fold in part.repeats()}
    return len({(config, attempt) for config, attempt, _ in tested})


def lost_plans(known: Iterable[Plan], snapshot: Snapshot) -> Iterator[Plan]:
    """Stand-ins for final runs that no plan names: format 1 did not keep a replaced plan."""
    named = {run.id for plan in known for run in selection.final_runs(plan, snapshot.records)}
    lost = defaultdict(list)
    for run in sorted(snapshot.records.values(), key=lambda run: (run.ended_at, run.id)):
        if run.test is not None and run.id not in named:
            lost[run.config_id, run.fold is None, run.attempt].append(run)
    for runs in lost.values():
        run = runs[0]
        yield Plan(
            dataset=run.dataset,
            model=run.model,
            data_hash=run.data_hash,
            protocol=run.protocol,
            metric="",
            configs={run.config_id: run.config},
            winner=run.config_id,
            seeds=(),
            trials={trial_id_of(r.config_id, r.seed, True, r.fold): r.id for r in runs},
            final_seeds=tuple(sorted({run.seed for run in runs})),
            folds=None if run.fold is None else 1 + max(run.fold or 0 for run in runs),
            standard_metric=not run.trace,
        )
