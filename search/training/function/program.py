"""How a process gets at a user's function."""

from __future__ import annotations

import importlib
import importlib.util
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from search.training.function import generators


@dataclass(frozen=True)
class Program:
    name: str
    path: list[str]  # the user's folders, for `sys.path`
    file: str = ""
    module: str = ""  # the name that the file is imported by
    pickled: bytes = field(default=b"", repr=False)  # of a function that has no file

    def load(self, loader: Callable[[str, str], Any] = SourceFileLoader) -> Callable[..., Any]:
        """Run its top-level code, with the same random numbers wherever that happens."""
        sys.argv[:] = [self.file or self.name]  # A script may parse them when it is imported.
        # A script's neighbours hide libraries. A package's own `yaml.py` does not.
        sys.path[:] = [*self.path, *sys.path, *([str(Path(self.file).parent)] if self.file else [])]
        generators.seed(0)
        if self.pickled:
            return pickle.loads(self.pickled)
        if "." in self.module:
            return getattr(importlib.import_module(self.module), self.name)
        found = loader(self.module, self.file)
        spec = importlib.util.spec_from_file_location(self.module, self.file, loader=found)
        assert spec
        sys.modules[self.module] = module = importlib.util.module_from_spec(spec)
        found.exec_module(module)
        return getattr(module, self.name)
