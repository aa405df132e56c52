"""A hash of a function that has no file of its own, which is the same in a restarted notebook."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Collection, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tracking.study.records import digest

_DERIVED = ("_abc_", "__pydantic_", "__signature__")  # what a metaclass adds to a class


def hash_object(root: Any, homes: Collection[str]) -> str:
    """Of the code and data that it reaches in the modules `homes`, all of which travel with it."""
    seen: dict[int, tuple[int, Any]] = {}  # each with its place, and kept so that no id recurs

    def parts(value: Any) -> Iterator[Any]:
        if id(value) in seen:
            yield "again", seen[id(value)][0]
            return
        if not isinstance(value, str | int | float | tuple | None):
            seen[id(value)] = len(seen), value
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
            own = value.__code__, value.__defaults__, value.__kwdefaults__, *vars(value).items()
            return [*own, *used, *cells]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case property() | staticmethod() | classmethod():
            return [getattr(value, name, None) for name in ("fget", "fset", "__func__")]
        case type() if at_home:
            named = ((k, v) for k, v in vars(value).items() if not k.startswith(_DERIVED))
            kept = (v for k, v in named if callable(v) or not k.startswith("__"))
            fields = getattr(value, "__pydantic_fields__", None)
            return [*value.__bases__, *kept, *([repr(fields)] if fields else [])]
        case list() | tuple() | dict() if len(value) < 100 or at_home:  # It may hold functions.
            more = [getattr(value, "default_factory", None), getattr(value, "__dict__", None)]
            items = value.items() if isinstance(value, dict) else value
            return [*items, *filter(None, more), *([type(value)] if at_home else [])]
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
