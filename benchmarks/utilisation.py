"""How much of the workers' time a search spends on training and validation, and their memory.

The arguments are those of `cptree launch`, without --out. Run it on a quiet machine:

python benchmarks/utilisation.py --dataset sick-e --set bs=25 --set d=150,200 --set r=50 \
    --set s=100 --set lr=0.005 --seeds 4 --final-seeds 1
"""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
import psutil

from tracking.study.folder import Study

CPTREE = [sys.executable, "-c", "from search.cli import main; main()"]


def watch(driver: psutil.Popen) -> dict[int, list[tuple[float, int]]]:
    """Each worker's resident memory over time. Looking is slow, so it is done seldom."""
    memory = defaultdict(list)
    while driver.poll() is None:
        with contextlib.suppress(psutil.Error):
            for process in driver.children(recursive=True):
                if "".join(process.cmdline()).startswith("ray::Worker"):
                    memory[process.pid].append((time.time(), process.memory_info().rss))
        time.sleep(2)
    return memory


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, required=True)
def main(arguments: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as name:
        out, launched = Path(name, "study"), time.time()
        command = [*CPTREE, "launch", *arguments, "--out", str(out)]
        driver = psutil.Popen(command, stdout=subprocess.DEVNULL)
        memory = watch(driver)
        if driver.returncode:
            sys.exit(driver.returncode)
        ended, records = time.time(), list(Study(out).read().records.values())
    first = min(record.ended_at - record.seconds for record in records)
    last = max(record.ended_at for record in records)
    useful = sum(e.seconds + e.validation_seconds for record in records for e in record.history)
    epochs = sum(len(record.history) for record in records)
    print(f"{len(records)} trials on {len(memory)} workers, {useful / epochs:.2f} s an epoch")
    phases = {"start-up": first - launched, "trials": last - first, "closing": ended - last}
    print(", ".join(f"{name} {seconds:.0f} s" for name, seconds in phases.items()))
    print(f"training and validation: {useful / (len(memory) * (last - first)):.1%} of worker time")
    for pid, samples in memory.items():
        sizes = [size / 1e6 for moment, size in samples if moment >= first]
        quarters = [max(sizes[k * len(sizes) // 4 :][: len(sizes) // 4 + 1]) for k in range(4)]
        print(f"worker {pid}, peak MB in each quarter: {', '.join(f'{q:.0f}' for q in quarters)}")


if __name__ == "__main__":
    main()
