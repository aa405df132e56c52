"""`study.toml`: a specification as a file."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from cptree.errors import InputError
from search.models.trees import plugin
from search.spec.axes import Axes, Axis, write_axis
from search.spec.options import OPTIONS, NamedRow, Option, Spec
from search.spec.values import split

FORMAT = 1
_OPTIONS = OPTIONS | plugin.OPTIONS


def read(path: Path) -> dict[str, Any]:
    """The file's values by keyword. Its relative paths start at its own folder."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    version = document.pop("format", FORMAT)
    if not isinstance(version, int) or version > FORMAT:
        raise InputError(
            f"{path} has format {version!r} and this release reads up to {FORMAT}: "
            "upgrade cptree-search"
        )
    values = {key.replace("-", "_"): value for key, value in document.items()}
    folder = path.resolve().parent
    return values if folder == Path.cwd() else _anchored(values, folder)


def write(spec: Spec, mere_names: Collection[str] = ()) -> str:
    """The file that gives the same table. It leaves out where the search runs and is stored.

    `mere_names` are tasks that stand for no file, even if one is called so.
    """
    shared = {key: getattr(spec, key) for key, option in OPTIONS.items() if not option.local}
    values = {
        **_saved({**shared, **spec.built_in}),
        "models": [_origin(model) for model in spec.models],
        "set": _axes(spec, spec.axes),
        "grid": {name: _axes(spec, axes) for name, axes in spec.grids.items()},
        "row": {name: _row(spec, row) for name, row in spec.named_rows.items()},
    }
    anchored = _anchored(values, Path.cwd(), mere_names)
    keyed = {key.replace("_", "-"): value for key, value in anchored.items() if _is_set(value)}
    return tomli_w.dumps({"format": FORMAT, **keyed})


def _is_set(value: Any) -> bool:
    return value is not False and value not in (None, (), [], {})


def _saved(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _OPTIONS[key].saved(value) for key, value in options.items() if _is_set(value)}


def _axes(spec: Spec, axes: Axes) -> dict[str, str]:
    def text(key: str, axis: Axis) -> str:
        usual = {"true": "True", "false": "False"}  # as a command gets them
        parts = split(write_axis(axis))
        return ",".join(spec.spellings.get((key, part), usual.get(part, part)) for part in parts)

    return {key: text(key, axis) for key, axis in axes.items()}


def _row(spec: Spec, row: NamedRow) -> dict[str, Any]:
    options = {key.replace("_", "-"): value for key, value in _saved(row.options).items()}
    return (
        ({"model": _origin(row.model)} if row.model else {})
        | options
        | _axes(spec.for_row(row), row.axes)
    )


def _origin(model: Any) -> str:
    """A function that was passed from Python is named by its file, if it has one."""
    if isinstance(model, str):
        return model
    file = getattr(model, "__globals__", {}).get("__file__")
    name = getattr(getattr(model, "func", model), "__name__", type(model).__name__)
    return f"{file}:{name}" if file else name


def _anchored(values: Mapping[str, Any], folder: Path, kept: Collection[str] = ()) -> Any:
    """With every path made absolute."""

    def path(text: str) -> str:
        return str(folder / Path(text).expanduser())

    def is_file(name: str) -> bool:
        return not plugin.is_reserved(name) and name not in kept and Path(path(name)).exists()

    def dataset(text: str) -> str:
        return ",".join(
            path(name) if is_file(name) else name for name in plugin.split_datasets(text, folder)
        )

    def model(text: str) -> str:
        if "," in text:
            return ",".join(model(part.strip()) for part in text.split(","))
        file, _, name = text.rpartition(":")
        return f"{path(file)}:{name}" if file.endswith(".py") else text

    def if_path(option: Option) -> Callable[[str], str]:
        return lambda text: path(text) if option.is_path(text) else text

    rules = {key: if_path(option) for key, option in _OPTIONS.items()}
    rules |= {"dataset": dataset, "models": model}
    anchored = {key: _apply(rules[key], v) if key in rules else v for key, v in values.items()}
    rows = anchored.get("row")
    tables = (
        [row for row in rows.values() if isinstance(row, dict)] if isinstance(rows, dict) else []
    )
    for row in tables:
        own = {"model": model, "working-folder": path, "working_folder": path}
        row |= {key: _apply(rule, row[key]) for key, rule in own.items() if key in row}
    if any("command" in table for table in (anchored, *tables)):
        anchored.setdefault("working_folder", str(folder))
    return anchored


def _apply(rule: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, list):
        return [_apply(rule, item) for item in value]
    return rule(value) if isinstance(value, str) else value
