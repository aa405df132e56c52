"""Any experiment to a table. `__all__` is public, and keeps working in later releases."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    import pandas

    from search.models.trial import Trial

__version__ = "0.1.0"
__all__ = ["Trial", "report", "run", "trials"]


def run(
    dataset: Any = None, *, config: str | Path | None = None, **options: Any
) -> pandas.DataFrame:
    """Run `cptree launch`, and return its table with one line for each task and row.

    The keywords are the keys of `study.toml`, with underscores, and override those in `config`.
    A model may be a training function itself:

        search.run(models=[train], set={"lr": [0.1, 0.01]}, seeds=2, out="study")

    Bad input raises ValueError, and a search that fails or is incomplete RuntimeError.
    """
    started = time.time()
    import pandas

    from search.errors import SearchError, for_python
    from search.experiment.reading import as_call, read_spec
    from search.session import launch

    values = {"dataset": dataset, **options}
    with for_python():
        ending = launch(read_spec(values, config), as_call(values | {"config": config}), started)
    if ending.failure:
        raise SearchError(ending.failure)
    return pandas.DataFrame(ending.closing.json["cells"])


def report(
    out: str | Path | Sequence[str | Path] = "study", format: str = "text", **layout: Any
) -> str:
    """What `cptree report` prints for one study or several. The keywords are its flags:

    search.report("study", "latex", baseline="linear", rename={"mlp": "MLP"})
    """
    from search.errors import for_python
    from search.models.trees.reporting import TreeDescriber
    from tracking.report.formats import report_of

    with for_python():
        return report_of(out, format, TreeDescriber(layout.pop("paper", False)), **layout)


def trials(out: str | Path = "study") -> pandas.DataFrame:
    """A line for each trial: its task, model, row, axes, seed, status, scores and seconds."""
    from search.errors import for_python
    from tracking.study import folder as study
    from tracking.study import frames

    with for_python():
        return frames.trials(study.Study.existing(out).read())


def __getattr__(name: str) -> Any:
    if name != "Trial":  # It needs numpy, for which `cptree --help` should not wait.
        raise AttributeError(f"module 'search' has no attribute {name!r}")
    from search.models.trial import Trial

    return Trial
