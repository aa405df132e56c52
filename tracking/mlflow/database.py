"""MLflow on a SQLite file: created whole or not at all, and still right after it is moved."""

from __future__ import annotations

import contextlib
import sqlite3
import tempfile
from pathlib import Path
from urllib.parse import quote, unquote

from tracking.mlflow import internals
from tracking.mlflow.connection import connect
from tracking.mlflow.layout import STUDY_TAG
from tracking.study.files import write_atomically

_PREFIX = "sqlite:///"


def uri_of(path: Path) -> str:
    # SQLAlchemy would read "?" as the start of options, and "%" as an escape.
    return _PREFIX + path.as_posix().replace("%", quote("%")).replace("?", quote("?"))


def path_of(uri: str) -> Path | None:
    """The file of a SQLite URI."""
    if not uri.startswith(_PREFIX):
        return None
    return Path(unquote(uri.removeprefix(_PREFIX).split("?")[0])).resolve()


def artifact_folder(database: Path) -> Path:
    return database.with_name(f"{database.stem}-artifacts")


def create(database: Path, inside: Path | None = None) -> None:
    """MLflow builds its schema in many steps, and can never open a file that has half of them."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        draft = Path(folder) / "mlflow.db"
        connect(uri_of(draft)).search_experiments(max_results=1)
        write_atomically(database, draft.read_bytes(), inside)


def relocate(database: Path) -> None:
    """MLflow stores absolute paths. Point them at the artifacts that lie beside the file now."""
    # Opening a damaged file will say what is wrong, and a read-only one still shows its runs.
    with contextlib.suppress(sqlite3.Error):
        internals.move_artifacts(database, artifact_folder(database).as_uri(), STUDY_TAG)
