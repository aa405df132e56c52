"""The driver's memory and cost per trial over thousands of trivial trials, and `report` on them.

python benchmarks/driver_scale.py --trials 6000
"""

from __future__ import annotations

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import click
import psutil

from tracking.study import Study

CPTREE = [sys.executable, "-c", "from search.cli import main; main()"]
SEEDS = 3


def trivial_search(folder: Path, trials: int) -> list[str]:
    """Real trials through the whole product: one update of a four-unit model."""
    rows = [f"{word} thing {k},{word}" for k in range(20) for word in ("good", "bad")]
    (folder / "trivial.csv").write_text("\n".join(["text,label", *rows]))
    decays = ",".join(f"{k}e-9" for k in range(trials // SEEDS))
    flags = "--parser balanced --vectors learned --models child-sum --max-epochs 1 --final-seeds 1"
    axes = [f"--set={axis}" for axis in ("bs=64", "d=4", "s=0", f"weight_decay={decays}")]
    return ["--dataset", str(folder / "trivial.csv"), f"--seeds={SEEDS}", *flags.split(), *axes]


def watch(driver: psutil.Popen) -> tuple[int, list[tuple[float, float]]]:
    """The driver's peak memory, and its CPU seconds over time."""
    peak, used = 0, []
    while driver.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, driver.memory_info().rss)
            used.append((time.time(), sum(driver.cpu_times()[:2])))
        time.sleep(0.2)
    return peak, used


def timed(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([*CPTREE, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


@click.command(help=__doc__)
@click.option("--trials", default=6000, show_default=True)
def main(trials: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        out = Path(name, "study")
        launch = ["launch", *trivial_search(Path(name), trials), "--out", str(out)]
        driver = psutil.Popen([*CPTREE, *launch], stdout=subprocess.DEVNULL)
        peak, used = watch(driver)
        if driver.returncode:
            sys.exit(driver.returncode)
        ends = sorted(record.ended_at for record in Study(out).read().records.values())
        print(f"{len(ends):,} trials; the driver's peak memory was {peak / 1e6:.0f} MB")
        edges = [round(k * (len(ends) - 1) / 5) for k in range(6)]
        for first, last in pairwise(edges):
            inside = [cpu for moment, cpu in used if ends[first] <= moment <= ends[last]]
            wall = statistics.fmean(b - a for a, b in pairwise(ends[first : last + 1]))
            cpu = (inside[-1] - inside[0]) / (last - first)
            each = f"{wall * 1e3:5.1f} ms each, {cpu * 1e3:4.1f} ms of the driver's CPU"
            print(f"trials {first:5} to {last:5}: {each}")
        print(f"report from the study: {timed('report', '--out', str(out)):.1f} s")
        database = f"sqlite:///{out / 'mlflow.db'}"
        print(f"report from MLflow: {timed('report', '--tracking-uri', database):.1f} s")
        print(f"the same launch again: {timed(*launch):.1f} s")


if __name__ == "__main__":
    main()
