"""The grids, as data: Table 2 of the paper, what others borrow from it, and the tuned recipe."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cptree.data.task import Task
from cptree.models.settings import Value

Axes = Mapping[str, Any]
"""Each setting's values, or whatever else a search accepts in their place."""


@dataclass(frozen=True)
class Grid:
    """One model's search on one task, before the user's changes."""

    axes: Axes
    base: Mapping[str, Value] = field(default_factory=dict)
    seeds: int = 3
    final_seeds: int = 5

    def changed(self, axes: Axes | None = None, **base: Value) -> Grid:
        """With these axes replaced, and these settings fixed."""
        kept = {key: axis for key, axis in self.axes.items() if key not in base}
        return replace(self, axes={**kept, **(axes or {})}, base={**self.base, **base})

    def without(self, keys: Collection[str]) -> Grid:
        axes = {key: axis for key, axis in self.axes.items() if key not in keys}
        return replace(self, axes=axes, base={k: v for k, v in self.base.items() if k not in keys})


SST = Grid(
    {"bs": (5, 10, 25), "d": (100, 200, 300), "r": (50, 100, 150), "s": (0, 500, 1000)},
    {"dropout": 0.5, "tune_vectors": True},
)
SICK = Grid({"bs": (10, 25, 40), "d": (150, 200, 300), "r": (30, 50, 100), "s": (50, 100, 200)})
TREC = Grid(
    {"bs": (10, 25, 40), "d": (150, 200, 300), "r": (30, 50, 100), "s": (0, 50, 100)},
    {"dropout": 0.5},
)
LISTOPS = Grid(
    {"bs": (25,), "d": (32, 48), "r": (32,), "s": (0,)},
    {"cp_init": "ones", "tune_vectors": True, "max_epochs": 15},
    seeds=2,
    final_seeds=3,
)
TASKS = {"sst5": SST, "sst2": SST, "sick-e": SICK, "sick-r": SICK, "trec": TREC, "listops": LISTOPS}

ENCODER = "any encoder"
"""In place of a model's name, so that a user's encoder is tuned like the baselines."""

# On SICK and TREC, these models try Adam's rates in place of the batch sizes.
ADAM_RATES = {
    **dict.fromkeys(("treenet", "treenet-no-sigmoid"), (0.001, 0.005, 0.008)),
    ENCODER: (0.001, 0.003, 0.008),
}
RANKS = {"tensor-train": (10, 30), "binary-tucker": (10, 20, 50)}


def paper_grid(dataset: str, model: str, task: Task | None) -> Grid:
    """A user's own task gets the grid of the paper's task that is most like it."""
    grid = TASKS.get(dataset) or _most_like(task)
    if model in ADAM_RATES and grid in (SICK, TREC):
        return grid.changed({"lr": ADAM_RATES[model]}, optimizer="adam", bs=25)
    if model in RANKS:
        return grid.changed({"r": RANKS[model][:1] if grid is LISTOPS else RANKS[model]})
    return grid


def _most_like(task: Task | None) -> Grid:
    if task and task.pair:
        return SICK
    return SST if task and task.source.get("node_labels") else TREC


# Found on validation sets. Stored studies and published commands rely on these values.
_TUNED_TRAINING: Mapping[str, Value] = {"averaging": 0.998, "cp_init": "ones"}
_TUNED_PAIRS = Grid({"bs": (25,), "s": (200,)}, _TUNED_TRAINING).changed(
    optimizer="adam", lr=0.002, dropout=0.2, vector_dropout=0.15, head_activation="relu"
)
_TUNED_CLASSES = _TUNED_PAIRS.changed(
    {"d": (300,), "r": (100,)}, weight_decay=3e-4, pairs="ordered"
)
_TUNED_SCORES = _TUNED_PAIRS.changed({"d": (200,), "r": (50,)}, weight_decay=1e-4)
_TUNED_SENTENCES = Grid(
    {"bs": (25,), "d": (200,), "r": (100,), "s": (0,)}, _TUNED_TRAINING
).changed(leaf="lstm", optimizer="adam", lr=0.003, dropout=0.5, vector_dropout=0.3)


def tuned_grid(dataset: str, model: str, task: Task | None) -> Grid:
    """One config for each kind of task. `listops` is no language, and keeps its small grid."""
    if dataset == "listops":
        return paper_grid(dataset, model, task).changed(None, **_TUNED_TRAINING)
    grid = _tuned_pairs(dataset, task) if _has_pairs(dataset, task) else _TUNED_SENTENCES
    return grid.changed({"r": RANKS[model]}) if model in RANKS else grid


def _tuned_pairs(dataset: str, task: Task | None) -> Grid:
    grid = _TUNED_CLASSES if _has_classes(dataset, task) else _TUNED_SCORES
    if task.labelled("contradiction") if task else dataset == "sick-e":
        return grid.changed(swap_label="contradiction")
    return grid


def idle_keys(dataset: str, task: Task | None) -> tuple[str, ...]:
    """The settings that change nothing on this task, and so must not multiply its configs."""
    if not task and dataset not in TASKS:  # A user's own, not yet read.
        return ()
    if not _has_pairs(dataset, task):  # Not `pairs`, which names stored trials of any task.
        return "head_activation", "swap_label"
    return () if _has_classes(dataset, task) else ("swap_label",)


def _has_pairs(dataset: str, task: Task | None) -> bool:
    return task.pair if task else TASKS.get(dataset) is SICK


def _has_classes(dataset: str, task: Task | None) -> bool:
    return bool(task.labels) if task else dataset != "sick-r"


RECIPES: Mapping[str, Callable[[str, str, Task | None], Grid]] = {
    "paper": paper_grid,
    "tuned": tuned_grid,
}
