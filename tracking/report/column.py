"""The rows of one task side by side: which is best, and which differences are real."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tracking import wording
from tracking.report.answers import Answers, bounded_contributions
from tracking.report.results import Result
from tracking.statistics import significance
from tracking.statistics.metrics import METRICS
from tracking.statistics.significance import Comparison, Sample

_LARGE_SHARE, _LARGE_LEAD = 0.6, 2  # either makes a class dominate


@dataclass(frozen=True)
class Majority:
    """The commonest class of the test set, and the scores of always answering it."""

    label: str
    share: float  # a percentage
    dominates: bool
    metrics: Mapping[str, float]


@dataclass(frozen=True)
class Column:
    name: str  # the task's, with what sets it apart if several studies measure the task differently
    dataset: str
    metric: str
    minimize: bool
    folds: int | None
    results: list[Result]
    baseline: str | None
    chosen_digits: int | None

    @property
    def standard(self) -> bool:
        return any(result.standard for result in self.results)

    @property
    def label(self) -> str:
        return METRICS[self.metric].label if self.standard else self.metric

    @property
    def digits(self) -> int:
        if self.chosen_digits is not None:
            return self.chosen_digits
        if self.standard and not self.minimize:
            return 1
        return wording.digits_for(next((r.mean for r in self.ranking if r.mean), None))

    @property
    def split(self) -> str:
        return "test" if any(result.finals for result in self.results) else "validation"

    @cached_property
    def ranking(self) -> list[Result]:
        """Best first, and partial ones last. No validation score is set against a test score."""
        rivals = [r for r in self.results if r.split == self.split and r.scores]
        sign = 1 if self.minimize else -1
        return sorted(rivals, key=lambda r: (not r.ranked, sign * statistics.fmean(r.scores)))

    @cached_property
    def merits(self) -> dict[str, float]:
        """The means of the rows that can be ranked, such that higher is better."""
        sign = -1 if self.minimize else 1
        return {r.row: sign * statistics.fmean(r.scores) for r in self.ranking if r.ranked}

    def is_best(self, result: Result) -> bool:
        return len(self.merits) > 1 and self.merits.get(result.row) == max(self.merits.values())

    def metrics(self, result: Result) -> dict[str, float]:
        """Means over the runs behind the row's figure."""
        scores = {**(result.answers.scores if result.answers else {}), result.metric: result.scores}
        return {name: statistics.fmean(own) for name, own in scores.items() if own}

    @cached_property
    def labelled(self) -> dict[str, Answers]:
        """The answers whose targets are known, best row first."""
        return {r.row: r.answers for r in self.ranking if r.answers and r.answers.labelled}

    @cached_property
    def majority(self) -> Majority | None:
        answers = next(iter(self.labelled.values()), None)
        if answers is None or not answers.of_classes:
            return None
        targets = answers.targets
        classes, counts = np.unique(targets, return_counts=True)
        top, (*_, second, first) = classes[counts.argmax()], [0, *sorted(counts.tolist())]
        dominates = first >= min(_LARGE_SHARE * len(targets), _LARGE_LEAD * second)
        always = np.full_like(targets, top)
        scores = {name: METRICS[name].score(always, targets) for name in answers.scores}
        return Majority(answers.label(top), 100 * first / len(targets), dominates, scores)

    @property
    def floor(self) -> float | None:
        """The majority class's score, where that class dominates."""
        if self.standard and self.majority and self.majority.dominates:
            return self.majority.metrics.get(self.metric)
        return None

    @cached_property
    def samples(self) -> dict[str, Sample]:
        """Of the rows that have enough final runs for an interval."""
        found = {result.row: self._sample(result) for result in self.results if result.scores}
        return {row: sample for row, sample in found.items() if sample}

    def interval(self, result: Result) -> tuple[float, float] | None:
        if result.row not in self.samples or not significance.varies(self.samples[result.row]):
            return None
        least, most = METRICS[self.metric].bounds if result.standard else (-np.inf, np.inf)
        low, high = significance.interval(self.samples[result.row])
        return float(max(low, least)), float(min(high, most))

    @property
    def reference(self) -> str | None:
        """The row that the others are compared with."""
        if self.baseline:
            return self.baseline if self.baseline in self.samples else None
        return next(
            (r.row for r in self.ranking if self.is_best(r) and r.row in self.samples), None
        )

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        if self.reference is None:
            return {}
        samples = {row: own for row, own in self._paired.items() if row not in self.unvarying}
        standard = all(result.standard for result in self.results)
        widest = float(np.ptp(METRICS[self.metric].bounds)) if standard else np.inf
        found = significance.compare(samples, self.reference, bool(self.baseline), widest)
        return {comparison.row: comparison for comparison in found}

    @cached_property
    def unvarying(self) -> list[str]:
        """The rows whose gap to the reference has no noise to be judged by."""
        if (against := self.reference) is None:
            return []
        return [
            row
            for row, sample in self._paired.items()
            if row != against and not significance.varies(sample, self._paired[against])
        ]

    @cached_property
    def _paired(self) -> dict[str, Sample]:
        """`samples`, with what answers without targets can tell about a difference."""
        samples = dict(self.samples)
        unexplained = {
            r.row: (r.answers, r.scores)
            for r in self.results
            if r.answers and not self.folds and r.row in samples
            if samples[r.row].contributions is None
        }
        for row, contributions in bounded_contributions(unexplained).items():
            samples[row] = replace(samples[row], contributions=contributions)
        return samples

    def ignores_seed(self, result: Result) -> bool:
        runs = np.array(result.whole_seeds)
        return len(runs) > 1 and all(self._alike(result, own) for own in runs.T)

    def ignores_fold(self, result: Result) -> bool:
        """A model that is given its fold's data cannot."""
        folded = bool(self.folds and not result.plan.standard_protocol and result.whole_seeds)
        return folded and all(self._alike(result, own) for own in result.whole_seeds)

    def verdict(self, comparison: Comparison) -> str:
        if not comparison.significant:
            return "no clear difference"
        return "better" if (comparison.difference < 0) == self.minimize else "worse"

    def _alike(self, result: Result, runs: Iterable[int]) -> bool:
        """Whether these final runs gave one score and, where that is known, the same answers."""
        first, *others = runs = list(runs)
        if not significance.constant([result.finals[index].test or 0.0 for index in runs]):
            return False
        answers = result.answers
        return answers is None or all(
            np.array_equal(getattr(answers.runs[first], part), getattr(answers.runs[other], part))
            for other in others
            for part in ("predictions", "targets")
        )

    def _sample(self, result: Result) -> Sample | None:
        if not result.ranked or self.ignores_fold(result):
            return None
        scores, answers = np.array(result.scores), result.answers
        if self.folds and result.whole_seeds:
            return Sample(scores[result.whole_seeds].mean(axis=0), folded=True)
        # A model that has lost its predictions would get a narrower interval than with them.
        if len(result.whole_seeds) < 2 or (result.plan.standard_protocol and not answers):
            return None
        return Sample(scores, answers.contributions(result.scores) if answers else None)
