"""Replay strategies on recorded trainings, with the real driver on simulated workers.

python benchmarks/replay.py benchmarks/listops.npz --search auto --trials 20 --repeats 50

TABLES are .npz files (see replay_tables.py), or studies that hold whole grids on four seeds. A
repeat shuffles the seeds, searches on three and judges the pick on the others. Regret is what the
whole grid's pick scores there, less what the strategy's does.
"""

from __future__ import annotations

import io
import json
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import click
import numpy as np
from replay_rivals import SEARCHES, allowed
from replay_tables import Table, read
from rich.console import Console

from cptree.errors import InputError
from search.backend.simulated import Simulated, Unwritten, spend
from search.experiment.rows import Row
from search.models.dataset import Dataset
from search.models.job import Job
from search.models.model import Model, Objective
from search.models.trial import Trial
from search.scheduling.driver import Driver
from search.scheduling.ledger import Ledger
from search.scheduling.progress import Display
from search.scheduling.schedule import Schedule
from search.spec.options import Spec
from search.strategies import STRATEGIES, Problem, Strategy
from tracking.study.records import Snapshot

_UNEVEN = 0.3  # the deviation of the logarithm of a config's seconds, so workers fall out of step


class Played(Model):
    name = "table"

    def __init__(self, table: Table, seeds: np.ndarray, objective: Objective) -> None:
        self._table, self._seeds, self._objective = table, seeds, objective
        self._seconds = np.random.default_rng(0).lognormal(0, _UNEVEN, len(table.epochs)).tolist()
        self.epochs, self.seconds = 0, 0.0

    def objective(self, *_: Any) -> Objective:
        return self._objective

    def run(self, job: Job) -> None:
        for request in job.requests:
            job.end(job.begin(request), self.train)

    def train(self, trial: Trial) -> None:
        which = trial.config["#"], self._seeds[trial.seed]
        for epoch in trial.epochs():
            spend(seconds := self._seconds[which[0]])
            self.epochs, self.seconds = self.epochs + 1, self.seconds + seconds
            trial.report(float(self._table.validation[which][epoch - 1]))
            if epoch == self._table.epochs[which]:
                break
            trial.save(b"")


class Outcome(NamedTuple):
    regret: float
    trials: float  # the epochs trained, in the table's mean whole trainings
    utilisation: float  # of the workers' time
    decision: float  # CPU seconds of the slowest


def replay(table: Table, search: str, trials: int, repeat: int, workers: int = 1) -> Outcome:
    random = np.random.default_rng(repeat)
    seeds = random.permutation(table.validation.shape[1])
    objective = Objective(table.space(random), "score", percentages=True)
    model, decisions = Played(table, seeds, objective), [0.0]

    def strategy(problem: Problem) -> Strategy:
        made = SEARCHES[search](allowed(problem, search, trials, table.length, repeat))
        ask = made.ask

        def timed() -> Any:
            start, suggestion = time.process_time(), ask()
            decisions.append(time.process_time() - start)
            return suggestion

        made.ask = timed
        return made

    spec, backend, store = Spec(search=search), Simulated(workers, math.inf), Unwritten()
    row = Row(model.name, Dataset(table.name), model, objective, tuple(range(table.seeds)), ())
    ledger = Ledger(store, store, Snapshot.of([], []), spec)
    with mock.patch.dict(STRATEGIES, {search: strategy}):
        schedule = Schedule(spec, [row], ledger.records, clock=backend.clock)
    schedule.set_workers(workers)
    schedule.start()
    backend.run(Driver(schedule, ledger, Display(search, Console(file=io.StringIO()))))
    winner = schedule.searches[0].winner
    regret = table.regret(winner.settings["#"] if winner else None, seeds)
    used = model.seconds / (workers * backend.now)
    return Outcome(regret, model.epochs / table.length, used, max(decisions))


def measure(
    tables: Sequence[Table], search: str, trials: int, repeats: int, workers: int = 1
) -> dict[str, Any]:
    """Means over tables and repeats. `error` is the regret's standard error on these tables."""
    runs = [[replay(t, search, trials, k, workers) for k in range(repeats)] for t in tables]
    regret, cost, used, decision = np.moveaxis(np.array(runs), 2, 0)
    variance = regret.var(axis=1, ddof=1).mean() if repeats > 1 else None
    return {
        "regret": regret.mean(),
        "error": None if variance is None else math.sqrt(variance / regret.size),
        "trials": cost.mean(),
        "utilisation": used.mean(),
        "slowest_decision": decision.max(),
        "tables": dict(zip((t.name for t in tables), regret.mean(axis=1), strict=True)),
    }


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--search", type=click.Choice(list(SEARCHES)), help="By default, each in turn.")
@click.option("--trials", type=click.IntRange(1), default=20, help="The cost, in whole trainings.")
@click.option("--repeats", type=click.IntRange(1), default=20)
@click.option("--workers", type=click.IntRange(1), default=1)
@click.option("--json", "as_json", is_flag=True)
def main(tables: Sequence[Path], search: str | None, as_json: bool, **sizes: int) -> None:
    try:
        if not (found := [table for path in tables for table in read(path)]):
            raise InputError("these studies hold no whole grid")
        names = [search] if search else [name for name in SEARCHES if name != "grid"]
        results = {name: measure(found, name, **sizes) for name in names}
    except InputError as error:
        raise click.UsageError(str(error)) from None
    if as_json:
        click.echo(json.dumps(results[search] if search else results))
        return
    click.echo("| search | regret | trainings | workers' time used | slowest decision |")
    click.echo("| --- " * 5 + "|")
    for name, r in results.items():
        error = "" if r["error"] is None else f" ± {r['error']:.2f}"
        figures = f"{r['trials']:.1f} | {r['utilisation']:.1%} | {r['slowest_decision']:.3f} s"
        click.echo(f"| {name} | {r['regret']:.2f}{error} | {figures} |")


if __name__ == "__main__":
    main()
