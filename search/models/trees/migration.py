"""What studies of earlier formats need, so that their trials of these models are reused."""

from __future__ import annotations

from io import BytesIO

import numpy as np

from search.models.messages import Checkpoint
from tracking.study.records import Epoch

# Formats 1 and 2 give a built-in model no fingerprint. These hashes were its code's.
UNMARKED = (
    *("2083ec7d0125198e", "56832741713ec9f4", "cd11eededec0238d", "27c031abea8414b8"),
    *("ce44bf90998ebcb9", "4304497c04d1134e", "d0f2c96b2a65c0e7", "eb99acfe90093dff"),
    *("8b032ee82d3ecc2b", "261ef3050a7853f3"),
)


def fingerprint(of_code: str) -> str:
    """As a study has it."""
    return "" if of_code in UNMARKED else of_code


def checkpoint(stored: bytes | None) -> bytes | None:
    """Format 1's was the trainer's own state, with its history inside."""
    try:
        rows = np.load(BytesIO(stored or b""), allow_pickle=False)["history"].tolist()
    except Exception:
        return stored
    entries = [dict(zip(Epoch._fields, row, strict=True)) for row in rows]
    return Checkpoint(len(rows), entries, stored).to_bytes()
