"""Constants that a notebook has set in the user's modules, as by `config.LR = 0.1`.

A trial imports those modules afresh, and would otherwise get the values in their files.
"""

from __future__ import annotations

import ast
import contextlib
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

Overrides = Mapping[str, Mapping[str, Any]]
"""By module, and then by name."""


def overrides(sources: Mapping[str, bytes]) -> Overrides:
    found, began = {}, psutil.Process().create_time()
    for name, module in sorted(sys.modules.copy().items()):
        variables = getattr(module, "__dict__", {})
        if name != "__main__" and (file := str(variables.get("__file__"))) in sources:
            with contextlib.suppress(OSError, SyntaxError):
                # A file that was edited since differs from its module for that reason.
                if Path(file).stat().st_mtime < began or _is_as_compiled(variables):
                    found[name] = dict(_changed(sources[file], variables))
    return {name: values for name, values in found.items() if values}


def _is_as_compiled(variables: Mapping[str, Any]) -> bool:
    times = (Path(variables.get(key) or "").stat().st_mtime for key in ("__file__", "__cached__"))
    return next(times) <= next(times)


def _changed(text: bytes, variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    tree = ast.parse(text)
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    stores = Counter(node.id for node in names if isinstance(node.ctx, ast.Store))
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                # Only plain values: a cache that has filled up is no setting.
                with contextlib.suppress(ValueError, TypeError, SyntaxError, KeyError):
                    then, now = (
                        ast.literal_eval(value or ""),
                        ast.literal_eval(repr(variables[name])),
                    )
                    if stores[name] == 1 and then != now and then not in ([], {}):
                        yield name, now
