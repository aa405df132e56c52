"""How many configs `auto` tries for one cost, whoever owns the training loop.

python benchmarks/loops.py --trials 20

The same made-up curve is trained through trial.epochs(), by a callback and by a command. The real
driver runs them on a simulated worker, and their cost is counted in the epochs that they train.
"""

from __future__ import annotations

import contextlib
import io
import tempfile
from pathlib import Path

import click
from rich.console import Console

from search.backend.simulated import Simulated, Unwritten
from search.experiment.inputs import Inputs
from search.experiment.reading import read_spec
from search.scheduling.driver import Driver
from search.scheduling.ledger import Ledger
from search.scheduling.progress import Display
from search.scheduling.schedule import Schedule
from tracking.study.records import Snapshot

EPOCHS = 30
CURVES = f"""
import math, random, sys

def score(x, y, seed, epoch):
    top = 90 - 40 * (x - 0.7) ** 2 - 20 * (y - 0.3) ** 2
    noise = random.Random(f"{{x}} {{y}} {{seed}} {{epoch}}").gauss(0, 0.2)
    return top * (1 - math.exp(-epoch / 4)) + noise

def epochs(trial):
    for epoch in trial.epochs():
        trial.report(validation=score(**trial.config, seed=trial.seed, epoch=epoch))

def saving(trial):
    for epoch in trial.epochs():
        trial.report(validation=score(**trial.config, seed=trial.seed, epoch=epoch))
        trial.save(b"")

def callback(trial):
    for epoch in range(1, {EPOCHS + 1}):
        trial.report(validation=score(**trial.config, seed=trial.seed, epoch=epoch))

if __name__ == "__main__":
    for epoch in range(1, {EPOCHS + 1}):
        print(f"validation={{score(*map(float, sys.argv[1:3]), int(sys.argv[3]), epoch)}}")
"""
LOOPS = {
    "trial.epochs(), saving its state": {"models": "curves.py:saving"},
    "trial.epochs()": {"models": "curves.py:epochs"},
    "a callback": {"models": "curves.py:callback"},
    "a command": {"command": "python3 curves.py {x} {y} {seed}"},
}


def search(loop: dict[str, str], trials: int) -> tuple[int, int, float]:
    """The configs tried, the epochs trained, and the winner's validation score."""
    shared = {"set": {"x": "0.0:1.0", "y": "0.0:1.0"}, "final_seeds": 0, "max_epochs": EPOCHS}
    spec = read_spec({**loop, **shared, "trials": trials})
    store, trained = Unwritten(), {}
    backend = Simulated(mishap=lambda job, reports: trained.update({id(job): (job, reports[0])}))
    ledger = Ledger(store, store, Snapshot.of([], []), spec)
    schedule = Schedule(spec, Inputs.find(spec).rows(spec), ledger.records, clock=backend.clock)
    schedule.start()
    backend.run(Driver(schedule, ledger, Display("auto", Console(file=io.StringIO()))))
    epochs, reached = 0, dict[str, int]()
    for job, report in trained.values():
        resumed = reached.get(report.id, 0) if job.requests[0].checkpoint else 0
        epochs, reached[report.id] = epochs + len(report.entries) - resumed, len(report.entries)
    [row] = schedule.searches
    return len({record.config_id for record in ledger.records.values()}), epochs, row.leader.mean


@click.command(help=__doc__)
@click.option("--trials", type=click.IntRange(3), default=20, help="The cost, in whole trainings.")
def main(trials: int) -> None:
    click.echo("| loop | configs | epochs | winner |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("curves.py").write_text(CURVES)
        for name, loop in LOOPS.items():
            configs, epochs, best = search(loop, trials)
            click.echo(f"| {name} | {configs} | {epochs} | {best:.1f} |")


if __name__ == "__main__":
    main()
