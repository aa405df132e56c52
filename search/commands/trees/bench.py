"""`cptree bench`."""

from __future__ import annotations

import json
import statistics
from typing import Any

import click

from cptree.data.request import data_requests
from cptree.devices import best_device, hardware
from cptree.errors import InputError
from search.commands.trees.data_flags import data_flags
from tracking.terminal import text_grid

_COLUMNS = {
    "GFLOP": ("gflop", "{:.0f}"),
    "floor s": ("floor_seconds", "{:.2f}"),
    "fast s": ("fast_seconds", "{:.2f}"),
    "× floor": ("floor_ratio", "{:.2f}"),
    "dgl s": ("dgl_seconds", "{:.1f}"),
    "speed-up": ("speed_up", "{:.1f}"),
    "GPU calls": ("operator_calls", "{:.0f}"),
}


@click.command("bench")
@data_flags
@click.option("--models", metavar="NAMES", help="With commas. Default: the paper's five.")
@click.option(
    "--set", "changes", multiple=True, metavar="KEY=V", help="Default: d=200, r=50, bs=25, s=100."
)
@click.option(
    "--epochs", type=click.IntRange(1), default=3, show_default=True, help="Epochs to time."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(
    models: str | None, changes: tuple[str, ...], epochs: int, as_json: bool, **data: Any
) -> None:
    """Time an epoch of each model on both engines, on one thread or a GPU. Default: sick-e."""
    request, *others = data_requests(**{**data, "dataset": data["dataset"] or "sick-e"})
    if others:
        raise InputError("bench takes one task")
    results = _measure(request, models, changes, epochs)
    click.echo(json.dumps(results, indent=2) if as_json else _describe(results))


def _measure(
    request: Any, names: str | None, changes: tuple[str, ...], epochs: int
) -> dict[str, Any]:
    from cptree.data.prepare import prepare
    from cptree.models.catalogue import find_model
    from cptree.models.recipes import paper_grid
    from cptree.models.settings import PAPER_MODELS, parse_value
    from cptree.training import benchmark
    from cptree.training.packs import counting
    from cptree.training.trainer import use_one_thread

    models = [find_model(name.strip()) for name in (names.split(",") if names else PAPER_MODELS)]
    pairs = [change.partition("=") for change in changes]
    config = {"d": 200, "r": 50, "bs": 25, "s": 100} | {k: parse_value(k, v) for k, _, v in pairs}
    task, device = prepare(request), best_device()
    use_one_thread()
    rate, timings, counts = benchmark.product_rate(device), [], []
    for model in models:
        click.echo(f"Timing {model.name}", err=True)
        grid = paper_grid(task.name, model.name, task)
        settings = model.settings({**grid.base, **config})
        timings.append(benchmark.time_model(task, model, settings, device, epochs))
        rate = max(rate, benchmark.product_rate(device))
        if timings[-1]["operator_calls"] and not model.is_encoder:
            configs = counting.grid_settings(model, grid.base, grid.axes)
            counts.append(counting.count(task, model, configs))
    rows = [_row(timing, rate) for timing in timings]
    ratios = [row["floor_ratio"] for row in rows if row["floor_ratio"]]
    return {
        "dataset": task.name,
        "config": config,
        "hardware": hardware(device) + (", one thread" if device == "cpu" else ""),
        "gflop_per_second": rate / 1e9,
        "models": rows,
        "floor_ratio": statistics.geometric_mean(ratios) if ratios else None,
        **counting.summary(counts),
    }


def _row(timing: dict[str, Any], rate: float) -> dict[str, Any]:
    operations, fast, dgl = timing.pop("operations"), timing["fast_seconds"], timing["dgl_seconds"]
    return timing | {
        "gflop": operations and operations / 1e9,
        "floor_seconds": operations and operations / rate,
        "floor_ratio": operations and fast * rate / operations,
        "speed_up": dgl and dgl / fast,
    }


def _describe(results: dict[str, Any]) -> str:
    config = ", ".join(f"{key}={value}" for key, value in results["config"].items())
    rows = [
        [row["model"], *("-" if row[k] is None else f.format(row[k]) for k, f in _COLUMNS.values())]
        for row in results["models"]
    ]
    lines = [
        f"One training epoch of {results['dataset']} at {config}",
        f"{results['hardware']}: a large float32 product runs at "
        f"{results['gflop_per_second']:.0f} GFLOP/s",
        "",
        text_grid(["model", *_COLUMNS], "l" + "r" * len(_COLUMNS), rows),
    ]
    if ratio := results["floor_ratio"]:
        lines += ["", f"Geometric mean: {ratio:.2f} times the floor"]
    if calls := results["packed_calls_per_trial_step"]:
        lines.append(
            f"In packs, over the task's grid: {calls:.1f} GPU calls for each trial's step, "
            f"and {results['padding_share']:.0%} of the arithmetic is padding"
        )
    return "\n".join(lines)
