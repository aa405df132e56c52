"""Every config on every seed."""

from __future__ import annotations

from search.strategies.base import Problem, Strategy, Suggestion


class WholeGrid(Strategy):
    whole_groups = lists_grid = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        # In this order, a search that is cut short has whole seed groups from all over the grid.
        self._suggestions = (
            Suggestion(c, k) for c in problem.space.even_order for k in range(problem.repeats)
        )

    def ask(self) -> Suggestion | None:
        return next(self._suggestions, None)
