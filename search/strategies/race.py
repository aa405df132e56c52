"""Successive halving over epochs and then over seeds, for a fifth of the grid's epochs.

Configs that make equal progress in an epoch, such as those of one batch size, form a heat.

1. One scout per heat trains to its end. It shows how long a trial lasts, and when its score
   begins to mean something. That epoch is the heat's rung, and it lies beyond any plateau.
2. As many configs as the allowance pays for train to the rung on one seed. The best go on to
   their end. One that has not taken off is not judged until its grace has passed.
3. The best finished configs get a second seed, the best third of those a third, and so on.
"""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Iterator, Sequence

from search.spec.space import Point, Value
from search.strategies.base import Arena, Curve, Need, Strategy

SHARE = 0.18  # of the grid's epochs: a fifth, less room for misjudging the length of a trial
SEED_SHARE = 0.25  # of the allowance, for step 3
PROMOTED = 1 / 6  # of a heat, past its rung
KEPT_PER_SEED = 1 / 3
FEWEST_ENTRANTS = 9
SETTLED = 3.0  # points below a trial's own best, from where its score means something
NOT_STARTED = 10.0  # points below a heat's leader, where a trial may be on a plateau

Rounds = Iterator[list[Need]]


class Race(Strategy):
    """A step compares all its trials, so meanwhile a free worker goes to another row."""

    def __init__(self, arena: Arena) -> None:
        super().__init__(arena)
        self._rounds = self._all_rounds()
        self._queue: deque[Need] = deque()
        self._untold = 0

    def ask(self) -> Need | None:
        if not self._untold:
            self._queue.extend(next(self._rounds, ()))
            self._untold = len(self._queue)
        return self._queue.popleft() if self._queue else None

    def tell(self, need: Need) -> None:
        self._untold -= 1

    def trainings(self) -> float:
        configs, seeds = len(self.arena.space.grid), self.arena.repeats
        entered = min(configs, self.arena.samples or FEWEST_ENTRANTS)
        return min(configs * seeds, max(SHARE * configs * seeds, 0.7 * entered + seeds))

    def _all_rounds(self) -> Rounds:
        """They depend only on the curves as far as they were asked for, so they repeat exactly."""
        arena, race = self.arena, _Race(self.arena)
        yield from race.scout()
        yield from race.run(min(SHARE * race.grid_epochs(), arena.affordable()))
        # A budget with time to spare lets in the configs that a fifth could not pay for.
        while race.can_widen() and race.spent() < (allowance := arena.affordable()) < math.inf:
            before = race.spent()
            yield from race.run(min(allowance, race.grid_epochs()))
            if race.spent() == before:
                return


class _Race:
    def __init__(self, arena: Arena) -> None:
        self.arena = arena
        self.order = arena.space.even_order[: arena.samples]
        self.fewest = arena.samples or FEWEST_ENTRANTS
        self.seeds = range(arena.repeats)
        self.first = 0
        self.unit = 1.0  # a point
        self.seen: dict[tuple[Point, int], Curve] = {}  # only as far as this race has asked
        self.rungs: dict[Value, int] = {}  # by heat

    def scout(self) -> Rounds:
        scouts = [heat[0] for heat in _heats(self.order[:FEWEST_ENTRANTS])]
        yield from self._train([Need(point, self.first) for point in scouts])
        best = max(self._score(point) for point in scouts)
        if not self.arena.percentages:  # Then the scouts' whole climb counts as fifty points.
            climb = [score for curve in self.seen.values() for score in curve.scores] or [0.0]
            self.unit = (max(climb) - min(climb)) / 50
        for point in scouts:
            scores = self.seen[point, self.first].scores
            if self._score(point) > best - NOT_STARTED * self.unit:
                bar = max(scores) - SETTLED * self.unit
                self.rungs[point.pace.heat] = next(k for k, s in enumerate(scores, 2) if s >= bar)

    def run(self, allowance: float) -> Rounds:
        heats = _heats(self._entrants(allowance * (1 - SEED_SHARE)))
        yield from self._train([Need(p, self.first, self._rung(p)) for h in heats for p in h])
        promoted = [self._best(heat, self._rung(heat[0])) for heat in heats]
        late = [point for heat in heats for point in self._not_started(heat)]
        yield from self._train(
            [Need(point, self.first) for heat in promoted for point in heat]
            + [Need(point, self.first, point.pace.grace) for point in late]
        )
        caught_up = [point for point in late if self._caught_up(point, promoted)]
        yield from self._train([Need(point, self.first) for point in caught_up])
        yield from self._add_seeds(allowance)
        yield from self._complete_a_group()

    def can_widen(self) -> bool:
        return any((point, self.first) not in self.seen for point in self.order)

    def spent(self) -> int:
        return sum(len(curve.scores) for curve in self.seen.values())

    def grid_epochs(self) -> float:
        grid = self.arena.space.grid
        return len(self.seeds) * sum(len(h) * self._length(h[0]) for h in _heats(grid))

    def _entrants(self, allowance: float) -> list[Point]:
        lengths = {heat[0].pace.heat: self._length(heat[0]) for heat in _heats(self.order)}
        cost = float(self.spent())
        for count, point in enumerate(self.order):
            if (point, self.first) not in self.seen:
                rung = self._rung(point)
                cost += rung + PROMOTED * max(lengths[point.pace.heat] - rung, 0)
                if cost > allowance and count >= self.fewest:
                    return self.order[:count]
        return self.order

    def _add_seeds(self, allowance: float) -> Rounds:
        later = self.seeds[1:]
        ranked = self._ranked([point for point, seed in self.seen if seed == self.first], 1)
        if not later or not ranked:
            return
        trials = (allowance - self.spent()) / statistics.fmean(map(self._length, ranked))
        sizes = (n for n in range(len(ranked), 2, -1) if sum(_thinning(n, len(later))) <= trials)
        field = ranked
        for done, size in enumerate(_thinning(next(sizes, 2), len(later)), 1):
            yield from self._train([Need(point, later[done - 1]) for point in field[:size]])
            field = self._ranked(field[:size], done + 1)

    def _complete_a_group(self) -> Rounds:
        """Where failures have emptied the field, go back to the configs that were left behind."""
        seeds = self.seeds
        entered = [point for point in self.order if (point, self.first) in self.seen]
        for point in sorted(entered, key=lambda point: -self._score(point)):
            if self._ranked(entered, len(seeds)):
                return
            if all(self.seen.get((point, seed), Curve()).state != "failed" for seed in seeds):
                yield from self._train([Need(point, seed) for seed in seeds])

    def _ranked(self, points: Sequence[Point], seeds: int) -> list[Point]:
        """Those that finished so many seeds, by their mean on them."""
        means = {}
        for point in points:
            curves = [self.seen.get((point, seed), Curve()) for seed in self.seeds[:seeds]]
            if all(curve.state == "finished" for curve in curves):
                means[point] = statistics.fmean(curve.best for curve in curves)
        return sorted(means, key=lambda point: -means[point])

    def _best(self, heat: list[Point], epochs: int) -> list[Point]:
        ranked = sorted(heat, key=lambda point: -self._score(point, epochs))
        return ranked[: max(1, round(PROMOTED * len(heat)))]

    def _not_started(self, heat: list[Point]) -> list[Point]:
        rung = self._rung(heat[0])
        bar = max(self._score(point, rung) for point in heat) - NOT_STARTED * self.unit
        return [p for p in heat if self._score(p, rung) < bar and rung < p.pace.grace]

    def _caught_up(self, point: Point, promoted: list[list[Point]]) -> bool:
        """Whether a late starter matches one of its heat's promoted configs, at equal epochs."""
        epochs = point.pace.grace
        rivals = next(heat for heat in promoted if heat[0].pace.heat == point.pace.heat)
        return self._score(point, epochs) >= min(self._score(rival, epochs) for rival in rivals)

    def _rung(self, point: Point) -> int:
        """A heat with no scout, or with one that never learnt, is judged as late as is safe."""
        return self.rungs.get(point.pace.heat) or point.pace.grace

    def _length(self, point: Point) -> float:
        """The epochs of a whole trial in this config's heat."""
        lengths = [
            len(curve.scores)
            for (other, _), curve in self.seen.items()
            if curve.state == "finished" and other.pace.heat == point.pace.heat
        ]
        return statistics.fmean(lengths or [point.pace.grace + point.pace.patience])

    def _score(self, point: Point, epochs: int | None = None) -> float:
        return self.seen[point, self.first].cut(epochs).best

    def _train(self, needs: list[Need]) -> Rounds:
        if needs:
            yield needs
        for point, seed, epochs in needs:
            if not self.seen.get((point, seed), Curve()).reaches(epochs):
                self.seen[point, seed] = self.arena.curve(point, seed).cut(epochs)


def _heats(points: Sequence[Point]) -> list[list[Point]]:
    heats: dict[Value, list[Point]] = {}
    for point in points:
        heats.setdefault(point.pace.heat, []).append(point)
    return list(heats.values())


def _thinning(first: int, steps: int) -> list[int]:
    return [max(1, round(first * KEPT_PER_SEED**step)) for step in range(steps)]
