"""Replay the strategies on recorded grids, and judge each pick on a seed that it never saw.

Give it studies that hold whole grids on four seeds:

cptree launch --dataset sick-e --models child-sum --seeds 4 --final-seeds 0
cptree launch --dataset sick-r --models invariant-cp --set r=50 --seeds 4 --final-seeds 0
python benchmarks/replay.py study
"""

from __future__ import annotations

import random
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import click
from search.space import Point, Space
from search.strategies.replay import replay

from cptree.settings import CELL_OPTIONS
from search.strategies import STRATEGIES, Arena, Curve, Need, Strategy
from tracking import selection
from tracking.records import Plan, TrialRecord
from tracking.study import Study

SHARE = 0.2  # of the configs, for the two strategies that train whole seed groups
RANDOM_DRAWS = 200


@dataclass(frozen=True)
class RandomSearch(Strategy):
    draw: int = 0

    def rounds(self, arena: Arena) -> Iterator[list[Need]]:
        points = random.Random(self.draw).sample(arena.space.grid, self.samples or 1)
        yield [Need(point, seed) for point in points for seed in arena.seeds]


@dataclass(frozen=True)
class Recording:
    space: Space
    seeds: tuple[int, ...]
    examples: int
    curves: Mapping[tuple[Point, int], Curve]

    @classmethod
    def of(cls, plan: Plan, records: Mapping[str, TrialRecord]) -> Recording:
        axes: dict[str, dict] = defaultdict(dict)
        for config in plan.configs.values():
            for key, value in config.items():
                axes[key][value] = None
        options = [key for key in CELL_OPTIONS if key in axes]
        space = Space({key: tuple(values) for key, values in axes.items()}, plan.settings, options)
        curves = {
            (space.point(group.config), r.seed): Curve(
                r.curve, "failed" if r.failed else "finished"
            )
            for group in selection.groups(plan, records)
            for r in group.records
            if r.status != "stopped"
        }
        return cls(space, plan.seeds, plan.task["splits"]["train"], curves)

    @property
    def lacking(self) -> int:
        return len(self.space.grid) * len(self.seeds) - len(self.curves)

    def judge(self, strategy: Strategy) -> list[tuple[float, float]]:
        """For each held-out seed: the pick's score on it, and the share of the grid's epochs."""
        results = []
        for k, held_out in enumerate(self.seeds):
            seeds = (*self.seeds[k + 1 :], *self.seeds[:k])
            run = replay(strategy, self.space, seeds, self.examples, lambda *key: self.curves[key])
            whole = sum(len(c.scores) for (_, seed), c in self.curves.items() if seed != held_out)
            assert run.pick
            results.append((self.curves[run.pick, held_out].best, run.epochs / whole))
        return results


def contestants(configs: int) -> dict[str, list[Strategy]]:
    samples = max(1, round(SHARE * configs))
    return {
        "grid": [STRATEGIES["grid"]()],
        f"random, {samples} configs": [RandomSearch(samples, k) for k in range(RANDOM_DRAWS)],
        f"tpe, {samples} configs": [STRATEGIES["tpe"](samples)],
        f"tpe, {2 * samples} configs": [STRATEGIES["tpe"](2 * samples)],
        "race": [STRATEGIES["race"]()],
    }


def show(title: str, results: Mapping[str, list[tuple[float, float]]]) -> None:
    print(f"\n{title}\n\n| strategy | held-out score | against the grid | epochs | most epochs |")
    print("| --- | --- | --- | --- | --- |")
    grid = statistics.fmean(score for score, _ in results["grid"])
    for name, pairs in results.items():
        score, share = (statistics.fmean(column) for column in zip(*pairs, strict=True))
        most = max(share for _, share in pairs)
        print(f"| {name} | {score:.2f} | {score - grid:+.2f} | {share:.1%} | {most:.1%} |")


@click.command(help=__doc__)
@click.argument("studies", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(studies: tuple[Path, ...]) -> None:
    overall, judged = defaultdict(list), 0
    for snapshot in (Study.existing(folder).read() for folder in studies):
        for plan in snapshot.plans:
            recording, title = Recording.of(plan, snapshot.records), " ".join(plan.key)
            if recording.lacking or len(plan.seeds) < 2:
                print(f"\n{title}: skipped, since it is no whole grid ({recording.lacking} to go)")
                continue
            results = {
                name: [pair for strategy in strategies for pair in recording.judge(strategy)]
                for name, strategies in contestants(len(plan.configs)).items()
            }
            show(f"{title}, {len(plan.configs)} configs on {len(plan.seeds)} seeds", results)
            judged += 1
            for name, pairs in results.items():
                overall[name] += pairs
    if judged > 1 and len(overall) == len(results):
        show(f"All {judged} grids", overall)


if __name__ == "__main__":
    main()
