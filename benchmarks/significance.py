"""How often the report's test claims a difference that is not there, and finds one that is.

    python benchmarks/significance.py

Each simulated study has a fresh test set. Examples differ in difficulty, rows suit different
examples, seeds differ in skill, and each run has its own luck on each example. A study makes a
false claim if any row is called worse or better than one whose expected score is the same.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import click
import numpy as np
from numpy.random import Generator
from scipy.special import fdtrc, ndtr, ndtri, stdtr

from search.spec.space import Config, Profile, Range, Space
from search.strategies import Curve, Problem, Suggestion
from search.strategies.auto import Auto
from tracking.statistics import jackknife, ranks
from tracking.statistics.importance import importance
from tracking.statistics.metrics import Array
from tracking.statistics.significance import ALPHA, Sample, compare

Samples = Mapping[str, Sample]
Test = Callable[[Samples, str, bool], set[str]]
"""The rows that differ from the named one, which is a baseline or else the best."""


@dataclass(frozen=True)
class Case:
    name: str
    seed_noise: tuple[float, ...] = (1.0,) * 5  # each row's deviation between seeds, in points
    seeds: tuple[int, ...] = (3,)  # for each row in turn
    gap: float = 6.0  # the first row's lead in points, where power is measured
    metric: str = "accuracy"
    examples: int = 1000
    behind: int = 0  # the last rows are truly worse by far
    failures: float = 0.0  # the share of seeds that lose 15 points
    baseline: bool = False
    predictions: bool = True
    folds: int = 0


CASES = [
    Case("5 rows, 3 seeds"),
    Case("5 rows, 5 seeds", seeds=(5,), gap=5),
    Case("5 rows, 2 seeds", seeds=(2,), gap=10),
    Case("2 rows, 3 seeds", (1.0,) * 2, gap=4),
    Case("2 rows, 5 seeds", (1.0,) * 2, (5,), gap=4),
    Case("8 rows, 3 seeds", (1.0,) * 8),
    Case("against a baseline", baseline=True),
    Case("seeds of equal skill", (0.0,) * 5, gap=5),
    Case("noisy seeds", (3.0,) * 5, gap=12),
    Case("one erratic row of 5", (0.5, 0.5, 0.5, 0.5, 6.0)),
    Case("one erratic row of 2", (0.5, 4.0), gap=10),
    Case("3 erratic rows of 5", (0.5, 0.5, 4.0, 4.0, 4.0), gap=10),
    Case("one seed in 10 fails", failures=0.1, gap=10),
    Case("3 seeds against 5", (3.0, 1.0), (3, 5), gap=8),
    Case("2 rows of 5 truly worse", behind=2),
    Case("100 examples", examples=100, gap=15),
    Case("macro-F1, rare classes", metric="macro-f1", gap=10),
    Case("MCC, rare classes", metric="mcc", gap=8),
    Case("Pearson's r", metric="pearson"),
    Case("Spearman's ρ", metric="spearman"),
    Case("mean squared error", metric="mse"),
    Case("no predictions", predictions=False),
    Case("5 folds", (0.0,) * 5, folds=5, examples=300, gap=15),
    Case("10 folds, 2 rows", (0.0,) * 2, folds=10, examples=300, gap=10),
]


def simulate(rng: Generator, case: Case, gap: float) -> Samples:
    skills = np.full(len(case.seed_noise), 70.0)
    skills[0] += gap
    skills[len(skills) - case.behind :] -= 20
    if case.folds:
        return _cross_validated(rng, case, skills)
    difficulty, truth = rng.normal(size=(2, case.examples))
    classes = np.digitize(ndtr(truth), [0.7, 0.9, 0.98])
    samples = {}
    for row, (skill, noise) in enumerate(zip(skills, case.seed_noise, strict=True)):
        seeds = case.seeds[row % len(case.seeds)]
        level = skill + noise * rng.normal(size=(seeds, 1))
        level = (level - 15 * (rng.random((seeds, 1)) < case.failures)).clip(1, 99.9)
        # Without predictions the claim is about this test set, so no row may suit it by chance.
        suited = rng.normal(size=case.examples if case.predictions else (seeds, case.examples))
        trouble = 0.8 * difficulty + 0.36 * suited + 0.48 * rng.normal(size=(seeds, case.examples))
        if case.metric in ("accuracy", "macro-f1", "mcc"):
            wrong = (classes + rng.integers(1, 4, trouble.shape)) % 4
            runs, targets = np.where(trouble < ndtri(level / 100), classes, wrong), classes
        else:
            runs, targets = truth + trouble * np.sqrt((100 / level) ** 2 - 1), truth
        samples[str(row)] = _sample(case, runs, targets)
    return samples


def _sample(case: Case, runs: Array, targets: Array) -> Sample:
    """The mean of the scores with one example left out stands in for the score, for speed."""
    without = np.stack([jackknife.left_out(case.metric, run, targets) for run in runs])
    without *= -1 if case.metric == "mse" else 1
    scores = without.mean(axis=1)
    contributions = (len(targets) - 1) * (scores[:, None] - without)
    return Sample(scores, contributions if case.predictions else None)


def _cross_validated(rng: Generator, case: Case, skills: Array) -> Samples:
    """Here models really train on overlapping folds: nearest centroids, on 20 features each."""
    signs, part = rng.choice([-1, 1], case.examples), np.arange(case.examples) % case.folds
    shared, samples = rng.normal(size=(case.examples, 20)), {}
    for row, skill in enumerate(skills):
        features = 0.8 * shared + 0.6 * rng.normal(size=shared.shape)
        features += (skill - 50) / 150 * signs[:, None]
        signed = signs[:, None] * features
        scores = [
            100 * np.mean(signed[part == fold] @ signed[part != fold].mean(axis=0) > 0)
            for fold in range(case.folds)
        ]
        samples[str(row)] = Sample(np.array(scores), folded=True)
    return samples


def ours(samples: Samples, against: str, baseline: bool) -> set[str]:
    return {found.row for found in compare(samples, against, baseline) if found.significant}


def _bonferroni(noise: Callable[[Sample, Sample], tuple[float, float]]) -> Test:
    """A t-test from a pair's variance and degrees of freedom."""

    def test(samples: Samples, against: str, baseline: bool) -> set[str]:
        pairs = len(samples) - 1 if baseline else math.comb(len(samples), 2)
        found = set()
        for row in samples.keys() - {against}:
            variance, freedom = noise(samples[row], samples[against])
            gap = abs(samples[row].scores.mean() - samples[against].scores.mean())
            if variance and 2 * pairs * stdtr(freedom, -gap / math.sqrt(variance)) < ALPHA:
                found.add(row)
        return found

    return test


def _seeds(a: Sample, b: Sample) -> tuple[float, float]:
    """Welch's test or, on folds, the paired test that ignores their overlap."""
    if a.folded:
        return np.var(a.scores - b.scores, ddof=1) / len(a.scores), len(a.scores) - 1
    variance = a.seeds[0] + b.seeds[0]
    return variance, variance**2 / (sum(s**2 / (n - 1) for s, n in (a.seeds, b.seeds)) or 1)


def _examples(a: Sample, b: Sample) -> tuple[float, float]:
    """What a paired bootstrap of the test examples tends to."""
    assert a.averaged is not None and b.averaged is not None
    gaps = a.averaged - b.averaged
    return gaps.var(ddof=1) / len(gaps), len(gaps) - 1


def _both(a: Sample, b: Sample) -> tuple[float, float]:
    """What a bootstrap of seeds and examples tends to, with Welch's degrees of freedom."""
    rows = [(*own.seeds, own.interaction) for own in (a, b)]
    variance = _examples(a, b)[0] + sum(s + i * (n - 1) / n for s, n, i in rows)
    freedom = variance**2 / (sum(s**2 / (n - 1) for s, n, _ in rows) or 1e-9)
    counts = [n for _, n, _ in rows]
    # Two or three seeds often agree by luck. Without this limit it makes too many false claims.
    return variance, min(freedom, sum(counts) - 2) if min(counts) < 4 else freedom


TESTS: Mapping[str, Test] = {
    "cptree": ours,
    "bootstrap of both": _bonferroni(_both),
    "t-test of runs": _bonferroni(_seeds),
    "bootstrap of examples": _bonferroni(_examples),
}


def rates(case: Case, tests: Mapping[str, Test], studies: int, gap: float) -> dict[str, float]:
    """Without a gap, the share of studies with a false claim; with one, of true gaps found."""
    rng, counts = np.random.default_rng(0), dict.fromkeys(tests, 0.0)
    equal = {str(row) for row in range(len(case.seed_noise) - case.behind)}
    for _ in range(studies):
        samples = simulate(rng, case, gap)
        against = "0" if case.baseline else max(samples, key=lambda r: samples[r].scores.mean())
        for name, test in tests.items():
            found = test(samples, against, case.baseline) & equal
            counts[name] += (against == "0") * len(found) / (len(equal) - 1) if gap else bool(found)
    return {name: count / studies for name, count in counts.items()}


def rank_claims(
    rows: int, tasks: int, studies: int, lead: float = 0, step: float = 0
) -> tuple[float, ...]:
    """The shares of studies in which ranks differ by our test and by the F distribution alone, in
    which two equal rows are told apart, and in which the first is told from the second.

    The first row leads by so many deviations of a score. A `step` rounds scores, and so makes ties.
    """
    rng, found = np.random.default_rng(0), []
    for _ in range(studies):
        scores = rng.normal(size=(tasks, rows)) + lead * (np.arange(rows) == 0)
        ranked = ranks.ranks(np.round(scores / step) if step else scores)
        test, means = ranks.rank_test(ranked), ranked.mean(axis=0)
        plain = test.f is None or fdtrc(rows - 1, (rows - 1) * (tasks - 1), test.f) < ALPHA
        equal = means[1:] if lead else means
        pairs = test.separates(equal.min(), equal.max()), test.separates(*means[:2])
        found.append((test.p < ALPHA, plain, *pairs))
    return tuple(np.mean(found, axis=0))


def print_ranks(studies: int) -> None:
    print("| rows | tasks | ranks differ | by F alone | a pair | a pair, beside a leader | power |")
    print("|" + " --- |" * 7)
    sizes = [(2, 6), (2, 8), (2, 20), (3, 5), (3, 6), (3, 10), (5, 5), (5, 10), (10, 20)]
    for rows, tasks, step in [*((*size, 0.0) for size in sizes), (3, 6, 2.0)]:
        equal = rank_claims(rows, tasks, studies, step=step)
        led = rank_claims(rows, tasks, studies // 4, lead=2, step=step)
        shares = " | ".join(f"{100 * share:.1f}" for share in (*equal[:3], *led[2:]))
        print(f"| {rows} | {tasks}{', with ties' if step else ''} | {shares} |", flush=True)


SURFACES: Mapping[str, Callable[[float, float], float]] = {
    "a hill and a slope": lambda x, y: y - 10 * (x - 0.6) ** 2,
    "a cliff": lambda x, y: -3.0 if x > 0.75 else x + y,
    "a ridge": lambda x, y: -5 * (x - y) ** 2,
    "noise alone": lambda x, y: 0.0,
}


def credited_axes(surface: str, search: str, seed: int) -> set[str]:
    """In 50 configs. Only x and y can matter, and the surface is turned round at random."""
    rng, curves = np.random.default_rng(seed), dict[Config, Curve]()
    axes = dict.fromkeys(rng.permutation(["x", "y", "idle"]).tolist(), Range(0.0, 1.0))
    space = Space(
        axes | {"word": tuple("abc")}, lambda c: Config(tuple(c.items()), c, c, Profile(1))
    )
    auto = Auto(
        Problem(
            space=space, repeats=1, curve=lambda config, _: curves.get(config, Curve()), trials=50
        )
    )
    turned = rng.integers(2, size=2)
    while len(curves) < 50:
        if search == "random":
            drawn = {key: rng.random() for key in axes} | {"word": "abc"[rng.integers(3)]}
            asked = Suggestion(space.config(drawn), 0)
        elif not (asked := auto.ask()):
            break
        place = abs(turned - [asked.config.shown[key] for key in "xy"])
        curves[asked.config] = Curve([SURFACES[surface](*place) + rng.normal(0, 0.1)], "finished")
        if search == "auto":
            auto.tell(asked)
    found = importance([c.shown for c in curves], [curve.best for curve in curves.values()])
    return {axis for axis, share in found.items() if share.clear}


def print_axes(studies: int) -> None:
    print("| scores | search | an idle axis | x | y |\n|" + " --- |" * 5)
    for surface, search in itertools.product(SURFACES, ("random", "auto")):
        found = [credited_axes(surface, search, seed) for seed in range(studies)]
        counts = (
            sum(bool(own & axes) for own in found) for axes in ({"idle", "word"}, {"x"}, {"y"})
        )
        print(f"| {surface} | {search} |", " | ".join(map(str, counts)), "|", flush=True)


def print_coin_flips(studies: int) -> None:
    from coin_flips import scores  # beside this script

    print("| configs | each fold's own winner | one winner for all folds |\n| --- | --- | --- |")
    for configs in (40, 243):
        found = np.array([scores(configs, seed) for seed in range(studies)]).T
        means = (f"{own.mean():.1f} ± {own.std(ddof=1) / studies**0.5:.1f}" for own in found)
        print(f"| {configs} |", " | ".join(means), "|", flush=True)


@click.command(help=__doc__)
@click.option("--studies", default=2000, show_default=True, help="A quarter as many for power.")
@click.option("--case", "only", default="", help="Only the cases with this in their name.")
@click.option("--coin-flips", default=0, metavar="N", help="Instead, N searches of noise in folds.")
@click.option("--ranks", "of_ranks", is_flag=True, help="Instead, the test over tasks.")
@click.option("--axes", "of_axes", is_flag=True, help="Instead, the importance of axes.")
def main(studies: int, only: str, coin_flips: int, of_ranks: bool, of_axes: bool) -> None:
    if of_ranks:
        return print_ranks(studies)
    if of_axes:
        return print_axes(studies)
    if coin_flips:
        return print_coin_flips(coin_flips)
    print("| case | gap |", " | ".join(TESTS), "|\n|" + " --- |" * (len(TESTS) + 2))
    for case in (case for case in CASES if only in case.name):
        by_example = case.predictions and not case.folds
        tests = {n: test for n, test in TESTS.items() if by_example or "bootstrap" not in n}
        false, power = rates(case, tests, studies, 0), rates(case, tests, studies // 4, case.gap)
        found = [
            f"{100 * false[n]:.1f} / {100 * power[n]:.0f}" if n in tests else "" for n in TESTS
        ]
        print(f"| {case.name} | {case.gap:g} |", " | ".join(found), "|", flush=True)


if __name__ == "__main__":
    main()
