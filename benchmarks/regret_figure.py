"""Draw each strategy's regret against its real cost, for each kind of table that was replayed.

python benchmarks/regret_figure.py runs.json docs/images/regret.png

RESULTS is the file of replay_all.py. Tables whose names begin with the same word are of one kind.
"""

from __future__ import annotations

import json
import math
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure
from replay_all import COSTS, Runs, estimates

LINES = {
    "auto": ("auto", "#0072b2", "o"),
    "asha": ("Tune's ASHA", "#d55e00", "s"),
    "race": ("race", "#009e73", "^"),
    "tpe": ("tpe", "#cc79a7", "v"),
}
_COLUMNS = 3


@click.command(help=__doc__)
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
def main(results: Path, output: Path) -> None:
    kinds: dict[str, list[Runs]] = {}
    for name, runs in json.loads(results.read_text()).items():
        kinds.setdefault(name.split("-")[0], []).append(runs)
    rows = math.ceil((len(kinds) + 1) / _COLUMNS)  # The legend takes a panel.
    figure = Figure(figsize=(3.3 * _COLUMNS, 2.9 * rows), layout="constrained")
    for place, (kind, tables) in enumerate(kinds.items(), 1):
        axes = figure.add_subplot(rows, _COLUMNS, place)
        axes.axhline(0, color="black", linewidth=0.6)
        for search, (label, colour, marker) in LINES.items():
            found = np.array([list(estimates(runs, search).values()) for runs in tables])
            regret, _, cost = found.mean(axis=0).T
            error = np.linalg.norm(found[..., 1], axis=0) / len(tables)
            axes.errorbar(
                cost, regret, error, label=label, color=colour, marker=marker, markersize=4
            )
        axes.set(xscale="log", title=kind if len(tables) == 1 else f"{kind}: {len(tables)} tables")
        axes.set_xticks(COSTS, map(str, COSTS))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    legend = figure.add_subplot(rows, _COLUMNS, len(kinds) + 1)
    legend.legend(*axes.get_legend_handles_labels(), frameon=False, loc="center")
    legend.set_axis_off()
    figure.supxlabel("real cost in whole trainings")
    figure.supylabel("regret against the whole table")
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    main()
