"""From options to the cells of the table: which model tries which configs on which task."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cptree.data.messages import quoted
from cptree.data.request import DataRequest
from cptree.errors import InputError
from cptree.settings import PROTOCOL
from cptree.task import Task
from search.commands.data_options import data_requests
from search.grids import RECIPES, Grid, idle_keys
from search.options import Options
from search.space import Point, Space
from search.strategies import STRATEGIES, Strategy
from tracking.records import config_id

if TYPE_CHECKING:
    from cptree.catalogue import Model

FIRST_FINAL_SEED = 1000
"""Beyond every search seed, so that a final run stays fresh when the search gets more seeds."""


@dataclass(frozen=True, eq=False)
class Design:
    """One model on one task."""

    dataset: str
    model: Model
    space: Space
    strategy: Strategy
    seeds: tuple[int, ...]
    final_seeds: tuple[int, ...]
    own_data: bool = False

    def __str__(self) -> str:
        return f"{self.model.name} on {self.dataset}"

    @property
    def configs(self) -> int:
        return self.strategy.configs(self.space)

    def config_id(self, task: Task, point: Point) -> str:
        model = self.model
        return config_id(
            PROTOCOL, task.data_hash, model.name, model.fingerprint, dict(point.identity)
        )


def check_options(options: Options) -> tuple[list[DataRequest], list[Model]]:
    """Find every mistake that can be found before the data is read."""
    requests = list(options.tasks) or data_requests(**options.data)
    if (options.seeds or 0) > FIRST_FINAL_SEED:
        raise InputError(f"--seeds can be at most {FIRST_FINAL_SEED}")
    models = _find_models(options)
    for design in designs(options, requests[0], None, models):
        for engine in {point.settings.engine for point in design.space.grid} - {"fast"}:
            from cptree.engines import require_engine

            require_engine(engine)
    return requests, models


def designs(
    options: Options, request: DataRequest, task: Task | None, models: Sequence[Model]
) -> list[Design]:
    """`task` is None before the data is prepared."""
    return [_design(options, request, task, model) for model in models]


def unread_keys(options: Options, planned: Sequence[Design]) -> list[str]:
    """What the user set, for all models or for one, to no effect."""
    unread = [key for key in options.axes if not any(key in d.space.axes for d in planned)]
    for name, axes in options.grids.items():
        if own := [design for design in planned if design.model.name == name]:
            unread += [f"{name}'s {k}" for k in axes if not any(k in d.space.axes for d in own)]
    return unread


def ignored(key: str) -> str:
    hint = " It needs pairs with classes, and pairs=ordered." if key.endswith("swap_label") else ""
    return f"{key} changes nothing here, so it is ignored.{hint}"


def _find_models(options: Options) -> list[Model]:
    from cptree.catalogue import PAPER_MODELS, find_model

    names = dict.fromkeys(options.models or PAPER_MODELS)
    models = [options.cells.get(name) or find_model(name) for name in names]
    for name, count in Counter(model.name for model in models).items():
        if count > 1:
            raise InputError(f"two models are both called {name!r}: rename one")
    # A file may hold grids for built-in models that --models leaves out, but not for misspelt ones.
    for name in options.grids.keys() - {model.name for model in models}:
        try:
            find_model(name)
        except InputError as error:
            raise InputError(f"the grid for {name!r} names no model: {error}") from None
    return models


def _design(options: Options, request: DataRequest, task: Task | None, model: Model) -> Design:
    grid = _grid(options, request, task, model)
    space = Space(grid.axes, grid.base, tuple(model.options))
    read = {key for point in space.grid for key in point.config}
    grid = grid.without(grid.axes.keys() - read)
    space = replace(space, axes=grid.axes, base=grid.base)
    if task:
        _check_swap_labels(space, task)
    if space.ranges and options.search != "tpe":
        key = space.ranges[0]
        raise InputError(f"the range {key}={space.axes[key]} needs --search tpe; or list values")
    finals = grid.final_seeds if options.final_seeds is None else options.final_seeds
    return Design(
        request.name,
        model,
        space,
        STRATEGIES[options.search](options.samples),
        tuple(range(options.seeds or grid.seeds)),
        tuple(range(FIRST_FINAL_SEED, FIRST_FINAL_SEED + finals)),
        own_data=not request.built_in,
    )


def _grid(options: Options, request: DataRequest, task: Task | None, model: Model) -> Grid:
    grid = RECIPES[options.recipe](request.dataset, model.name, task)
    if request.vectors == "learned":
        grid = grid.changed(tune_vectors=True)
    grid = grid.changed({**options.axes, **options.grids.get(model.name, {})})
    if options.max_epochs:
        grid = grid.changed(max_epochs=options.max_epochs)
    if options.engine:
        grid = grid.changed(engine=options.engine)
    return grid.without(idle_keys(request.dataset, task))


def _check_swap_labels(space: Space, task: Task) -> None:
    for label in sorted({str(point.config.get("swap_label", "")) for point in space.grid}):
        if label and not task.labelled(label):
            raise InputError(
                f"swap_label={quoted(label)} is no label of {task.name}, "
                f"which has {', '.join(map(quoted, task.labels[:10]))}"
            )
