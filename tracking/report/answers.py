"""A row's stored predictions, and what can be measured on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tracking import wording
from tracking.statistics import jackknife
from tracking.statistics.metrics import METRICS, Array
from tracking.study.predictions import Predictions
from tracking.study.records import Plan

# A function may report a metric as a percentage, as a share, or as the error of either.
_SCALES = ((1, 0), (0.01, 0), (-1, 100), (-0.01, 1))
_ROUNDING = 1e-3
_FEWEST = 3  # examples, to measure anything with one left out


@dataclass(frozen=True)
class Answers:
    plan: Plan
    runs: Sequence[Predictions]  # one for each of the result's `finals`
    by_seed: Sequence[Sequence[int]]  # the runs of each seed that has all its folds

    @classmethod
    def of(
        cls, plan: Plan, stored: Sequence[bytes | None], by_seed: Sequence[Sequence[int]]
    ) -> Answers | None:
        """None unless every final run has predictions that can be read."""
        try:
            runs = [Predictions.from_bytes(content or b"") for content in stored]
        except Exception:  # A damaged archive raises a dozen kinds.
            return None
        sizes = {tuple(runs[index].predictions.shape for index in own) for own in by_seed}
        if len(sizes) != 1 or not all(_usable(run.predictions) for run in runs):
            return None
        return cls(plan, [_checked(run, plan) for run in runs], by_seed)

    @cached_property
    def predictions(self) -> NDArray:
        """[seeds, examples], over all folds."""
        return np.stack([self._joined("predictions", own) for own in self.by_seed])

    @cached_property
    def targets(self) -> NDArray:
        return self._joined("targets", self.by_seed[0])

    @property
    def lengths(self) -> NDArray:
        return self._joined("lengths", self.by_seed[0])

    @cached_property
    def texts(self) -> list[str]:
        return [text for index in self.by_seed[0] for text in self.runs[index].texts or ()]

    @property
    def probabilities(self) -> NDArray:
        """[examples, classes], the mean over seeds."""
        return np.mean([self._joined("probabilities", own) for own in self.by_seed], axis=0)

    def has(self, part: str) -> bool:
        """Whether every run has targets, lengths, texts or probabilities for each example."""
        parts = [(getattr(run, part), run.predictions) for run in self.runs]
        return all(own is not None and len(own) == len(answers) for own, answers in parts)

    @cached_property
    def labelled(self) -> bool:
        """Whether `targets` holds for every seed. A function might draw a test set for each."""
        own = (self._joined("targets", runs) for runs in self.by_seed)
        return self.has("targets") and all(np.array_equal(one, self.targets) for one in own)

    @cached_property
    def of_classes(self) -> bool:
        task, metric = self.plan.task, METRICS.get(self.plan.metric)
        if task.get("labels") or task.get("score_range"):
            return bool(task.get("labels"))
        whole = _whole(self.predictions) and (not self.has("targets") or _whole(self.targets))
        return whole and (metric is None or metric.for_classes or not _numeric(self.predictions))

    @cached_property
    def scores(self) -> dict[str, list[float]]:
        """Of each run, by every metric that fits the task."""
        return {
            name: [metric.score(run.predictions, run.targets) for run in self.runs]  # type: ignore[arg-type]
            for name, metric in METRICS.items()
            if self.has("targets") and metric.for_classes == self.of_classes
        }

    def label(self, answer: float | str) -> str:
        """A class by its name, or a score."""
        labels = self.plan.task.get("labels") or ()
        if isinstance(answer, str):
            return str(answer)
        if not self.of_classes:
            return wording.number(answer, wording.digits_for(np.abs(self.targets).max()))
        return str(labels[int(answer)] if 0 <= answer < len(labels) else int(answer))

    def contributions(self, reported: Sequence[float]) -> Array | None:
        """Of each example to each seed's score, if the predictions explain the reported scores."""
        if self.has("targets") and not self.labelled:
            return None
        for name in sorted(self.scores, key=lambda name: name != self.plan.metric):
            for scale, offset in _SCALES:
                if np.allclose(scale * np.array(self.scores[name]) + offset, reported, _ROUNDING):
                    own = (jackknife.contributions(name, p, self.targets) for p in self.predictions)
                    return scale * np.stack(list(own))
        for scale in (1, 100) if _numeric(self.predictions) else ():
            # They are each example's own score, such as its loss.
            if np.allclose(scale * self.predictions.mean(axis=1), reported, _ROUNDING):
                return scale * self.predictions.astype(float)
        return None

    def _joined(self, part: str, runs: Sequence[int]) -> NDArray:
        return np.concatenate([getattr(self.runs[index], part) for index in runs])


def bounded_contributions(rows: Mapping[str, tuple[Answers, list[float]]]) -> dict[str, Array]:
    """For accuracies whose targets are unknown. They serve for differences between rows alone.

    Two runs' accuracies differ only where their answers do. Taking the commonest answer for the
    target counts such examples for one run or the other, which gives the difference its noise.
    """
    found: dict[str, Array] = {}
    units = {row: _unit(*own) for row, own in rows.items() if not own[0].has("targets")}
    answers = {row: rows[row][0].predictions.astype(str) for row, unit in units.items() if unit}
    for size in {own.shape[1] for own in answers.values()}:
        alike = {row: own for row, own in answers.items() if own.shape[1] == size}
        usual = commonest(np.concatenate(list(alike.values())))
        # The signs keep an arbitrary choice of targets from favouring one row throughout.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], size)
        found |= {row: units[row] * signs * (own != usual) for row, own in alike.items()}
    return found


def commonest(answers: NDArray) -> NDArray:
    """[examples], of class answers [runs, examples]. A tie goes to the first class."""
    from scipy.stats import mode

    classes, codes = np.unique(answers, return_inverse=True)
    return classes[mode(codes.reshape(answers.shape), axis=0).mode]


def _unit(answers: Answers, reported: list[float]) -> int:
    """1 or 100 if the scores are shares of the examples, else 0."""
    unit = 1 if max(reported) <= 1 else 100
    counts = np.array(reported) / unit * answers.predictions.shape[1]
    shares = min(reported) >= 0 and max(reported) <= unit and np.allclose(counts, counts.round())
    return unit if answers.of_classes and shares else 0


def _checked(run: Predictions, plan: Plan) -> Predictions:
    """With classes as the task numbers them, and without targets of another kind."""
    labels = plan.task.get("labels") or ()

    def numbered(values: NDArray) -> NDArray:
        if not _numeric(values) and set(values.tolist()) <= set(labels):
            values = np.array([labels.index(name) for name in values.tolist()])
        return values.astype(float) if _numeric(values) else values

    answers = numbered(run.predictions)
    targets = numbered(run.targets) if run.targets is not None and _usable(run.targets) else None
    fits = targets is not None and _numeric(targets) == _numeric(answers)
    known = fits and (_whole(answers) or not labels)
    return replace(run, predictions=answers, targets=targets if known else None)


def _usable(values: NDArray) -> bool:
    finite = not _numeric(values) or bool(np.isfinite(values).all())
    return values.ndim == 1 and len(values) >= _FEWEST and finite


def _numeric(values: NDArray) -> bool:
    return values.dtype.kind in "biuf"


def _whole(values: NDArray) -> bool:
    return not _numeric(values) or not (values % 1).any()
