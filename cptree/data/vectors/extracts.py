"""What a large vector file had for the tokens asked so far, so that it is seldom read twice."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cptree.data import cache
from cptree.data.vectors.files import read_vectors
from cptree.data.vectors.lookup import Vector

_FORMAT = 1


def extract(
    sha256: str, locate: Callable[[], Path], tokens: set[str]
) -> tuple[dict[str, Vector], int]:
    """As `read_vectors`. `locate` is called, and may download, only for tokens that are new."""
    kept = cache.cache_dir() / "vectors" / f"{cache.key_of([_FORMAT, sha256])}.npz"
    asked, table, dimension = _load(kept)
    if dimension and tokens <= asked:
        return table, dimension
    path = locate()
    if path.stat().st_size < cache.LARGE_FILE:
        return read_vectors(path, tokens)
    with cache.locked(kept, f"reading {path.name}"):
        asked, table, dimension = _load(kept)
        if not dimension or not tokens <= asked:
            found, dimension = read_vectors(path, tokens - asked)
            table |= found
            _save(kept, asked | tokens, table, dimension)
    return table, dimension


def _load(path: Path) -> tuple[set[str], dict[str, Vector], int]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            asked, found = json.loads(arrays["tokens"].tobytes())
            rows = arrays["rows"]
        return set(asked), dict(zip(found, rows, strict=True)), rows.shape[1]
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile):
        return set(), {}, 0  # Absent or damaged: the rows are read again.


def _save(path: Path, asked: set[str], table: dict[str, Vector], dimension: int) -> None:
    tokens = np.frombuffer(json.dumps([sorted(asked), list(table)]).encode(), np.uint8)
    rows = np.array(list(table.values()), np.float32).reshape(-1, dimension)
    with cache.replacing(path) as file:
        np.savez(file, tokens=tokens, rows=rows)
