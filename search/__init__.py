"""Grids, strategies, the Ray Tune driver, cluster jobs and the command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    import pandas

__all__ = ["run"]


def run(
    dataset: Any = None, *, config: str | Path | None = None, **options: Any
) -> pandas.DataFrame:
    """Run `cptree launch`, and return its table with one row for each task and model.

    The keywords are the keys of `study.toml`, with underscores, and override those in `config`:

        search.run("trec", models=["child-sum"], set={"d": [150, 200]}, seeds=2, out="study")

    Bad input raises ValueError, and a search that fails or is incomplete RuntimeError.
    """
    from search.api import run_search

    return run_search({"dataset": dataset, **options}, config)
