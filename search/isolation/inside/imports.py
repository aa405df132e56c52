"""The user's modules: loaded as they were when the launch began, and noted name by name."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any, Sequence

from .journal import Journal, asker, is_users
from .places import is_installed

_READ_ONLY_TYPES = ("dataclasses", "typing", "enum")  # They take a module's dict for its types.


class _NamespacePath(list):
    def __repr__(self) -> str:
        """importlib.resources knows a namespace package by this."""
        return f"_NamespacePath({list(self)})"


class Finder:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        entries = [os.path.abspath(entry) for entry in (sys.path if path is None else path)]
        if not (own := [entry for entry in entries if not is_installed(entry)]):
            return None
        spec = PathFinder.find_spec(name, [e for entry in entries for e in self._with_copy(entry)])
        if spec is None:
            if is_users(asker()):  # as in `try: import local_settings`
                self._journal.note("missing", name, *own)
            return None
        if is_installed(spec.origin or ""):
            return spec
        if spec.submodule_search_locations is not None:
            places = (self._original(place, own) for place in spec.submodule_search_locations)
            kind = list if spec.origin else _NamespacePath
            spec.submodule_search_locations = kind(dict.fromkeys(places))
        if spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.origin = self._original(spec.origin, own)
            spec.loader = Loader(name, spec.origin, self._journal)
        return spec

    def _with_copy(self, entry: str) -> list[str]:
        return [entry] if is_installed(entry) else [self._journal.copy_of(entry), entry]

    def _original(self, path: str, entries: Sequence[str]) -> str:
        for entry in entries:
            copy = self._journal.copy_of(entry)
            if os.path.dirname(path) == copy or path.startswith(copy + os.sep):
                return entry + path[len(copy) :]
        return path


class Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, journal: Journal) -> None:
        super().__init__(name, path)
        self._journal = journal

    def get_data(self, path: str) -> bytes:
        copy = self._journal.copy_of(path)
        return super().get_data(copy if os.path.isfile(copy) else path)

    def get_code(self, name: str) -> CodeType:
        """Never from a .pyc, which misses an edit that keeps the file's size and second."""
        self._journal.note("script", self.path)  # Only runpy comes this way.
        return self._compiled()

    def exec_module(self, module: ModuleType) -> None:
        self._journal.note("module", self.path)
        variables = module.__dict__
        module.__class__ = _watched(self._journal, self.path)
        exec(self._compiled(), variables)

    def _compiled(self) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _watched(journal: Journal, path: str) -> type:
    """Other code reaches a function only through its module, which therefore sees it."""
    taken: set[str] = set()

    class module(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name == "__dict__":
                if sys._getframe(1).f_globals.get("__name__") not in _READ_ONLY_TYPES:
                    journal.note("script", path)
            elif name not in taken:
                taken.add(name)
                if not name.startswith("__"):
                    journal.note("name", path, name)
            return super().__getattribute__(name)

        def __reduce__(self) -> Any:
            return importlib.import_module, (self.__name__,)

    return module
