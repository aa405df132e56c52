"""The paper's search: every config on every seed."""

from __future__ import annotations

from collections.abc import Iterator

from search.strategies.base import Arena, Need, Strategy


class WholeGrid(Strategy):
    def rounds(self, arena: Arena) -> Iterator[list[Need]]:
        # In this order, a search that is cut short has whole seed groups from all over the grid.
        yield [Need(point, seed) for point in arena.space.even_order for seed in arena.seeds]
