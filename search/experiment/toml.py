"""`study.toml`: a specification as a file."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from cptree.data.request import is_reserved, names_a_file, split_datasets, without_password
from cptree.errors import InputError
from search.spec.options import OPTIONS, Spec
from search.spec.space import Range

FORMAT = 1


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
    values = {
        "format": FORMAT,
        **spec.data,
        **{
            k: getattr(spec, k) for k, option in OPTIONS.items() if not option.metadata.get("local")
        },
        "parser": without_password(spec.data["parser"]) if "parser" in spec.data else None,
        "models": [_origin(model) for model in spec.models],
        "budget": spec.budget and f"{spec.budget:.10g}s",
        "row": {
            name: {"model": _origin(row.model), "max-parameters": row.max_parameters, **row.axes}
            for name, row in spec.named_rows.items()
        },
    }
    values = _anchored(values, Path.cwd(), mere_names)
    tables = {"set": spec.axes} | {f"grid.{_toml(name)}": g for name, g in spec.grids.items()}
    tables |= {f"row.{_toml(name)}": row for name, row in values.pop("row").items()}
    lines = _lines({k.replace("_", "-"): v for k, v in values.items() if v is not False})
    for name, table in tables.items():
        lines += ["", f"[{name}]", *_lines(table)] if table else []
    return "\n".join(lines) + "\n"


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
        return not is_reserved(name) and name not in kept and Path(path(name)).exists()

    def dataset(text: str) -> str:
        return ",".join(
            path(name) if is_file(name) else name for name in split_datasets(text, folder)
        )

    def model(text: str) -> str:
        if "," in text:
            return ",".join(model(part.strip()) for part in text.split(","))
        file, _, name = text.rpartition(":")
        return f"{path(file)}:{name}" if file.endswith(".py") else text

    def vectors(text: str) -> str:
        return path(text) if names_a_file(text) else text

    rules = {"data_dir": path, "out": path, "dataset": dataset, "models": model, "vectors": vectors}
    anchored = {key: _apply(rules[key], v) if key in rules else v for key, v in values.items()}
    for row in rows.values() if isinstance(rows := anchored.get("row"), dict) else ():
        if isinstance(row, dict) and "model" in row:
            row["model"] = _apply(model, row["model"])
    return anchored


def _apply(rule: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, list):
        return [_apply(rule, item) for item in value]
    return rule(value) if isinstance(value, str) else value


def _lines(table: Mapping[str, Any]) -> list[str]:
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(value)}"
        for key, value in table.items()
        if value not in (None, (), [])
    ]


def _toml(value: Any) -> str:
    # JSON's strings, numbers, booleans and arrays are TOML's too.
    return json.dumps(str(value) if isinstance(value, Range) else value, ensure_ascii=False)
