"""On a command's terminal Rich draws only a bar's last state, which hides the earlier epochs."""

from __future__ import annotations

import os
from typing import Any

from .waiting import when_imported


def prefer_tqdm() -> None:
    """Lightning takes Rich's bar if that is installed, and has no variable to say otherwise."""
    if os.environ.get("TERM") == "dumb":
        for package in ("lightning.pytorch", "pytorch_lightning"):
            when_imported(f"{package}.trainer.connectors.callback_connector", _hide_rich)


def _hide_rich(connector: Any) -> None:
    connector._RICH_AVAILABLE = False
