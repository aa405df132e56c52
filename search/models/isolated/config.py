"""`trial.config` for a user's function: a dict that tells which of its keys are read."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from search.isolation.inside.waiting import when_imported

_OF_ONE_KEY = ("__getitem__", "__contains__", "get", "pop", "setdefault")
_OF_ALL = (
    *("__iter__", "__reversed__", "__len__", "__repr__", "__eq__", "__ne__", "__or__", "__ror__"),
    *("keys", "values", "items", "copy", "popitem"),
)


def watched(values: Mapping[str, Any], read: Callable[[str | None], None]) -> dict[str, Any]:
    """`read` is called with each key, and with None where all are taken at once."""

    class Config(dict[str, Any]):
        def __reduce_ex__(self, protocol: Any) -> Any:
            """Of the types that can be reduced to, torch.load accepts only this one."""
            return OrderedDict, (list(self.items()),)

        def __copy__(self) -> dict[str, Any]:
            return dict(self)

        def __deepcopy__(self, memo: Any) -> dict[str, Any]:
            return dict(self)

    def telling(name: str) -> Callable[..., Any]:
        def method(self: Config, *arguments: Any) -> Any:
            read(str(arguments[0]) if name in _OF_ONE_KEY else None)
            return getattr(dict, name)(self, *arguments)

        return method

    for name in (*_OF_ONE_KEY, *_OF_ALL):
        setattr(Config, name, telling(name))

    def dump_as_dict(yaml: Any) -> None:
        for kind in ("SafeRepresenter", "Representer"):
            if representer := getattr(getattr(yaml, "representer", None), kind, None):
                representer.add_representer(Config, representer.represent_dict)

    def take_for_dict(omegaconf: Any) -> None:
        """It refuses every subclass."""
        if type_of := getattr(omegaconf, "get_type_of", None):
            omegaconf.get_type_of = lambda item: dict if type(item) is Config else type_of(item)

    when_imported("omegaconf._utils", take_for_dict)
    when_imported("yaml", dump_as_dict)
    return Config(values)
