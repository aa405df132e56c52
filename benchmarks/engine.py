"""What `cptree bench` leaves out: the cost of tuning the vectors, and growth with the corpus.

python benchmarks/engine.py tuning --data-dir DATA --vectors hf:MODEL
python benchmarks/engine.py growth
"""

from __future__ import annotations

import multiprocessing
import random
import statistics
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import psutil

from cptree.data.prepare import prepare
from cptree.data.request import DataRequest
from cptree.data.task import Split, Task
from cptree.models.catalogue import Architecture
from cptree.models.settings import PAPER_MODELS, Settings
from cptree.testing import random_tree
from cptree.training.trainer import Trainer, use_one_thread

WORDS = 5000


@click.group()
def main() -> None:
    use_one_thread()


@main.command()
@click.option("--data-dir", type=Path)
@click.option("--vectors")
@click.option("--hidden", "s", default=100)
def tuning(data_dir: Path | None, vectors: str | None, s: int) -> None:
    """An SST-5 epoch with tuned vectors and with frozen ones, in turns, at d=200, r=50, bs=25."""
    task = prepare(DataRequest("sst5", data_dir, vectors=vectors))
    frozen = Settings(d=200, s=s, dropout=0.5)
    for name in PAPER_MODELS:
        both = [
            Trainer(task, Architecture(name), x, 0)
            for x in (frozen, replace(frozen, tune_vectors=True))
        ]
        epochs = [[trainer.run_epoch().seconds for trainer in both] for _ in range(3)]
        still, tuned = map(statistics.median, zip(*epochs, strict=True))
        print(f"{name:14} frozen {still:.2f} s  tuned {tuned:.2f} s  ratio {tuned / still:.2f}")


@main.command()
def growth() -> None:
    """Index and train on 5,000 and on 50,000 random trees of 20 words, each in a new process."""
    results = []
    for sentences in (5_000, 50_000):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results.append(pool.apply(_cost, (sentences,)))
        print(sentences, {name: round(value, 2) for name, value in results[-1].items()})
    print("ratio", {name: round(results[1][name] / results[0][name], 1) for name in results[0]})


def _cost(sentences: int) -> dict[str, float]:
    use_one_thread()
    _trainer(_task(_trees(100))).run_epoch()  # Loads the kernels.
    trees = _trees(sentences)
    start = time.perf_counter()
    task = _task(trees)
    indexed = time.perf_counter() - start
    before = psutil.Process().memory_info().rss
    trainer = _trainer(task)
    seconds = statistics.median(trainer.run_epoch().seconds for _ in range(3))
    forests = task.splits["train"].forests.values()
    held = sum(array.nbytes for forest in forests for array in vars(forest).values())
    grown = psutil.Process().memory_info().rss - before
    return {"indexing s": indexed, "epoch s": seconds, "task and training MB": (held + grown) / 1e6}


def _trees(count: int) -> list:
    generator = random.Random(0)
    return [
        replace(
            random_tree(generator, 20),
            words=tuple(str(generator.randrange(WORDS)) for _ in range(20)),
        )
        for _ in range(count)
    ]


def _task(trees: list) -> Task:
    vocabulary = {str(k): k for k in range(WORDS)}
    splits = {
        name: Split.build(own, [k % 2 for k in range(len(own))], vocabulary)
        for name, own in (("train", trees), ("validation", trees[: len(trees) // 10]))
    }
    vectors = np.random.default_rng(0).normal(0, 0.38, (WORDS, 300)).astype(np.float32)
    return Task("random", "", False, ("a", "b"), None, tuple(vocabulary), vectors, splits, {})


def _trainer(task: Task) -> Trainer:
    return Trainer(task, Architecture("invariant-cp"), Settings(d=200), 0)


if __name__ == "__main__":
    main()
