import re
import shutil
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from search.cli import execute
from tests.tracking.browser import needs_chromium, open_page
from tests.tracking.studies import copy_to_mlflow, give_database, runs_of, search_models
from tracking.study.folder import Study

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """`cptree ui` on a study that was moved after its search, and the address that it prints."""
    first = Study(tmp_path_factory.mktemp("ui") / "first")
    search_models(first, {"child-sum": 70, "treenet": 90})
    first.page.write_text("<p>the report</p>")
    copy_to_mlflow(first)
    study = Study(shutil.move(first.folder, first.folder.with_name("moved here")))
    cptree = [sys.executable, "-c", "from search.cli import main; main()"]
    flags = ["--out", study.folder, "--port", "0", "--no-browser"]
    with subprocess.Popen([*cptree, "ui", *flags], stdout=subprocess.PIPE, text=True) as ui:
        try:
            yield study, ui.stdout.readline().strip()
            servers = psutil.Process(ui.pid).children(recursive=True)
        finally:
            ui.terminate()
    assert ui.returncode == 0
    assert servers and not psutil.wait_procs(servers, timeout=10)[1]


def test_a_moved_study_serves_its_artifacts(served):
    study, address = served
    [run] = runs_of(give_database(study), "study")
    query = {"run_id": run.info.run_id, "path": "report.html"}
    answer = requests.get(f"http://{urlsplit(address).netloc}/get-artifact", query, timeout=60)
    assert answer.text == "<p>the report</p>"


@needs_chromium
def test_the_browser_opens_on_the_best_configs_and_compares_them(served):
    from playwright.sync_api import expect

    study, address = served
    summaries = runs_of(give_database(study), "summary")
    summaries.sort(key=lambda run: -run.data.metrics["validation_mean"])
    with open_page(height=1400) as (page, _):
        page.goto(address)
        names = page.get_by_role("link", name=re.compile("· toy$"))
        expect(names).to_have_text([run.info.run_name for run in summaries], timeout=90_000)

        page.locator("label:has(input[value=CHART])").click()
        expect(page.locator(".parcoords")).to_contain_text("validation_mean", timeout=90_000)
        expect(page.locator(".scatterlayer .js-line").first).to_be_visible(timeout=90_000)
        for run in summaries:
            expect(page.get_by_text(f"{run.info.run_name} (validation)")).to_be_attached()

        page.locator("label:has(input[value=TABLE])").click()
        for row in range(2):
            page.get_by_role("checkbox", name="toggle row selection").nth(row).check()
        page.get_by_role("button", name="Compare").first.click()
        expect(page.get_by_text("Comparing 2 Runs").first).to_be_visible(timeout=90_000)


def test_a_port_that_is_taken_is_refused(served, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert execute(["ui", "--out", str(served[0].folder), "--port", port]) == 2
    said = capsys.readouterr().err
    assert said.startswith("Starting the MLflow UI") and f"port {port} is taken" in said


def test_a_server_is_only_pointed_at(served, capsys):
    address = served[1]
    uri = f"http://ann:hunter2@{urlsplit(address).netloc}"
    assert execute(["ui", "--tracking-uri", uri, "--no-browser"]) == 0
    assert capsys.readouterr().out.strip() == address
