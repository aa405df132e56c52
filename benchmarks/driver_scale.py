"""What the search itself costs over thousands of trivial trials, and how far MLflow lags behind.

python benchmarks/driver_scale.py --trials 3000 --release ../another-checkout
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import psutil

from tracking.study.folder import Study

HERE = Path(__file__).resolve().parents[1]
# With -P, PYTHONPATH alone says which checkout runs.
CPTREE = [sys.executable, "-P", "-c", "from search.cli import main; main()"]
SEEDS = 3


def function_search(folder: Path, trials: int) -> list[str]:
    """A user's function that trains nothing."""
    (folder / "nothing.py").write_text('def nothing(trial):\n    return trial.config["x"]\n')
    values = ",".join(map(str, range(trials // SEEDS)))
    model = f"{folder / 'nothing.py'}:nothing"
    return ["--models", model, f"--seeds={SEEDS}", "--final-seeds=0", f"--set=x={values}"]


def tree_search(folder: Path, trials: int) -> list[str]:
    """Real trials through the whole product: one update of a four-unit model."""
    rows = [f"{word} thing {k},{word}" for k in range(20) for word in ("good", "bad")]
    (folder / "trivial.csv").write_text("\n".join(["text,label", *rows]))
    decays = ",".join(f"{k}e-9" for k in range(trials // SEEDS))
    flags = "--parser balanced --vectors learned --models child-sum --max-epochs 1 --final-seeds 1"
    axes = [f"--set={axis}" for axis in ("bs=64", "d=4", "s=0", f"weight_decay={decays}")]
    return ["--dataset", str(folder / "trivial.csv"), f"--seeds={SEEDS}", *flags.split(), *axes]


@dataclass
class Watched:
    peak: int = 0  # the driver's memory
    used: list[tuple[float, float]] = field(default_factory=list)  # its CPU seconds over time
    runs: int = 0  # those in MLflow that have ended
    mirrored_at: float = 0.0  # when that number last changed


def count_ended_runs(database: Path) -> int:
    """Cheap enough to ask all through a search that is being timed."""
    ended = "SELECT count(*) FROM runs WHERE status != 'RUNNING' AND lifecycle_stage = 'active'"
    with contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as opened:
        return int(opened.execute(ended).fetchone()[0])


def watch(driver: psutil.Popen, database: Path) -> Watched:
    seen, running = Watched(), True
    while running:
        time.sleep(0.2)
        running = driver.poll() is None
        with contextlib.suppress(psutil.Error):
            seen.peak = max(seen.peak, driver.memory_info().rss)
            seen.used.append((time.time(), sum(driver.cpu_times()[:2])))
        with contextlib.suppress(sqlite3.Error):  # it is not there yet
            if (runs := count_ended_runs(database)) != seen.runs:
                seen.runs, seen.mirrored_at = runs, time.time()
    return seen


def start(checkout: Path, *arguments: str) -> psutil.Popen:
    variables = {**os.environ, "PYTHONPATH": str(checkout)}
    return psutil.Popen([*CPTREE, *arguments], env=variables, stdout=subprocess.DEVNULL)


def timed(*arguments: str) -> float:
    began = time.perf_counter()
    if code := start(HERE, *arguments).wait():
        sys.exit(code)
    return time.perf_counter() - began


def measure(checkout: Path, launch: list[str], out: Path) -> float:
    """Print the figures of one search, and return its milliseconds for a trial."""
    began, driver = time.time(), start(checkout, *launch, "--out", str(out))
    seen = watch(driver, out / "mlflow.db")
    if driver.returncode:
        sys.exit(driver.returncode)
    whole = time.time() - began
    ends = sorted(record.ended_at for record in Study(out).read().records.values())
    print(f"{checkout}: {len(ends):,} trials; the driver peaked at {seen.peak / 1e6:.0f} MB")
    used = np.interp(ends, *zip(*seen.used, strict=True))
    for first, last in pairwise(round(k * (len(ends) - 1) / 5) for k in range(6)):
        wall, cpu = (1e3 * (at[last] - at[first]) / (last - first) for at in (ends, used))
        print(f"trials {first:5} to {last:5}: {wall:5.1f} ms each, {cpu:4.1f} ms of driver CPU")
    search, lag = ends[-1] - ends[0], seen.mirrored_at - ends[-1]
    print(f"the search, first trial to last: {search:.1f} s; the whole launch: {whole:.1f} s")
    if seen.runs < len(ends):
        sys.exit(f"MLflow has only {seen.runs:,} runs")
    after = f"{lag:.1f} s after the last trial, {lag / search:.0%} of the search's time"
    print(f"MLflow had all {seen.runs:,} runs {after}", flush=True)
    return 1e3 * search / (len(ends) - 1)


@click.command(help=__doc__)
@click.option("--trials", type=click.IntRange(min=6), default=3000, show_default=True)
@click.option("--trees", is_flag=True, help="Train a tiny tree model, not a user's function.")
@click.option(
    "--release",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Another checkout, which then runs the same search for comparison.",
)
def main(trials: int, trees: bool, release: Path | None) -> None:
    if release and not (release / "search" / "cli.py").is_file():  # the installed one would run
        raise click.BadParameter(f"{release} is not a checkout of cptree", param_hint="--release")
    with tempfile.TemporaryDirectory() as name:
        out = Path(name, "study")
        launch = ["launch", *(tree_search if trees else function_search)(Path(name), trials)]
        own = measure(HERE, launch, out)
        print(f"report from the study: {timed('report', '--out', str(out)):.1f} s")
        database = f"sqlite:///{out / 'mlflow.db'}"
        print(f"report from MLflow: {timed('report', '--tracking-uri', database):.1f} s")
        print(f"the same launch again: {timed(*launch, '--out', str(out)):.1f} s")
        line = f"ms per trial: {own:.1f}"
        if release:  # afterwards, since two searches at once would take each other's cores
            other = measure(release, launch, Path(name, "release"))
            line += f" here, {other:.1f} in the release, a difference of {own - other:+.1f}"
        print(line)


if __name__ == "__main__":
    main()
