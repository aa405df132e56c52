"""Whole launches on real Ray and MLflow. Each is dear, so each checks several things."""

import contextlib
import ipaddress
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import search
from benchmarks import kills
from search.cli import execute
from search.source import CODE_ROOT, PACKAGES
from tests.search.tiny import tiny_files
from tracking.study.folder import LARGEST_LOG, Study

pytestmark = pytest.mark.slow
GRID = "--set=bs=25 --set=d=4,5,6,7 --set=s=0 --set=r=3 --seeds=3 --final-seeds=2 --max-epochs=15"


def flags(folder):
    data = [f"--{key}={value}" for key, value in tiny_files(folder).items()]
    return [*data, *GRID.split(), f"--models=invariant-cp,{folder}/cells.py:Mean", "--workers=2"]


def can_trace():
    return (
        shutil.which("strace")
        and not subprocess.run(["strace", "-qq", "-o", os.devnull, "true"]).returncode
    )


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """An installed copy, run under strace in a folder that has modules with our packages' names."""
    folder, installed = tmp_path_factory.mktemp("calm"), tmp_path_factory.mktemp("installed")
    for package in PACKAGES:
        (folder / f"{package}.py").write_text("raise SystemExit('the user\\'s own module')")
        (installed / package).symlink_to(CODE_ROOT / package)
    (installed / "command.py").write_text("from search.cli import main\nmain()")
    program = [sys.executable, str(installed / "command.py"), "launch"]
    if can_trace():
        calls = "--trace=connect,bind,sendto,sendmsg,sendmmsg,execve"
        program = ["strace", "-f", "--seccomp-bpf", "-qq", calls, "-s200", "-ocalls", *program]
    with contextlib.chdir(folder):
        launch = kills.Launch(flags(folder), folder / "study", program)
    launch.table()
    return launch


def test_a_search_ends_in_a_full_table_and_leaves_no_process(calm):
    cells = {cell["model"]: cell for cell in calm.table()}
    assert cells.keys() == {"invariant-cp", "Mean"}
    assert all(len(cell["scores"]) == 2 and cell["configs_done"] == 4 for cell in cells.values())
    assert not calm.processes()
    assert (calm.out / "report.html").exists()


def test_it_prints_the_plan_and_nothing_of_rays(calm):
    assert "8 configs, 24 trials" in calm.log
    assert not re.search(r"(?i)\bray\b|warning|\btune\b", calm.log.replace(str(calm.out), ""))


@pytest.mark.skipif(not can_trace(), reason="needs strace")
def test_it_contacts_nothing_but_loopback(calm):
    calls = (calm.out.parent / "calls").read_text()
    found = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls)
    addresses = {ipaddress.ip_address(text.removeprefix("::ffff:")) for text in found}
    assert addresses and all(address.is_loopback for address in addresses)
    assert "htons(53)" not in calls  # A name server on loopback would pass a look-up on.


@pytest.mark.skipif(not can_trace(), reason="needs strace")
def test_workers_are_reused_also_after_they_stood_idle(calm):
    calls = (calm.out.parent / "calls").read_text()
    started = re.findall(r'execve\("[^"]*", \["[^"]*", "[^"]*default_worker\.py', calls)
    assert 1 <= len(started) <= 4  # Ray keeps a spare process for each core.
    assert "--worker-preload-modules=ray.tune," in calls
    assert "runtime-env-context" not in calls  # A worker with one is started only when asked for.


def test_the_saved_config_trains_nothing_and_starts_no_ray(calm, monkeypatch, capsys):
    monkeypatch.setattr("search.backend.connection.connected", None)
    before, config = Study(calm.out).read().records, calm.out / "study.toml"
    table = search.run(config=config, out=calm.out)
    assert list(table["scores"]) == [cell["scores"] for cell in calm.table()]
    assert Study(calm.out).read().records == before
    dry_run = ["launch", f"--config={config}", f"--out={calm.out}", "--dry-run", "--json"]
    assert execute([*dry_run, "--seeds=4"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert (plan["trials"], plan["cached"]) == (32, 24) and plan["hours"] > 0


def test_a_busy_study_is_refused(calm, capsys):
    with Study(calm.out).writing():
        assert execute(["launch", "--dataset=listops", f"--out={calm.out}"]) == 2
    assert "busy" in capsys.readouterr().err


def test_kills_lose_nothing_and_double_nothing(calm, tmp_path):
    out = tmp_path / "study"
    ordeal = kills.disturbed(flags(calm.out.parent), out, kills=4, seed=0, writes=(1, 2))
    assert ordeal.blows.total() == 4
    assert ordeal.table == calm.table()
    assert kills.mlflow_runs(out) == {(trial, "FINISHED"): 1 for trial in ordeal.finished_at}


def test_python_runs_a_search_twice_in_one_process(tmp_path):
    """As in a notebook, with Ray imported beforehand. The second is refused before Ray starts."""
    values = {**tiny_files(tmp_path), "models": ["treenet"], "out": str(tmp_path / "study")}
    values |= {"search": "tpe", "samples": 7, "seeds": 1, "final_seeds": 1, "max_epochs": 3}
    values |= {"set": {"lr": "1e-4:1e-1:log", "d": 4}, "workers": 1}
    script = f"""
import os, ray, search
before = dict(os.environ)
table = search.run(**{values})
print(*table[["model", "configs_done", "n"]].iloc[0], ray.is_initialized())
print([name for name in ("HOME", "RAY_AUTH_TOKEN") if os.environ.get(name) != before.get(name)])
try:
    search.run(**{values | {"seeds": 2, "budget": "2s"}})
except ValueError as error:
    print(error)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=CODE_ROOT
    )
    assert done.stdout.startswith("treenet 7 1 False\n[]\n--budget 2s is too small"), done.stderr


OWN = """
import os, signal

def sized(trial):
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
    print("first", "." * 5_000_000, "last")
    open("weights.txt", "w").write(str(trial.seed))
    trial.final and trial.report_test(1)
    return len(trial.data.train) + trial.config["x"] + len({**os.environ}.get("MORE", ""))
"""


def test_a_function_gets_its_data_and_its_files_reach_the_study_and_mlflow(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    rows = [f"(0 (0 word{k}) ({k % 2} {k % 2}))".replace("(0", f"({k % 2}", 1) for k in range(60)]
    (tmp_path / "trees.txt").write_text("\n".join(rows))
    arguments = ["--models=own.py:sized", "--dataset=trees.txt", "--set=x=1,2", "--set=y=1,2"]
    arguments += ["--seeds=1", "--final-seeds=1"]
    (tmp_path / "launch.py").write_text(
        "from dataclasses import replace\nfrom search import cli\n"
        "from cptree.data import prepare as m\n"
        "m.prepare = lambda r, p=m.prepare: p(replace(r, vectors='learned'))\n"
        "cli.main()"
    )
    for words in ("uses trial.data", "Nothing is left to train"):
        with contextlib.chdir(tmp_path):
            program = [sys.executable, "launch.py", "launch"]
            launch = kills.Launch(arguments, tmp_path / "study", program)
        [cell] = launch.table()
        assert words in launch.log and (cell["dataset"], cell["config"]) == ("trees", {"x": 2})
    kept = [path.read_text() for path in launch.out.rglob("weights.txt")]
    assert kept == ["1000"] * 2 and list(launch.out.glob("mlflow-artifacts/*/*/files/weights.txt"))
    for log in (path.read_bytes() for path in launch.out.glob("logs/*")):
        assert log.startswith(b"first") and log.endswith(b"last\n") and len(log) <= LARGEST_LOG
    assert not launch.survivors()
