"""Save each whole grid of a study, with all its curves, as a table for replay.py.

python benchmarks/record_study.py studies/trec benchmarks
"""

from __future__ import annotations

import json
from pathlib import Path

import click
import numpy as np
from replay_tables import read


@click.command(help=__doc__)
@click.argument("study", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(study: Path, folder: Path) -> None:
    for table in read(study):
        shape = (*(len(values) for values in table.axes.values()), table.epochs.shape[1])
        np.savez_compressed(
            path := folder / f"{table.name.replace(' ', '-')}.npz",
            axes=json.dumps(table.axes),
            validation=table.validation.reshape(*shape, -1).astype(np.float32),
            epochs=table.epochs.reshape(shape).astype(np.int16),
        )
        print(f"{path}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
