"""A snapshot of a user's code. It runs on any node, and an edit meanwhile changes nothing."""

from __future__ import annotations

import ast
import linecache
import sys
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from pathlib import Path
from typing import Any

from cptree.errors import InputError

_OURS = ("cptree", "tracking", "search")


def read_source(path: Path) -> str:
    try:
        with tokenize.open(path) as stream:
            ast.parse(source := stream.read(), path.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    return source


def package_root(file: Path) -> Path:
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


def imported(statements: Iterable[ast.AST], package: str = "") -> Iterator[str]:
    """Every name that may be a module."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [above, node.module]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


@dataclass(eq=False)
class Sources(SourceLoader):
    """The user's modules that some code imports. Once installed, imports come from here."""

    folders: Sequence[Path]  # in which to look for them
    files: dict[str, str] = field(default_factory=dict)  # module -> path
    texts: dict[str, str] = field(default_factory=dict)  # path -> source
    _modules: dict[str, Any] = field(default_factory=dict, init=False)

    @classmethod
    def around(cls, file: Path | None) -> Sources:
        """Beside a file, beside the package that holds it, and in the working folder."""
        own = [file.parent, package_root(file)] if file else []
        return cls([f for f in dict.fromkeys([*own, Path.cwd()]) if "-packages" not in str(f)])

    def add(self, module: str, path: Path, source: str) -> None:
        self.files[module], self.texts[str(path)] = str(path), source

    def gather(self, names: Iterable[str]) -> None:
        """Add those that lie in the folders, and what they import in turn."""
        waiting = [name.split(".") for name in names]
        for parts in waiting:
            if parts[0] in (*_OURS, "", *sys.stdlib_module_names):
                continue
            for depth in range(1, len(parts) + 1):
                module, place = ".".join(parts[:depth]), "/".join(parts[:depth])
                endings = ("/__init__.py", ".py")
                paths = (folder / f"{place}{end}" for folder in self.folders for end in endings)
                if module not in self.files and (path := next(filter(Path.is_file, paths), None)):
                    self.add(module, path, source := read_source(path))
                    package = module if path.stem == "__init__" else module.rpartition(".")[0]
                    waiting += (n.split(".") for n in imported([ast.parse(source)], package))

    def install(self) -> None:
        """In place of another function's, which may have modules of the same names."""
        for other in [finder for finder in sys.meta_path if isinstance(finder, Sources)]:
            sys.meta_path.remove(other)
            other._modules = {n: sys.modules.pop(n) for n in list(sys.modules) if other._has(n)}
        sys.meta_path.insert(0, self)
        sys.modules.update(self._modules)
        for path, text in self.texts.items():  # for tracebacks
            linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name in self.files:
            return spec_from_loader(name, self)
        return ModuleSpec(name, None, is_package=True) if self._has(name) else None

    def get_filename(self, name: str | None = None) -> str:
        return self.files[str(name)]

    def get_data(self, path: str) -> bytes:
        return self.texts[path].encode()

    def source_to_code(self, data: Any, path: Any = "") -> Any:  # type: ignore[override]
        return compile(self.texts[path], path, "exec", dont_inherit=True)  # already decoded

    def _has(self, name: str) -> bool:
        """A module, or a folder of them without an `__init__.py`."""
        return any(f"{module}.".startswith(f"{name}.") for module in self.files)
