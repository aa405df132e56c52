"""Keeping passwords and tokens out of logs, records, pages and MLflow."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote

_USER_INFO = re.compile(r"(?<=://)[^\s/]*@|(?<=://)[^\s/:@]*:(?!\d+(?:[/\s]|$))\S*@")
_IN_QUERY = re.compile(r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key)=)([^\s&;'\"]+)")
_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "PGPASSWORD", "RAY_AUTH_TOKEN")


def redact(text: str, uri: str | None = None) -> str:
    """Hide the credentials of any URI in `text`, and those of `uri` wherever they stand."""
    text = _IN_QUERY.sub(r"\1***", _USER_INFO.sub("***@", text))
    for secret in sorted(_secrets(uri or ""), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text


def _secrets(uri: str) -> set[str]:
    found = [os.environ.get(name, "") for name in _VARIABLES]
    found += [info[:-1].split(":", 1)[-1] for info in _USER_INFO.findall(uri)]
    found += [value for _, value in _IN_QUERY.findall(uri)]
    return {form for secret in found for form in (secret, unquote(secret)) if secret}
