"""Every config on every seed."""

from __future__ import annotations

from search.strategies.base import Problem, Strategy, Suggestion


class WholeGrid(Strategy):
    whole_groups = lists_grid = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        # In this order, a search that is cut short has whole seed groups from all over the grid.
        configs = dict.fromkeys([*problem.starts, *problem.space.even_order])
        self._suggestions = (each for config in configs for each in problem.group(config))

    def ask(self) -> Suggestion | None:
        return next(self._suggestions, None)
