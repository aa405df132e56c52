"""A hash of a function that has no file of its own, which is the same in a restarted notebook."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tracking.records import digest


def hash_object(root: Any, homes: Collection[str]) -> tuple[str, set[str]]:
    """Of the code and data that it reaches in the modules `homes`; and the others that it uses."""
    modules: set[str] = set()
    seen: dict[int, Any] = {}

    def parts(value: Any) -> Iterator[Any]:
        if id(value) in seen and not isinstance(value, str | int | float | tuple | None):
            return
        seen[id(value)] = value
        at_home = getattr(value, "__module__", None) in homes
        if isinstance(value, CodeType):
            modules.update(value.co_names)  # An import inside it is among these.
            yield value.co_code.hex(), value.co_names
        if (inside := _inside(value, at_home)) is not None:
            yield len(inside), [part for item in inside for part in parts(item)]
        elif isinstance(value, ModuleType | FunctionType | type):
            modules.add(value.__name__ if isinstance(value, ModuleType) else value.__module__)
            yield value.__name__
        else:
            yield _hash_data(value)

    return digest(list(parts(root))), modules


def _inside(value: Any, at_home: bool) -> list[Any] | None:
    match value:
        case CodeType():
            return list(value.co_consts)
        case FunctionType() if at_home:
            used = [value.__globals__.get(name) for name in _names(value.__code__)]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *used, *cells]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case property() | staticmethod() | classmethod():
            return [getattr(value, "fget", None), getattr(value, "__func__", None)]
        case type() if at_home:
            own = (v for k, v in vars(value).items() if callable(v) or not k.startswith("__"))
            return [*value.__bases__, *own]
        case list() | tuple() | dict() if len(value) < 100:  # It may hold functions.
            return list(value.items() if isinstance(value, dict) else value)
    if at_home and hasattr(value, "__dict__"):
        return [type(value), vars(value)]
    return None


def _names(code: CodeType) -> list[str]:
    inner = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))
    return [*code.co_names, *inner]


def _hash_data(value: Any) -> str:
    from joblib.hashing import NumpyHasher

    class Hasher(NumpyHasher):
        def save(self, item: Any) -> None:  # A tensor's pickle holds its address.
            is_tensor = hasattr(type(item), "is_leaf") and hasattr(item, "numpy")
            super().save(item.numpy(force=True) if is_tensor else item)

    try:
        return str(Hasher().hash(value))
    except Exception:
        return type(value).__name__
