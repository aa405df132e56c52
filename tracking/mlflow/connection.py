"""Opening MLflow without its telemetry or its minutes of retries, and naming its failures."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tracking.errors import StudyError
from tracking.mlflow import internals
from tracking.redaction import redact

if TYPE_CHECKING:
    from mlflow import MlflowClient

OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1", "MLFLOW_MODEL_CATALOG_URI": ""}
"""MLflow reads these when it is imported. Without them it contacts its makers."""

RARELY = 200_000
"""A threshold for Python's garbage collector, which otherwise takes a large part of the time of
importing MLflow and of listing many runs."""

_PAGE = 1000
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",
    "PGCONNECT_TIMEOUT": "10",
}
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_DRIVERS = ("psycopg", "psycopg2", "pymysql", "pymssql")  # those of mlflow[db]
_NO_SCHEME = re.compile(r"[^:]*:(\d+(/|$)|[^/]*@)")  # HOST:PORT, or USER:PASSWORD@HOST
_STATUS = re.compile(r"error code (\d{3})")
_PASSING = re.compile(
    r"(?i)connection (refused|reset|aborted)|timed out|max retries|is locked|is full|no space"
    r"|starting up|shutting down|closed the connection"
)


def check_uri(uri: str) -> None:
    """Refuse folders and bare addresses. Which schemes there are is up to MLflow's plug-ins."""
    try:
        parts = urlsplit(uri)
        if parts.scheme in ("http", "https"):
            valid = bool(parts.hostname) and parts.port != 0
        else:
            folder = len(parts.scheme) < 2 or parts.scheme == "file"  # One letter is a drive.
            valid = uri == "databricks" or not (folder or _NO_SCHEME.match(uri))
    except ValueError:
        valid = False
    if not valid:
        raise StudyError(
            f"{redact(uri, uri)!r} is not a tracking URI: give http://HOST:PORT, sqlite:///FILE "
            "or a database's URI"
        )


def is_server(uri: str) -> bool:
    """As opposed to a database, which has no store for artifacts."""
    return not uri.lower().startswith(_DATABASES)


def connect(uri: str) -> MlflowClient:
    # A retried request to create a run could create two, so the mirror does its own retrying.
    os.environ.update({**_DEFAULTS, **os.environ, **OFFLINE}, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0")
    with _collecting_rarely():
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic", "urllib3"):  # they log whole URIs and tracebacks
            logging.getLogger(name).setLevel(logging.CRITICAL)
        if not is_server(uri):
            internals.reach_database(uri)
        return MlflowClient(uri, registry_uri=uri)


def all_pages(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """MLflow's searches stop after one page without a word."""
    token = None
    while True:
        page = search(*arguments, max_results=_PAGE, page_token=token)
        yield from page
        if not (token := page.token):
            return


def all_runs(client: MlflowClient, experiment: str, where: str = "") -> list[Any]:
    with _collecting_rarely():
        runs = all_pages(client.search_runs, [experiment], where)
        # A run created meanwhile shifts the pages and shows a run twice, which is not a double.
        return list({run.info.run_id: run for run in runs}.values())


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(RARELY)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def is_outage(error: BaseException) -> bool:
    """Whether waiting may help, as opposed to a refusal that will stand."""
    if isinstance(error, StudyError):
        return error.exit_code == 1
    text = str(error)
    if re.search(r"(?i)authentication failed|ssl|does not exist", text):
        return False
    if status := _STATUS.search(text):
        return status[1] in ("408", "429") or status[1].startswith("5")
    code = getattr(error, "error_code", "")
    return code == "TEMPORARILY_UNAVAILABLE" or bool(_PASSING.search(text))


def cause(error: BaseException, uri: str) -> str:
    """One short line without credentials."""
    text = " ".join(redact(str(error), uri).split()) or type(error).__name__
    text = re.sub(r" (\[SQL:|\(Background on this error).*", "", text)
    if isinstance(error, StudyError):
        return text
    if isinstance(error, ImportError):
        if error.name in _DRIVERS:
            return f"{text}; a database other than SQLite needs `pip install 'mlflow[db]'`"
        return f"{text}; MLflow needs it for this store, so install the package that has it"
    if "Invalid Host header" in text:
        return "HTTP 403, invalid Host header; add this name to the server's --allowed-hosts"
    if status := _STATUS.search(text):
        hints = {
            "401": "; set MLFLOW_TRACKING_USERNAME and _PASSWORD, or MLFLOW_TRACKING_TOKEN",
            "404": "; this may not be an MLflow server",
        }
        return f"HTTP {status[1]}{hints.get(status[1], '')}"
    plain = re.search(r"(?i)connection (refused|reset|aborted)|timed out|failed to resolve", text)
    return plain[0].lower() if plain else text[:240]
