"""How a process gets at a user's function."""

from __future__ import annotations

import importlib
import importlib.util
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from search.isolation.inside.imports import Loader
from search.isolation.inside.journal import Journal
from search.isolation.inside.places import library
from search.isolation.inside.waiting import when_imported
from search.models.isolated import generators


@dataclass(frozen=True)
class Program:
    name: str
    path: list[str]  # the user's folders, for `sys.path`
    file: str = ""
    module: str = ""  # the name that the file is imported by
    pickled: bytes = field(default=b"", repr=False)  # of a function that has no file
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by module
    libraries: list[str] = field(default_factory=lambda: [*filter(library, sys.path)])

    def load(self, journal: Journal | None) -> Callable[..., Any]:
        """Run its top-level code, with the same random numbers wherever that happens."""
        sys.argv[:] = [self.file or self.name]  # A script may parse them when it is imported.
        # A script's neighbours hide libraries. A package's own `yaml.py` does not.
        beside = [str(Path(self.file).parent)] if self.file else []
        sys.path[:] = dict.fromkeys([*self.path, *sys.path, *self.libraries, *beside])
        generators.seed(0)
        for module_name, values in self.overrides.items():
            when_imported(module_name, partial(_override, values))
        if self.pickled:
            return pickle.loads(self.pickled)
        if "." in self.module:
            return getattr(importlib.import_module(self.module), self.name)
        named = self.module, self.file
        found = Loader(*named, journal) if journal else SourceFileLoader(*named)
        spec = importlib.util.spec_from_file_location(self.module, self.file, loader=found)
        assert spec
        sys.modules[self.module] = module = importlib.util.module_from_spec(spec)
        found.exec_module(module)
        return getattr(module, self.name)


def _override(values: Mapping[str, Any], module: Any) -> None:
    for name, value in values.items():
        setattr(module, name, value)
