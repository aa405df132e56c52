"""Acting on a library as soon as the user's code has imported it, and never importing it first."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any


class _Waiting:
    def __init__(self) -> None:
        self.actions: dict[str, Callable[[Any], Any]] = {}
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.actions or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.remove(name)
        if spec and (loader := spec.loader):
            execute = loader.exec_module

            def execute_and_act(module: Any) -> None:
                execute(module)
                self.actions.pop(name, lambda _: None)(module)

            loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


_waiting = _Waiting()


def when_imported(name: str, action: Callable[[Any], Any]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
        return
    _waiting.actions[name] = action
    if _waiting not in sys.meta_path:
        sys.meta_path.insert(0, _waiting)
