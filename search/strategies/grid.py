"""The paper's search: every config on every seed."""

from __future__ import annotations

from search.strategies.base import Arena, Need, Strategy


class WholeGrid(Strategy):
    whole_groups = True

    def __init__(self, arena: Arena) -> None:
        super().__init__(arena)
        # In this order, a search that is cut short has whole seed groups from all over the grid.
        self._needs = (Need(p, k) for p in arena.space.even_order for k in range(arena.repeats))

    def ask(self) -> Need | None:
        return next(self._needs, None)
