"""`cptree ui`: the MLflow UI on a study."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import sys
import time
import webbrowser
from functools import partial
from pathlib import Path

import click

from search.commands.study_option import study_option
from tracking.errors import StudyError
from tracking.mlflow import database, ui
from tracking.mlflow.connection import check_uri, is_server
from tracking.mlflow.target import Target
from tracking.mlflow.writer import Bookmark, catch_up
from tracking.redaction import redact
from tracking.study.folder import Study

_say = partial(click.echo, err=True)


@click.command("ui")
@study_option
@click.option("--tracking-uri", metavar="URI", help="This MLflow, not the one that the study used.")
@click.option(
    "--study", "name", metavar="NAME", help="The MLflow experiment, if there are several."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="On 127.0.0.1.  [default: 5000, or any that is free]",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(
    out: Path, tracking_uri: str | None, name: str | None, port: int | None, no_browser: bool
) -> None:
    """Open the MLflow UI on a study's configs, best first. Ctrl-C closes it."""
    study = None if tracking_uri else Study.existing(out)
    _say("Starting the MLflow UI, which takes some seconds.")
    uri = _ready(_uri_of(study) if study else str(tracking_uri))
    if uri.startswith("databricks"):
        raise StudyError("Databricks has its own UI: open Experiments in your workspace")
    if is_server(uri) and not uri.startswith("http"):
        raise StudyError("this MLflow belongs to a service, which has its own UI: open it there")
    if uri.startswith("http"):
        server_address = re.sub(r"\*\*\*@", "", redact(uri)).rstrip("/")
        _show(server_address + ui.first_page(uri, name, study), no_browser)
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ui.serving(uri, ui.free_port(port)) as server, contextlib.suppress(KeyboardInterrupt):
        page = ui.first_page(uri, name, study)  # while the server starts
        _show(server.address() + page, no_browser)
        _say("The MLflow UI is running. Ctrl-C closes it.")
        raise StudyError(f"the MLflow UI ended with exit code {server.process.wait()}", 1)


def _uri_of(study: Study) -> str:
    if _database_is_coming(study):
        _say("Waiting for the launch's first trial.")
    while _database_is_coming(study):
        time.sleep(0.5)
    catch_up(study, _say, rebuild=True)
    used = Bookmark.of(study).uri
    if used and "***" in used:
        raise StudyError(f"the study's runs are at {used}: give that, whole, as --tracking-uri")
    return Target(used).uri_for(study)


def _database_is_coming(study: Study) -> bool:
    file = database.path_of(Target(Bookmark.of(study).uri).uri_for(study))
    return bool(file and not file.exists() and study.running_launch())


def _ready(uri: str) -> str:
    check_uri(uri)
    file = database.path_of(uri)
    if file is None:
        return uri
    if not file.is_file():
        raise StudyError(f"there is no MLflow database at {file} yet")
    database.relocate(file)
    return database.uri_of(file)


def _show(address: str, no_browser: bool) -> None:
    click.echo(address)
    # Without a display, `webbrowser` would start a text browser in this terminal.
    display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & {*os.environ}
    if display and not no_browser:
        webbrowser.open(address)
