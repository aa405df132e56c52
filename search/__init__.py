"""Any experiment to a table. `__all__` is public, and keeps working in later releases."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    import pandas

    from search.training.trial import Trial

__all__ = ["Trial", "run"]


def run(
    dataset: Any = None, *, config: str | Path | None = None, **options: Any
) -> pandas.DataFrame:
    """Run `cptree launch`, and return its table with one line for each task and row.

    The keywords are the keys of `study.toml`, with underscores, and override those in `config`.
    A model may be a training function itself:

        search.run("trec", models=["child-sum", train], set={"d": [150, 200]}, seeds=2, out="study")

    Bad input raises ValueError, and a search that fails or is incomplete RuntimeError.
    """
    started = time.time()
    import pandas

    from cptree.errors import InputError
    from search.errors import SearchError
    from search.session import launch
    from search.spec.reading import as_call, read_spec
    from tracking.errors import StudyError

    values = {"dataset": dataset, **options}
    try:
        ending = launch(read_spec(values, config), as_call(values | {"config": config}), started)
    except StudyError as error:
        raise (InputError if error.exit_code == 2 else SearchError)(str(error)) from None
    if ending.failure:
        raise SearchError(ending.failure)
    return pandas.DataFrame(ending.closing.json["cells"])


def __getattr__(name: str) -> Any:
    if name != "Trial":  # It needs numpy, for which `cptree --help` should not wait.
        raise AttributeError(f"module 'search' has no attribute {name!r}")
    from search.training.trial import Trial

    return Trial
