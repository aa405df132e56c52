"""Copies of a study's files without the user's examples, for an MLflow outside the study."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tracking.study.predictions import Predictions
from tracking.study.records import Plan

_QUOTING = ("overlap", "notes")  # of a task's source: they cite rows of the user's files
# The page escapes every example, so none can end its table early.
_QUOTING_TABLE = re.compile(rb'(<div class="(?:worst|disagreements)">.*?)<table>.*?</table>', re.S)
_INSTEAD = rb"\1<p>The examples are in the study's own report.html.</p>"


def plan_without(plan: Plan) -> Plan:
    return replace(plan, task=_unquoted(plan.task))


def predictions_without(content: bytes) -> bytes | None:
    """None if the file is damaged, since nobody can then tell what it holds."""
    try:
        return replace(Predictions.from_bytes(content), texts=None).to_bytes()
    except Exception:  # A damaged archive raises a dozen kinds.
        return None


def page_without(content: bytes) -> bytes:
    """From the stored page, which may be that of an earlier release."""
    return _QUOTING_TABLE.sub(_INSTEAD, content)


def model_without(content: bytes) -> bytes:
    """Of `model.json`."""
    return json.dumps(_unquoted(json.loads(content)), indent=1).encode()


def _unquoted(owner: Mapping[str, Any]) -> Mapping[str, Any]:
    if "source" not in owner:
        return owner
    source = owner["source"]
    return {**owner, "source": {k: [] if k in _QUOTING else v for k, v in source.items()}}
