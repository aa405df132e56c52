"""Draw every strategy's regret against its cost on one table, and print the figures.

python benchmarks/regret_figure.py benchmarks/listops.npz docs/images/regret.png
"""

from __future__ import annotations

from pathlib import Path

import click
from matplotlib.figure import Figure
from replay import measure
from replay_tables import read

COSTS = (7, 12, 20, 40)
LINES = {
    "auto": ("auto", "#0072b2", "o"),
    "asha": ("Tune's ASHA", "#d55e00", "s"),
    "race": ("race", "#009e73", "^"),
    "tpe": ("tpe", "#cc79a7", "v"),
    "two-epochs": ("two epochs, then the best three", "#e69f00", "D"),
    "random": ("random", "#777777", "x"),
}


@click.command(help=__doc__)
@click.argument("table", type=click.Path(exists=True, path_type=Path))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--repeats", type=click.IntRange(2), default=24)
def main(table: Path, output: Path, repeats: int) -> None:
    figure, tables = Figure(figsize=(7, 4.2), layout="constrained"), read(table)
    axes = figure.subplots()
    axes.axhline(0, color="black", linewidth=0.6)
    for search, (label, colour, marker) in LINES.items():
        results = [measure(tables, search, trials, repeats) for trials in COSTS]
        cost, regret, error = ([r[key] for r in results] for key in ("trials", "regret", "error"))
        axes.errorbar(cost, regret, error, label=label, color=colour, marker=marker, capsize=2)
        cells = (f"{r['regret']:.2f} ± {r['error']:.2f} ({r['trials']:.1f})" for r in results)
        click.echo(f"| {label} | {' | '.join(cells)} |")
    axes.set(xscale="log", xlabel="cost in whole trainings", ylabel="regret against the whole grid")
    axes.set_xticks(COSTS, map(str, COSTS))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(output, dpi=130)


if __name__ == "__main__":
    main()
