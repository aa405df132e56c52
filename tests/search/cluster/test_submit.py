"""`cptree submit` against a real head with token authentication, on loopback.

The head has no core. Ray's autoscaler adds one, through the provider of its `AutoscalingCluster`.
That class itself is not used, because it begins by ending every Ray process on the machine.
"""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests

from search.cli import execute
from search.cluster import submission
from search.source import CODE_ROOT
from tests.search.cluster.loopback import free_ports, ray_environment, wait_for
from tests.search.tiny import tiny_files

pytestmark = pytest.mark.slow
PASSWORD = "open-sesame-42"
CONFIG = """
dataset = "tiny.csv"
parser = "balanced"
vectors = "learned"
models = ["cells.py:Held"]
seeds = 4
final-seeds = 1
max-epochs = 1

[set]
bs = [25]
d = [4]
s = [0]
"""
HELD = '''

class Held(Mean):
    """Waits once two trials are in the study, for as long as the test's flag is up."""

    def __init__(self, d):
        import pathlib, time

        super().__init__(d)
        flag, trials = pathlib.Path({flag!r}), pathlib.Path({trials!r})
        while flag.exists() and len([*trials.glob("*.json")]) > 1:
            time.sleep(0.1)
'''
BESIDE = """
from beside import SCORE

def quick(trial):
    print("for the log alone")
    if trial.final:
        trial.report_test(SCORE)
    return SCORE
"""
READS = """
import sys
sys.path.insert(0, "lib")
import far

def reads(trial):
    return float(open("{}").read()) + far.MORE
"""
AUTOSCALER = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "0",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
}


def scaling(address):
    node = {"resources": {"CPU": 1, "object_store_memory": 10**8}, "node_config": {}}
    head = {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}
    provider = {"type": "fake_multinode", "gcs_address": address, "use_node_id_as_ip": True}
    provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    return {
        "cluster_name": "test",
        "provider": provider,
        "max_workers": 1,
        "idle_timeout_minutes": 60,
        **{key: {} for key in ("auth", "file_mounts")},
        **{key: [] for key in ("cluster_synced_files", "worker_setup_commands")},
        "worker_start_ray_commands": [],
        "head_node_type": "ray.head.default",
        "available_node_types": {"ray.head.default": head, "worker": node | {"max_workers": 1}},
    }


@dataclass
class Head:
    dashboard: str
    address: str
    environment: dict

    @property
    def home(self):
        return Path(self.environment["HOME"])

    def get(self, path):
        token = self.environment["RAY_AUTH_TOKEN"]
        headers = {"Authorization": f"Bearer {token}"}
        return requests.get(f"{self.dashboard}/api/{path}", headers=headers, timeout=60)

    def is_up(self):
        try:
            return self.get("jobs/").ok
        except requests.ConnectionError:
            return False


@pytest.fixture(scope="module")
def head():
    port, dashboard, agent, client = free_ports(4)
    flags = (
        f"--head --num-cpus=0 --num-gpus=0 --port={port} --dashboard-port={dashboard} "
        f"--dashboard-agent-listen-port={agent} --ray-client-server-port={client} "
        "--min-worker-port=0 --max-worker-port=0 --object-store-memory=100000000"
    )
    with ray_environment() as environment:
        found = Head(f"http://127.0.0.1:{dashboard}", f"127.0.0.1:{port}", environment)
        own = {**environment, **AUTOSCALER, "CPTREE_CACHE": str(found.home / "cache")}
        (found.home / "scaling.json").write_text(json.dumps(scaling(found.address)))
        flags += " --autoscaling-config=scaling.json"
        # Not --block, which ends the head when Ray's client server is slow to start.
        command = [shutil.which("ray", path=environment["PATH"]), "start", *flags.split()]
        subprocess.run(command, env=own, cwd=found.home, stdout=subprocess.DEVNULL, check=True)
        wait_for(found.is_up)
        yield found


@pytest.fixture
def submit(head, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_AUTH_TOKEN", head.environment["RAY_AUTH_TOKEN"])

    def run(*arguments, address=head.dashboard):
        return execute(["submit", f"--address={address}", *arguments]), *capsys.readouterr()

    return run


def test_a_stopped_job_with_own_files_resumes_and_leaks_no_secret(
    head, submit, tmp_path, monkeypatch
):
    trials, flag = head.home / "cptree-studies/study/trials", tmp_path / "hold"
    tiny_files(tmp_path)
    with (tmp_path / "cells.py").open("a") as cells:
        cells.write(HELD.format(flag=str(flag), trials=str(trials)))
    (tmp_path / "mine.toml").write_text(CONFIG)
    monkeypatch.setattr(submission, "_PART_BYTES", 50_000)
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", f"{PASSWORD}-token")
    search = [
        "--config=mine.toml",
        f"--tracking-uri=http://me:{PASSWORD}@127.0.0.1:{free_ports(1)[0]}",
    ]

    flag.touch()
    code, out, err = submit(*search, "--detach")
    assert code == 0, err
    job = out.strip()
    wait_for(lambda: len([*trials.glob("*.json")]) == 2 or "running" not in _listed(submit, job))
    assert "Stopped job" in submit("--stop", job)[2]
    code, _, first = submit("--attach", job)
    assert code == 130
    assert "was stopped" in first
    assert first.index("Workers: none yet") < first.index("Workers: 1 CPU core")
    assert "stopped" in _listed(submit, job)
    before = {path: path.read_bytes() for path in trials.glob("*.json")}

    flag.unlink()
    (tmp_path / "beside.py").write_text("SCORE = 12.5")
    (tmp_path / "own.py").write_text(BESIDE)
    code, out, second = submit(*search, "--json", "--models=cells.py:Held,own.py:quick")
    assert code == 0, second
    assert "(2 already in the study)" in second
    assert all(path.read_bytes() == content for path, content in before.items())
    cell, function = json.loads(out)["cells"]
    assert (function["model"], function["scores"]) == ("quick", [12.5])
    logs = [log.read_text() for log in trials.parent.glob("logs/*")]
    assert logs == ["for the log alone\n"] * 5
    assert (cell["dataset"], cell["model"], len(cell["scores"])) == ("tiny", "Held", 1)
    assert str(tmp_path / "cells.py") in (trials.parent / "study.toml").read_text()
    assert not (head.home / "cache/tasks").exists()

    assert not head.get(f"packages/gcs/_ray_pkg_{job}-0.zip").ok
    files = [path.read_bytes() for path in head.home.rglob("*") if path.is_file()]
    seen = b"".join([*files, head.get("jobs/").content, (first + second + out).encode()])
    for secret in (PASSWORD, head.environment["RAY_AUTH_TOKEN"]):
        assert secret.encode() not in seen


def test_a_functions_and_a_commands_inputs_are_checked_on_the_nodes(
    head, submit, tmp_path, monkeypatch
):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/far.py").write_text("import os\nMORE = int(os.environ.get('MORE', 0))")
    (tmp_path / "reads.py").write_text(READS.format(value := head.home / "value"))
    (tmp_path / "cat.sh").write_text(f"echo validation=$(cat {value})")

    def launch(score):
        flags = ["--models=reads.py:reads", "--seeds=1", "--final-seeds=0", "--out=reads", "--json"]
        code, out, err = submit(*flags, "--command=sh cat.sh")
        assert code == 0, err
        assert [cell["scores"] for cell in json.loads(out)["cells"]] == [[score]] * 2
        return err

    value.write_text("10")
    launch(10)
    monkeypatch.setenv("MORE", "1")  # here, where no trial runs
    assert "Nothing is left to train" in launch(10)
    value.write_text("90")
    assert "value changed" in launch(90)


def _listed(submit, job):
    time.sleep(0.5)
    line = next(line for line in submit("--list")[1].splitlines() if job in line)
    return line.replace("pending", "running")


def test_the_jobs_exit_code_comes_back(submit):
    code, out, err = submit("--dataset=listops", "--out=../beside")
    assert (code, out) == (2, "")
    assert err.splitlines()[-1].startswith("Error: --out ../beside would vanish")


@pytest.mark.parametrize(("token", "words"), [("", "needs a token"), ("x", "refused the token")])
def test_a_missing_or_wrong_token(submit, monkeypatch, token, words):
    monkeypatch.setenv("RAY_AUTH_TOKEN", token)
    code, _, err = submit("--dataset=listops")
    assert (code, err.count("\n")) == (1, 1)
    assert words in err


def test_the_token_may_be_in_rays_file(head, submit, monkeypatch, tmp_path):
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    (tmp_path / ".ray").mkdir()
    (tmp_path / ".ray/auth_token").write_text(head.environment["RAY_AUTH_TOKEN"] + "\n")
    assert "jobs" in json.loads(submit("--list", "--json")[1])


def test_a_wrong_address(head, submit):
    for address, expected, words in [
        (f"http://127.0.0.1:{free_ports(1)[0]}", 1, "connection refused"),
        (head.address, 1, "no Ray dashboard answers"),
        (f"{head.dashboard}/elsewhere", 1, "is not a Ray dashboard"),
        ("ray://127.0.0.1:1", 2, "must be the dashboard's address"),
        (f"http://me:{PASSWORD}@127.0.0.1:1", 2, "cannot hold credentials"),
    ]:
        code, _, err = submit("--dataset=listops", address=address)
        assert (code, err.count("\n")) == (expected, 1)
        assert words in err
        assert PASSWORD not in err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--attach=nobody"], "has no job 'nobody'"),
        (["--stop=x", "--dataset=trec"], "--stop starts no search"),
        (["--dataset=trek"], "did you mean trec"),
        (["--dataset=listops", "--models=absent.py:Cell"], "cannot read absent.py"),
    ],
)
def test_mistakes_are_found_before_anything_is_sent(submit, arguments, words):
    before = submit("--list")[1].count("\n")
    code, _, err = submit(*arguments)
    assert code == 2
    assert words in err
    assert submit("--list")[1].count("\n") == before


def test_joining_with_a_wrong_token_fails_at_once(head):
    check = f"from search.backend.joining import *; require_joinable({head.address!r})"
    environment = {**head.environment, "RAY_AUTH_TOKEN": "wrong"}
    result = subprocess.run(
        [sys.executable, "-c", check], env=environment, cwd=CODE_ROOT, capture_output=True
    )
    assert b"refused the token" in result.stderr.splitlines()[-1]
