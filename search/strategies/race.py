"""Successive halving over epochs and then over seeds, for a fifth of the grid's epochs.

Configs that make equal progress in an epoch, such as those of one batch size, form a cohort.

1. One scout per cohort trains to its end. It shows how long a trial lasts, and when its score
   begins to mean something. That epoch is the cohort's rung, and it lies beyond any plateau.
2. As many configs as the allowance pays for train to the rung on one seed. The best go on to
   their end. One that has not taken off is not judged until its grace has passed.
3. The best finished configs get a second seed, the best third of those a third, and so on.
"""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Generator, Hashable, Iterator, Sequence
from itertools import chain, islice

from search.spec.space import Config
from search.strategies.base import Curve, Problem, Strategy, Suggestion

SHARE = 0.18  # of the grid's epochs: a fifth, less room for misjudging the length of a trial
SEED_SHARE = 0.25  # of the allowance, for step 3
PROMOTED = 1 / 6  # of a cohort, past its rung
KEPT_PER_SEED = 1 / 3
FEWEST_ENTRANTS = 9
SETTLED = 3.0  # points below a trial's own best, from where its score means something
NOT_STARTED = 10.0  # points below a cohort's leader, where a trial may be on a plateau

Rounds = Iterator[list[Suggestion]]


class Race(Strategy):
    """A step compares all its trials, so meanwhile a free worker goes to another row."""

    lists_grid = stops_early = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._all = list(dict.fromkeys([*problem.starts, *problem.space.even_order]))
        self._skipped: set[Config] = set()
        self._fewest = problem.samples or FEWEST_ENTRANTS
        self._seeds = range(problem.repeats)
        self._unit = 1.0  # a percentage point, on the scores' scale
        self._seen: dict[tuple[Config, int], Curve] = {}  # only as far as this race has asked
        self._rungs: dict[Hashable, int] = {}  # by cohort
        self._rounds = self._all_rounds()
        self._queue: deque[Suggestion] = deque()
        self._untold: set[Suggestion] = set()

    def ask(self) -> Suggestion | None:
        if not self._untold:
            self._queue.extend(dict.fromkeys(next(self._rounds, ())))
            self._untold = set(self._queue)
        return self._queue.popleft() if self._queue else None

    def tell(self, suggestion: Suggestion) -> None:
        self._untold.discard(suggestion)

    def trainings(self) -> float:
        configs, seeds = len(self.problem.space.grid), self.problem.repeats
        entered = min(configs, self._fewest)
        least = 0.7 * entered + seeds * (1 + len(self.problem.starts))
        return min(len(self._all) * seeds, max(SHARE * configs * seeds, least))

    @property
    def _order(self) -> list[Config]:
        """The configs that may enter. A skipped one gives its place to the next."""
        sensible = (config for config in self._all if config not in self._skipped)
        return list(islice(sensible, self.problem.samples))

    def _all_rounds(self) -> Rounds:
        """They depend only on the curves as far as they were asked for, so they repeat exactly."""
        affordable = self.problem.affordable
        yield from self._train([*chain(*map(self.problem.group, self.problem.starts))])
        yield from self._scout()
        yield from self._run(min(SHARE * self._grid_epochs(), affordable()))
        # A budget with time to spare lets in the configs that a fifth could not pay for.
        while self._can_widen() and (spent := self._spent()) < (limit := affordable()) < math.inf:
            yield from self._run(min(limit, self._grid_epochs()))
            if self._spent() == spent:
                return

    def _scout(self) -> Rounds:
        while True:
            scouts = [cohort[0] for cohort in _cohorts(self._order[:FEWEST_ENTRANTS])]
            yield from self._train([Suggestion(config, 0) for config in scouts])
            if self._skipped.isdisjoint(scouts):
                break
        best = max(map(self._score, scouts), default=0)
        if not self.problem.percentages:  # Then the scouts' whole climb counts as fifty points.
            climb = [score for curve in self._seen.values() for score in curve.scores] or [0.0]
            self._unit = (max(climb) - min(climb)) / 50
        for config in scouts:
            scores = self._seen[config, 0].scores
            if self._score(config) > best - NOT_STARTED * self._unit:
                bar = max(scores) - SETTLED * self._unit
                rung = next(k for k, score in enumerate(scores, 2) if score >= bar)
                self._rungs[config.profile.cohort] = rung

    def _run(self, allowance: float) -> Rounds:
        while True:
            entrants = [*chain(*_cohorts(self._entrants(allowance * (1 - SEED_SHARE))))]
            yield from self._train([Suggestion(c, 0, self._rung(c)) for c in entrants])
            if self._skipped.isdisjoint(entrants):
                break
        cohorts = _cohorts([config for config in entrants if not self.problem.violates(config)])
        promoted = [config for cohort in cohorts for config in self._best(cohort)]
        late = [config for cohort in cohorts for config in self._not_started(cohort)]
        waited_for = [Suggestion(config, 0, config.profile.grace) for config in late]
        yield from self._train([Suggestion(config, 0) for config in promoted] + waited_for)
        caught_up = [config for config in late if self._caught_up(config, promoted)]
        yield from self._train([Suggestion(config, 0) for config in caught_up])
        yield from self._add_seeds(allowance)
        yield from self._complete_a_group()

    def _can_widen(self) -> bool:
        return any((config, 0) not in self._seen for config in self._order)

    def _spent(self) -> int:
        return sum(len(curve.scores) for curve in self._seen.values() if curve.state != "skipped")

    def _grid_epochs(self) -> float:
        cohorts = _cohorts(self.problem.space.grid)
        return len(self._seeds) * sum(len(cohort) * self._length(cohort[0]) for cohort in cohorts)

    def _entrants(self, allowance: float) -> list[Config]:
        order = self._order
        lengths = {first.profile.cohort: self._length(first) for first, *_ in _cohorts(order)}
        cost = float(self._spent())
        for count, config in enumerate(order):
            if (config, 0) not in self._seen:
                rung = self._rung(config)
                cost += rung + PROMOTED * max(lengths[config.profile.cohort] - rung, 0)
                if cost > allowance and count >= self._fewest:
                    return order[:count]
        return order

    def _add_seeds(self, allowance: float) -> Rounds:
        later = self._seeds[1:]
        ranked = self._ranked([config for config, seed in self._seen if seed == 0], 1)
        if not later or not ranked:
            return
        trials = (allowance - self._spent()) / statistics.fmean(map(self._length, ranked))
        sizes = (n for n in range(len(ranked), 2, -1) if sum(_thinning(n, len(later))) <= trials)
        field = ranked
        for done, size in enumerate(_thinning(next(sizes, 2), len(later)), 1):
            yield from self._train([Suggestion(config, later[done - 1]) for config in field[:size]])
            field = self._ranked(field[:size], done + 1)

    def _complete_a_group(self) -> Rounds:
        """Where failures or bounds have emptied the field, turn to the configs left behind."""
        entered = [config for config in self._all if (config, 0) in self._seen]
        if self._ranked(entered, len(self._seeds)):
            return
        for config in sorted(entered, key=lambda config: -self._score(config)):
            if (yield from self._completed(config)):
                return
        # A bound may hold only for configs that the allowance did not let in.
        while any(map(self.problem.violates, entered)) and self._can_widen():
            config = next(config for config in self._order if (config, 0) not in self._seen)
            yield from self._train([Suggestion(config, 0, self._rung(config))])
            if (yield from self._completed(config)):
                return

    def _completed(self, config: Config) -> Generator[list[Suggestion], None, bool]:
        """Its first seed may show that the others would be wasted."""
        group = self.problem.group(config)
        for suggestions in (group[:1], group[1:]):
            lost = any(self._seen.get((config, seed), Curve()).lost for seed in self._seeds)
            if lost or self.problem.violates(config):
                return False
            yield from self._train(suggestions)
        return bool(self._ranked([config], len(group)))

    def _ranked(self, configs: Sequence[Config], seeds: int) -> list[Config]:
        """Those that finished so many seeds, by their mean on them."""
        means = {}
        for config in configs:
            curves = [self._seen.get((config, seed), Curve()) for seed in self._seeds[:seeds]]
            if all(c.state == "finished" for c in curves) and not self.problem.violates(config):
                means[config] = statistics.fmean(curve.best for curve in curves)
        return sorted(means, key=lambda config: -means[config])

    def _best(self, cohort: list[Config]) -> list[Config]:
        ranked = sorted(cohort, key=lambda config: -self._score(config, self._rung(config)))
        return ranked[: max(1, round(PROMOTED * len(cohort)))]

    def _not_started(self, cohort: list[Config]) -> list[Config]:
        rung = self._rung(cohort[0])
        bar = max(self._score(config, rung) for config in cohort) - NOT_STARTED * self._unit
        return [c for c in cohort if self._score(c, rung) < bar and rung < c.profile.grace]

    def _caught_up(self, config: Config, promoted: list[Config]) -> bool:
        """Whether a late starter matches one of its cohort's promoted configs, at equal epochs."""
        epochs = config.profile.grace
        rivals = (other for other in promoted if other.profile.cohort == config.profile.cohort)
        return self._score(config, epochs) >= min(self._score(rival, epochs) for rival in rivals)

    def _rung(self, config: Config) -> int:
        """A cohort with no scout, or with one that never learnt, is judged as late as is safe."""
        return self._rungs.get(config.profile.cohort) or config.profile.grace

    def _length(self, config: Config) -> float:
        """The epochs of a whole trial in this config's cohort."""
        lengths = [
            len(curve.scores)
            for (other, _), curve in self._seen.items()
            if curve.state == "finished" and other.profile.cohort == config.profile.cohort
        ]
        return statistics.fmean(lengths or [config.profile.grace + config.profile.patience])

    def _score(self, config: Config, epochs: int | None = None) -> float:
        return self._seen[config, 0].cut(epochs).best

    def _train(self, suggestions: list[Suggestion]) -> Rounds:
        if suggestions:
            yield suggestions
        for config, seed, epochs in suggestions:
            if not self._seen.get((config, seed), Curve()).reaches(epochs):
                self._seen[config, seed] = self.problem.curve(config, seed).cut(epochs)
            if self._seen[config, seed].state == "skipped":
                self._skipped.add(config)


def _cohorts(configs: Sequence[Config]) -> list[list[Config]]:
    cohorts: dict[Hashable, list[Config]] = {}
    for config in configs:
        cohorts.setdefault(config.profile.cohort, []).append(config)
    return list(cohorts.values())


def _thinning(first: int, steps: int) -> list[int]:
    return [max(1, round(first * KEPT_PER_SEED**step)) for step in range(steps)]
