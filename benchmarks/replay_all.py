"""Compare auto with the best other strategy, on each table and at each cost.

python benchmarks/replay_all.py benchmarks/*.npz --results runs.json

It asks and tells each strategy directly, which gives what replay.py gives on one worker, sooner.
Runs that --results already holds are not repeated, so delete it when a strategy has changed.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from replay_rivals import SEARCHES, allowed
from replay_shapes import SHAPES, reshaped
from replay_tables import Table, read

from search.spec.space import Config
from search.strategies import Curve, Problem

COSTS = (5, 7, 12, 20, 60)
RIVALS = ("asha", "race", "tpe")
_LENIENCE = 1.1  # of the allowed cost, up to which a strategy counts as having kept to it

Runs = dict[str, dict[str, list[tuple[float, float]]]]
"""Of one table, by strategy and allowed cost: each repeat's regret and real cost."""


class Estimate(NamedTuple):
    regret: float
    error: float
    cost: float


def play(table: Table, search: str, trials: int, repeat: int) -> tuple[float, float]:
    """The regret, and the epochs trained in the table's mean whole trainings."""
    random = np.random.default_rng(repeat)
    seeds = random.permutation(table.validation.shape[1])
    curves: dict[tuple[Config, int], Curve] = {}
    problem = Problem(table.space(random), table.seeds, lambda *trial: curves.get(trial, Curve()))
    strategy = SEARCHES[search](allowed(problem, search, trials, table.length, repeat))
    while suggestion := strategy.ask():
        config, seed, epochs = suggestion
        if not problem.curve(config, seed).reaches(epochs):
            which = config.settings["#"], seeds[seed]
            scores = table.validation[which][: table.epochs[which]].tolist()
            failed = math.isnan(scores[-1])
            whole = Curve(scores[:-1], "failed") if failed else Curve(scores, "finished")
            curves[config, seed] = whole.cut(epochs)
        strategy.tell(suggestion)
    groups = {c: [problem.curve(c, seed) for seed in range(table.seeds)] for c, _ in curves}
    finished = (c for c, group in groups.items() if all(g.state == "finished" for g in group))
    winner = max(finished, key=lambda c: sum(curve.best for curve in groups[c]), default=None)
    spent = sum(len(curve.scores) + curve.lost for curve in curves.values())
    return table.regret(winner.settings["#"] if winner else None, seeds), spent / table.length


def estimates(runs: Runs, search: str) -> dict[int, Estimate]:
    found = {}
    for trials in sorted(map(int, runs[search])):
        regret, cost = np.array(runs[search][str(trials)]).T
        found[trials] = Estimate(
            regret.mean(), regret.std(ddof=1) / len(regret) ** 0.5, cost.mean()
        )
    return found


def at_cost(runs: Runs, search: str, trials: int) -> Estimate | None:
    """One that overspends is read off its runs at this real cost, if any was so cheap."""
    found = estimates(runs, search)
    if found[trials].cost <= _LENIENCE * trials:
        return found[trials]
    regret, error, cost = np.array(sorted(found.values(), key=lambda some: some.cost)).T
    if cost[0] > _LENIENCE * trials:
        return None
    return Estimate(np.interp(trials, cost, regret), np.interp(trials, cost, error), trials)


def _entry(runs: Runs, trials: int) -> str:
    """Bold where auto trails by more than the standard error of the difference."""
    own = at_cost(runs, "auto", trials) or estimates(runs, "auto")[trials]
    best, name = min((some, name) for name in RIVALS if (some := at_cost(runs, name, trials)))
    text = f"{own.regret:.1f} ± {own.error:.1f} / {best.regret:.1f} ± {best.error:.1f} {name[0]}"
    return f"**{text}**" if own.regret - best.regret > math.hypot(own.error, best.error) else text


def _mean(tables: Sequence[Runs], search: str, trials: int) -> str:
    """Empty where it cannot spend so little on every table."""
    found = [some for runs in tables if (some := at_cost(runs, search, trials))]
    if len(found) < len(tables):
        return ""
    regret, error, _ = np.array(found).T
    return f"{regret.mean():.1f} ± {np.linalg.norm(error) / len(error):.1f}"


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--results", required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--shape", "shapes", multiple=True, type=click.Choice(list(SHAPES)))
@click.option("--trials", "costs", multiple=True, type=click.IntRange(3), default=COSTS)
@click.option(
    "--spend",
    type=click.IntRange(1),
    default=300,
    help="Each cost is repeated until it adds up to so many trainings, and at least 8 times.",
)
def main(
    paths: Sequence[Path], results: Path, shapes: Sequence[str], costs: Sequence[int], spend: int
) -> None:
    tables = [table for path in paths for table in read(path)]
    tables = [reshaped(table, shape) for table in tables for shape in shapes] or tables
    stored: dict[str, Runs] = json.loads(results.read_text()) if results.exists() else {}
    click.echo(f"| trainings | {' | '.join(map(str, costs))} |")
    click.echo("| --- " * (len(costs) + 1) + "|")
    for table in tables:
        runs = stored.setdefault(table.name, {})
        for search in ("auto", *RIVALS):
            for trials in costs:
                done = runs.setdefault(search, {}).setdefault(str(trials), [])
                lacking = range(len(done), max(spend // trials, 8))
                done += [play(table, search, trials, repeat) for repeat in lacking]
        results.write_text(json.dumps(stored))
        click.echo(f"| {table.name} | {' | '.join(_entry(runs, trials) for trials in costs)} |")
    for search in ("auto", *RIVALS):
        means = (
            _mean([stored[table.name] for table in tables], search, trials) for trials in costs
        )
        click.echo(f"| mean of {search} | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
