"""Successive halving over epochs and then over seeds, for a fifth of the grid's epochs.

Configs with the same batch size form a heat: there, equal epochs are equal updates.

1. One scout per heat trains to its end. It shows how long a trial lasts, and when its score
   begins to mean something. That epoch is the heat's rung, and it lies beyond any plateau.
2. As many configs as the allowance pays for train to the rung on one seed. The best go on to
   their end. One that has not taken off is not judged until it has had `min_updates`.
3. The best finished configs get a second seed, the best third of those a third, and so on.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence

from search.space import Point, Space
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
    def full_trials(self, space: Space, seeds: int) -> float:
        configs = len(space.grid)
        entered = min(configs, self.samples or FEWEST_ENTRANTS)
        return min(configs * seeds, max(SHARE * configs * seeds, 0.7 * entered + seeds))

    def rounds(self, arena: Arena) -> Rounds:
        race = _Race(arena, self.samples)
        yield from race.scout()
        yield from race.run(min(SHARE * race.grid_epochs(), arena.affordable()))
        # A budget with time to spare lets in the configs that a fifth could not pay for.
        while race.can_widen() and race.spent() < (allowance := arena.affordable()) < math.inf:
            before = race.spent()
            yield from race.run(min(allowance, race.grid_epochs()))
            if race.spent() == before:
                return


class _Race:
    def __init__(self, arena: Arena, entrants: int | None) -> None:
        self.arena = arena
        self.order = arena.space.even_order[:entrants]
        self.fewest = entrants or FEWEST_ENTRANTS
        self.first = arena.seeds[0]
        self.seen: dict[tuple[Point, int], Curve] = {}  # only as far as this race has asked
        self.rungs: dict[int, int] = {}  # by heat

    def scout(self) -> Rounds:
        scouts = [heat[0] for heat in _heats(self.order[:FEWEST_ENTRANTS])]
        yield from self._train([Need(point, self.first) for point in scouts])
        best = max(self._score(point) for point in scouts)
        for point in scouts:
            scores = self.seen[point, self.first].scores
            if self._score(point) > best - NOT_STARTED:
                settled = next(k for k, s in enumerate(scores, 1) if s >= max(scores) - SETTLED)
                self.rungs[point.settings.bs] = settled + 1

    def run(self, allowance: float) -> Rounds:
        heats = _heats(self._entrants(allowance * (1 - SEED_SHARE)))
        yield from self._train([Need(p, self.first, self._rung(p)) for h in heats for p in h])
        promoted = [self._best(heat, self._rung(heat[0])) for heat in heats]
        late = [point for heat in heats for point in self._not_started(heat)]
        yield from self._train(
            [Need(point, self.first) for heat in promoted for point in heat]
            + [Need(point, self.first, self._grace(point)) for point in late]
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
        return len(self.arena.seeds) * sum(len(h) * self._length(h[0]) for h in _heats(grid))

    def _entrants(self, allowance: float) -> list[Point]:
        lengths = {heat[0].settings.bs: self._length(heat[0]) for heat in _heats(self.order)}
        cost = float(self.spent())
        for count, point in enumerate(self.order):
            if (point, self.first) not in self.seen:
                rung = self._rung(point)
                cost += rung + PROMOTED * max(lengths[point.settings.bs] - rung, 0)
                if cost > allowance and count >= self.fewest:
                    return self.order[:count]
        return self.order

    def _add_seeds(self, allowance: float) -> Rounds:
        later = self.arena.seeds[1:]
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
        seeds = self.arena.seeds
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
            curves = [self.seen.get((point, seed), Curve()) for seed in self.arena.seeds[:seeds]]
            if all(curve.state == "finished" for curve in curves):
                means[point] = statistics.fmean(curve.best for curve in curves)
        return sorted(means, key=lambda point: -means[point])

    def _best(self, heat: list[Point], epochs: int) -> list[Point]:
        ranked = sorted(heat, key=lambda point: -self._score(point, epochs))
        return ranked[: max(1, round(PROMOTED * len(heat)))]

    def _not_started(self, heat: list[Point]) -> list[Point]:
        rung = self._rung(heat[0])
        bar = max(self._score(point, rung) for point in heat) - NOT_STARTED
        return [p for p in heat if self._score(p, rung) < bar and rung < self._grace(p)]

    def _caught_up(self, point: Point, promoted: list[list[Point]]) -> bool:
        """Whether a late starter matches one of its heat's promoted configs, at equal epochs."""
        epochs = self._grace(point)
        rivals = next(heat for heat in promoted if heat[0].settings.bs == point.settings.bs)
        return self._score(point, epochs) >= min(self._score(rival, epochs) for rival in rivals)

    def _rung(self, point: Point) -> int:
        """A heat with no scout, or with one that never learnt, is judged as late as is safe."""
        return self.rungs.get(point.settings.bs) or self._grace(point)

    def _grace(self, point: Point) -> int:
        """The epochs before which the protocol itself would not stop this trial."""
        settings = point.settings
        epochs = math.ceil(settings.min_updates / settings.updates_per_epoch(self.arena.examples))
        return min(max(epochs, settings.patience), settings.max_epochs)

    def _length(self, point: Point) -> float:
        """The epochs of a whole trial in this config's heat."""
        lengths = [
            len(curve.scores)
            for (other, _), curve in self.seen.items()
            if curve.state == "finished" and other.settings.bs == point.settings.bs
        ]
        return statistics.fmean(lengths or [self._grace(point) + point.settings.patience])

    def _score(self, point: Point, epochs: int | None = None) -> float:
        return self.seen[point, self.first].cut(epochs).best

    def _train(self, needs: list[Need]) -> Rounds:
        if needs:
            yield needs
        for point, seed, epochs in needs:
            if not self.seen.get((point, seed), Curve()).reaches(epochs):
                self.seen[point, seed] = self.arena.curve(point, seed).cut(epochs)


def _heats(points: Sequence[Point]) -> list[list[Point]]:
    heats: dict[int, list[Point]] = {}
    for point in points:
        heats.setdefault(point.settings.bs, []).append(point)
    return list(heats.values())


def _thinning(first: int, steps: int) -> list[int]:
    return [max(1, round(first * KEPT_PER_SEED**step)) for step in range(steps)]
