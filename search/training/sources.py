"""A snapshot of a user's code. It runs on any node, and an edit meanwhile changes nothing."""

from __future__ import annotations

import ast
import linecache
import re
import sys
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_loader
from pathlib import Path
from typing import Any

from cptree.errors import InputError

_NEVER = {"cptree", "tracking", "search", "", *sys.stdlib_module_names}  # a user's module
_DYNAMIC = re.compile(r"(?:(?:\w+\.)?import_module|__import__)\((?:f?')?(?P<start>(?<=')[\w.]*|)")


def read_source(path: Path) -> str:
    try:
        with tokenize.open(path) as stream:
            ast.parse(source := stream.read(), path.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    return source


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def package_root(file: Path) -> Path:
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


def imported(statements: Iterable[ast.AST], package: str = "") -> Iterator[str]:
    """Every name that may be a module. One that is put together as the code runs ends in `*`."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [above, node.module]))
            yield from (f"{module}.{alias.name}".removesuffix(".*") for alias in node.names)
        elif isinstance(node, ast.Call) and (call := _DYNAMIC.match(ast.unparse(node))):
            yield package * call["start"].startswith(".") + call["start"] + "*"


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
        return cls([f for f in dict.fromkeys([*own, Path.cwd()]) if not is_installed(f)])

    def add(self, module: str, path: Path, source: str) -> None:
        self.files[module], self.texts[str(path)] = str(path), source

    def gather(self, names: Iterable[str]) -> None:
        """Add those that lie in the folders, and what they import in turn."""
        waiting, tried = list(names), {""}
        for name in waiting:
            if name in tried or name.partition(".")[0] in _NEVER:
                continue
            tried.add(name)
            waiting.append(name.rpartition(".")[0])
            for module, path in self._find(name):
                try:
                    waiting += self._take(module, path)
                except InputError:
                    if module == name:  # What a name only might stand for need not be readable.
                        raise

    def missed(self, modules: Iterable[str]) -> list[str]:
        """The files of those that were loaded from the user's project, but not from here."""
        others = (n for n in modules if n not in self.files and n.split(".")[0] not in _NEVER)
        files = (getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in others)
        paths = (Path(file) for file in map(str, files) if file.endswith(".py"))
        return sorted(
            str(path)
            for path in paths
            if any(path.resolve().is_relative_to(folder.parent) for folder in self.folders)
            and not (is_installed(path) or ".cache" in path.parts)
        )

    def _find(self, module: str) -> Iterator[tuple[str, Path]]:
        place, top = module.replace(".", "/"), module.partition(".")[0]
        libraries = [entry for entry in sys.path if is_installed(Path(entry))]
        for folder in self.folders:
            # A package's own `yaml.py` is not the library, as a script's neighbour would be.
            if not ((folder / "__init__.py").is_file() and PathFinder.find_spec(top, libraries)):
                for path in [*folder.glob(f"{place}/__init__.py"), *folder.glob(f"{place}.py")]:
                    name = ".".join(path.relative_to(folder).with_suffix("").parts)
                    yield name.removesuffix(".__init__"), path

    def _take(self, module: str, path: Path) -> Iterator[str]:
        """Add it if it is new, and give what it imports."""
        if module not in self.files and module.partition(".")[0] not in _NEVER:
            self.add(module, path, source := read_source(path))
            package = module if path.stem == "__init__" else module.rpartition(".")[0]
            yield from imported([ast.parse(source)], package)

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
