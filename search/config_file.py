"""`study.toml`: the flags of `launch` as a file, with a grid for each model."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cptree.data.request import BUILT_IN_TASKS, without_password
from cptree.errors import InputError
from search.options import Options
from search.space import Axes, Range

FORMAT = 1


def read(path: Path) -> dict[str, Any]:
    """The file's values by parameter name. Its relative paths start at its own folder."""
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
    return _anchored(values, path.resolve().parent)


def write(options: Options) -> str:
    """The file that gives the same table. It leaves out where the search runs and is stored."""
    values = {
        "format": FORMAT,
        **options.data,
        "parser": (parser := options.data.get("parser")) and without_password(parser),
        "models": list(options.models) or None,
        "recipe": options.recipe,
        "seeds": options.seeds,
        "final_seeds": options.final_seeds,
        "max_epochs": options.max_epochs,
        "engine": options.engine,
        "search": options.search,
        "samples": options.samples,
        "budget": options.budget and f"{options.budget:.10g}s",
    }
    given = {key: value for key, value in values.items() if value not in (None, ())}
    lines = [f"{k.replace('_', '-')} = {_toml(v)}" for k, v in _anchored(given, Path.cwd()).items()]
    lines += _table("set", options.axes)
    for model, axes in options.grids.items():
        lines += _table(f"grid.{_toml(model)}", axes)
    return "\n".join(lines) + "\n"


def _anchored(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """With every path made absolute."""

    def path(text: str) -> str:
        return str(folder / Path(text).expanduser())

    def dataset(text: str) -> str:
        if text in ("all", *BUILT_IN_TASKS):
            return text
        if "," in text and not Path(path(text)).exists():
            return ",".join(dataset(part.strip()) for part in text.split(","))
        return path(text) if Path(path(text)).exists() else text

    def model(text: str) -> str:
        if "," in text:
            return ",".join(model(part.strip()) for part in text.split(","))
        file, _, name = text.rpartition(":")
        return f"{path(file)}:{name}" if file.endswith(".py") else text

    def vectors(text: str) -> str:
        return text if text in ("glove", "learned") or text.startswith("hf:") else path(text)

    rules = {"data_dir": path, "out": path, "dataset": dataset, "models": model, "vectors": vectors}
    return {key: _apply(rules[key], v) if key in rules else v for key, v in values.items()}


def _apply(rule: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, list):
        return [_apply(rule, item) for item in value]
    return rule(str(value)) if isinstance(value, str | Path) else value


def _table(name: str, axes: Axes) -> list[str]:
    return ["", f"[{name}]", *(f"{key} = {_toml(a)}" for key, a in axes.items())] if axes else []


def _toml(value: Any) -> str:
    # JSON's strings, numbers, booleans and arrays are TOML's too.
    return json.dumps(str(value) if isinstance(value, Range | Path) else value, ensure_ascii=False)
