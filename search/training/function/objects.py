"""A hash of a function that has no file of its own, which is the same in a restarted notebook."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Collection, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tracking.records import digest


def hash_object(root: Any, homes: Collection[str]) -> str:
    """Of the code and data that it reaches in the modules `homes`, all of which travel with it."""
    seen: dict[int, Any] = {}

    def parts(value: Any) -> Iterator[Any]:
        if id(value) in seen and not isinstance(value, str | int | float | tuple | None):
            return
        seen[id(value)] = value
        at_home = getattr(value, "__module__", None) in homes
        if isinstance(value, CodeType):
            yield value.co_code.hex(), value.co_names
        if (inside := _inside(value, at_home)) is not None:
            yield len(inside), [part for item in inside for part in parts(item)]
        elif isinstance(value, ModuleType | FunctionType | type):
            yield getattr(value, "__module__", None), value.__name__
        else:
            yield _hash_data(value, inner)

    def inner(item: Any) -> Any:
        """What stands for an item inside a library's object, such as a step of a pipeline."""
        is_code = isinstance(item, FunctionType | type)
        if is_code and (item.__module__ in homes or "<" in item.__qualname__):
            return digest(list(parts(item)))
        if hasattr(type(item), "is_leaf") and hasattr(item, "numpy"):
            return item.numpy(force=True)  # A tensor's pickle holds its address.
        return set(item) if isinstance(item, frozenset) else item  # joblib sorts only a set.

    return digest(list(parts(root)))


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
    loads = (i for i in dis.get_instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return [*dict.fromkeys(load.argval for load in loads), *inner]


def _hash_data(value: Any, inner: Callable[[Any], Any]) -> str:
    import cloudpickle
    from joblib.hashing import NumpyHasher

    class Hasher(NumpyHasher):
        def save(self, item: Any) -> None:
            super().save(inner(item))

    try:
        return str(Hasher().hash(value))
    except Exception:  # This hash may differ in the next process, but it misses no change.
        return digest(cloudpickle.dumps(value).hex())
