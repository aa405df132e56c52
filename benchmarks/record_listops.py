"""Train a whole grid of `invariant-cp` on listops, and save its curves as a table for replay.py.

python benchmarks/record_listops.py benchmarks/listops.npz
"""

from __future__ import annotations

import json
import math
from pathlib import Path

import click
import numpy as np

from cptree.data.prepare import prepare
from cptree.data.request import DataRequest
from cptree.errors import Diverged
from cptree.models.catalogue import find_model
from cptree.models.settings import Settings
from cptree.training.trainer import Trainer, use_one_thread

AXES = {
    "lr": (0.0002, 0.0006, 0.002, 0.006, 0.02),
    "d": (8, 16, 32),
    "r": (4, 12, 32),
    "cp_init": ("paper", "ones"),
}
FIXED = {"optimizer": "adam", "bs": 50, "s": 0, "tune_vectors": True, "max_epochs": 30}
SEEDS = 4


@click.command(help=__doc__)
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
def main(output: Path) -> None:
    use_one_thread()
    task, model = prepare(DataRequest("listops")).without_test(), find_model("invariant-cp")
    shape = (*map(len, AXES.values()), SEEDS)
    validation = np.full((*shape, FIXED["max_epochs"]), np.nan, np.float32)
    epochs = np.zeros(shape, np.int16)
    for index in np.ndindex(shape):
        config = {key: values[k] for (key, values), k in zip(AXES.items(), index[:-1], strict=True)}
        trainer = Trainer(task, model, Settings(**FIXED, **config), index[-1])
        try:
            while not trainer.finished:
                trainer.run_epoch()
        except Diverged:
            epochs[index] = 1  # the epoch without a score
        epochs[index] += len(trainer.scores)
        validation[index][: len(trainer.scores)] = trainer.scores
        print(config, index[-1], epochs[index], max(trainer.scores, default=None), flush=True)
    settings = Settings(**FIXED)
    grace = math.ceil(settings.min_updates / settings.updates_per_epoch(len(task.splits["train"])))
    np.savez_compressed(
        output, axes=json.dumps(AXES), validation=validation, epochs=epochs, grace=grace
    )


if __name__ == "__main__":
    main()
