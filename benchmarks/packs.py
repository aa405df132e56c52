"""Epochs an hour over Table 2's SICK grid: in packs on a GPU, one by one on it, and on the cores.

python benchmarks/packs.py
python benchmarks/packs.py --device cpu --models child-sum --pairs 200 --seeds 1

It needs only torch, numpy and numba, and trains on a made-up task with SICK's sizes.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # So a checkout needs no install.

from cptree import devices
from cptree.data.sample import sample_task
from cptree.models.catalogue import Architecture
from cptree.models.recipes import paper_grid
from cptree.models.settings import PAPER_MODELS, Settings
from cptree.training.packs.counting import grid_packs, grid_settings
from cptree.training.packs.packer import Packer
from cptree.training.trainer import Trainer, use_one_thread

Job = tuple[str, list[Settings], int]
"""A model, the members of a pack, and their seed."""

EPOCHS = 16  # of a mean final run on SICK, in docs/results/paper.json

task_of = cache(sample_task)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="for packs and single trials; default: the first GPU")
    parser.add_argument("--models", default=",".join(PAPER_MODELS))
    parser.add_argument("--pairs", type=int, default=4500, help="in the training split")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--workers-per-gpu", type=int, default=4)
    options = parser.parse_args()
    device, task = options.device or devices.best_device(), task_of(options.pairs)
    if device == "cpu" and not options.device:
        parser.error("there is no usable GPU; --device cpu runs the same code on the CPU")

    packs: list[Job] = []
    for model in map(Architecture, options.models.split(",")):
        grid = paper_grid("sick-e", model.name, task)
        groups = grid_packs(task, model, grid_settings(model, grid.base, grid.axes))
        packs += [(model.name, group, seed) for group in groups for seed in range(options.seeds)]
    packs.sort(key=lambda job: job[1][0].bs)  # The longest first, so that workers end together.
    singles = [(name, [x], seed) for name, group, seed in packs for x in group if seed == 0]
    sharers = min(options.workers_per_gpu, options.cores)
    print(f"{devices.hardware(device)}; cores: {devices.hardware('cpu')}")
    for title, jobs, at, workers in (
        (f"packs on {device}", packs, device, sharers),
        (f"single trials on {device}", singles, device, sharers),
        ("single trials on cores", singles, "cpu", options.cores),
    ):
        rate = epochs_an_hour(jobs, at, workers, options.pairs)
        trials = rate / EPOCHS
        print(f"{title:26} {workers:3} workers {rate:11,.0f} epochs, {trials:9,.0f} trials an hour")


def epochs_an_hour(jobs: list[Job], device: str, workers: int, pairs: int) -> float:
    """One epoch of each job, with its validation. The clock starts when every worker is warm."""
    context = multiprocessing.get_context("spawn")
    warm, names = context.Barrier(workers + 1), {name for name, _, _ in jobs}
    with context.Pool(workers, _warm_up, (names, device, pairs, warm)) as pool:
        warm.wait(timeout=900)
        start = time.perf_counter()
        epochs = pool.starmap(_epoch, [(job, device, pairs) for job in jobs], chunksize=1)
        return 3600 * sum(epochs) / (time.perf_counter() - start)


def _warm_up(names: set[str], device: str, pairs: int, warm: Any) -> None:
    use_one_thread()
    task_of(pairs)
    for name in names:
        for members in (1, 2):
            _epoch((name, [Settings(d=8, r=4)] * members, 0), device, 50)
    warm.wait()


def _epoch(job: Job, device: str, pairs: int) -> int:
    name, members, seed = job
    due = [
        Trainer(task_of(pairs), Architecture(name), settings, seed, device) for settings in members
    ]
    packer = Packer()
    while due:
        outcomes = packer.advance(due)
        if error := next((x for x in outcomes.values() if isinstance(x, Exception)), None):
            raise error
        due = [trainer for trainer in due if trainer not in outcomes]
    return len(members)


if __name__ == "__main__":
    main()
