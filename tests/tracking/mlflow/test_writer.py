"""The writer with its real process, against SQLite and against a real server."""

import contextlib
import http.server
import queue
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.tracking.studies import (
    assert_mirrored,
    give_database,
    make_plan,
    make_record,
    runs_of,
    search,
    winner_run,
)
from tracking.errors import StudyError
from tracking.mlflow import ui
from tracking.mlflow.connection import connect
from tracking.mlflow.reader import MlflowStudy
from tracking.mlflow.target import Target
from tracking.mlflow.writer import Bookmark, MlflowWriter, catch_up
from tracking.study.folder import Study

pytestmark = pytest.mark.slow

SMALL = {"grid": {"d": [10]}, "final_seeds": (100,)}


def hand_over(study, writer, plan):
    study.save_plan(plan)
    writer.add_plan(plan)
    for config in plan.configs:
        for seed in plan.seeds:
            study.save_record(record := make_record(plan, config, seed))
            writer.add_record(record)


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return found


def running_epochs(study):
    runs = runs_of(Target().uri_for(study))
    return [run.data.metrics.get("epochs") for run in runs if "running" in run.data.tags.values()]


def test_runs_arrive_through_a_killed_writer_and_a_move_of_the_study(study, tmp_path, monkeypatch):
    search(study, make_plan(**SMALL))
    give_database(study)
    for name in ("tracking", "mlflow"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('not ours')")
    monkeypatch.chdir(tmp_path)
    plan, old = make_plan(model="treenet", **SMALL), study.folder
    notices, before = [], psutil.Process().children()
    with study.writing(), MlflowWriter(study, notify=notices.append) as writer:
        writer.preflight()
        writer.add_plan(plan)
        assert psutil.Process().children() == before  # Ray may have both cores for its start
        writer.add_running(make_record(plan, *plan.configs, 0, epochs=1))
        wait_for(lambda: set(psutil.Process().children()) - set(before)).pop().kill()
        wait_for(lambda: running_epochs(study) == [1])
        writer.add_running(make_record(plan, *plan.configs, 0, epochs=2))
        writer.add_running(crashed := make_record(plan, *plan.configs, 7, epochs=2))
        wait_for(lambda: running_epochs(study) == [2, 2])
        old.rename(tmp_path / "moved")
        writer.drop_running(crashed.id)
        hand_over(study, writer, plan)
        study.save_page("<p>the report</p>")
        writer.add_page()
    assert (notices, Bookmark.of(study).behind, old.exists()) == ([], False, False)
    assert psutil.Process().children() == before
    assert_mirrored(study, uri := Target().uri_for(study))
    [report] = runs_of(uri, "study")
    assert [file.path for file in connect(uri).list_artifacts(report.info.run_id)] == [
        "report.html"
    ]


def test_after_a_killed_driver_nothing_is_running_and_the_next_command_catches_up(study):
    search(study, make_plan(grid={"d": range(10, 20)}))
    uri = give_database(study)
    script = (
        "import dataclasses, sys; from tracking.mlflow.writer import *\n"
        "with MlflowWriter(study := Study(sys.argv[1])) as writer:\n"
        "    record = next(iter(study.read().records.values()))\n"
        "    writer.add_running(dataclasses.replace(record, id='another')); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, study.folder], stdin=subprocess.PIPE
    ) as driver:
        wait_for(lambda: running_epochs(study))
        [process] = psutil.Process(driver.pid).children()
        driver.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_for(lambda: process.status() == psutil.STATUS_ZOMBIE)
    assert "RUNNING" not in {run.info.status for run in runs_of(uri)}
    assert Bookmark.of(study).behind
    catch_up(study, print)
    assert not Bookmark.of(study).behind
    assert_mirrored(study, uri)


def test_runs_arrive_when_the_server_is_back(study, tmp_path):
    search(study, make_plan(**SMALL))
    with Study(tmp_path / "server").writing() as backend:
        database = give_database(backend)
    notices = queue.SimpleQueue()
    with contextlib.ExitStack() as stack:
        closed = stack.enter_context(socket.socket())  # bound and not listening: it refuses
        closed.bind((ui.HOST, 0))
        port = closed.getsockname()[1]
        uri = f"http://ann:hunter2@{ui.HOST}:{port}"
        with MlflowWriter(study, uri, "named", notify=notices.put) as writer:
            writer.preflight()
            hand_over(study, writer, make_plan(model="treenet", **SMALL))
            down = notices.get(timeout=60)
            assert "connection refused" in down and "hunter2" not in down
            closed.close()
            stack.enter_context(ui.serving(database, port))
            assert "is back" in notices.get(timeout=120)
        assert_mirrored(study, uri)
        served, final = MlflowStudy(uri, "named"), winner_run(study, model="child-sum").id
        assert served.read() and served.predictions(final) == study.predictions(final)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]


def test_a_server_that_stays_down_fails_nothing(study):
    notices = []
    with socket.socket() as closed:
        closed.bind((ui.HOST, 0))
        uri = f"http://{ui.HOST}:{closed.getsockname()[1]}"
        with MlflowWriter(study, uri, notify=notices.append) as writer:
            hand_over(study, writer, make_plan())
    assert len(notices) == 2 and "the next command sends them" in notices[1]
    assert Bookmark.of(study) == Bookmark(uri, None, behind=True)


class Refusing(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(403, explain="Invalid Host header")


def test_a_server_that_refuses_a_real_call_fails_the_preflight(study):
    with http.server.HTTPServer((ui.HOST, 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        writer = MlflowWriter(study, f"http://ann:hunter2@{ui.HOST}:{server.server_port}")
        with pytest.raises(StudyError, match=r"403.*--allowed-hosts") as failure, writer:
            writer.preflight()
        server.shutdown()
    assert "hunter2" not in str(failure.value)
    assert Bookmark.of(study) == Bookmark()


@pytest.mark.parametrize("uri", ["mlruns", "file:///tmp/x", "127.0.0.1:5000", "http://a:hunter2"])
def test_what_is_no_tracking_uri_is_refused_at_once(study, uri):
    with pytest.raises(StudyError, match="is not a tracking URI"):
        MlflowWriter(study, uri)
