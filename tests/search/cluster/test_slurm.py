"""`cptree submit --slurm`, with stand-ins for Slurm's programs, and once with the real ones."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from search.cli import execute
from search.cluster import OUTPUT_MARK
from search.cluster.slurm import batch, tools
from search.cluster.slurm.node import Allotment
from search.cluster.slurm.ticket import Ticket
from search.commands import slurm_job
from search.source import CODE_ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")
PASSWORD = "open-sesame-42"
STAND_INS = {
    "sbatch": """
        [ -e refusal ] && /bin/cat refusal >&2 && exit 1
        printf '%s\\n' "$@" > arguments
        printf '%s' "$CPTREE_TICKET" > ticket
        case "$*" in *--test-only*) echo 'sbatch: Job 7 using 3 processors' >&2;; *) echo 7;; esac
    """,
    "squeue": """
        name=$(/bin/sed -n 's/^--job-name=//p' arguments)
        [ -e queue ] && /bin/sed "s/$/|all|$name/" queue; true
    """,
    "scancel": "echo '7|CANCELLED|1:00|None' > queue",
}


class Slurm:
    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys
        folder.mkdir()
        for name, script in STAND_INS.items():
            (folder / name).write_text(f"#!/bin/sh\ncd '{folder}'\n{script}")
            (folder / name).chmod(0o755)

    def cptree(self, *arguments):
        return execute(["submit", *arguments]), *self._capsys.readouterr()

    def submit(self, *flags, options="--nodes=2"):
        return self.cptree("--slurm", options, "--models=f.py:f", "--detach", *flags)

    def shows(self, state, reason="None", left="1:00:00"):
        (self.folder / "queue").write_text(f"7|{state}|{left}|{reason}\n")

    @property
    def arguments(self):
        return (self.folder / "arguments").read_text().splitlines()

    @property
    def ticket(self):
        return Ticket(**json.loads((self.folder / "ticket").read_text()))


@pytest.fixture
def slurm(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("f.py").write_text("def f(trial): return 1")
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", str(tmp_path / "slurm"))
    before = signal.getsignal(signal.SIGTERM)
    yield Slurm(tmp_path / "slurm", capsys)
    signal.signal(signal.SIGTERM, before)


@pytest.fixture
def lead(slurm, monkeypatch):
    """Runs the last job that was submitted, whose launch does `work` and ends with `code`."""
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n1")

    def run(code, work=lambda: None, left="0:05", **changes):
        def search(ticket, job):
            job.must_end()
            work()
            return code

        slurm.shows("RUNNING", left=left)
        monkeypatch.setattr(batch, "_search", search)
        ended = batch.lead(replace(slurm.ticket, **changes))
        slurm.shows("COMPLETED")
        return ended

    return run


def save_a_checkpoint():
    Path("study/checkpoints").mkdir(exist_ok=True)
    Path(f"study/checkpoints/{os.urandom(4).hex()}.bin").touch()


def went_on(slurm):
    return [word for word in slurm.arguments if word.startswith("--dependency")]


def test_no_text_of_the_users_is_in_the_script_and_no_password_in_a_file(slurm, tmp_path):
    uri = f"--tracking-uri=http://me:{PASSWORD}@127.0.0.1:1"
    code, out, err = slurm.submit(uri, "--out=$(a) %j", options="-N 2 --comment='$(b); c'")
    assert code == 0, err
    script, *options = slurm.arguments
    assert script.startswith("--wrap=exec ") and "$(" not in script
    assert options[:3] == ["-N", "2", "--comment=$(b); c"]
    assert f"--output={tmp_path}/$(a) %%j/slurm/{out.strip()}.log" in options
    assert PASSWORD in slurm.ticket.flags["tracking_uri"]
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "ticket"]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    ("options", "flags", "words"),
    [
        ("--comment='a", [], "no closing quotation"),
        ("--out=x", [], "cannot hold --out"),
        ("-N2 -Jmine", [], "cannot hold -J"),
        ("", ["--address=head:8265"], "cannot go with --address"),
        ("", ["--models=absent.py:f"], "absent.py"),
    ],
)
def test_mistakes_are_found_before_anything_is_submitted(slurm, options, flags, words):
    code, _, err = slurm.submit(*flags, options=options)
    assert (code, err.count("\n")) == (2, 1) and words in err
    assert not Path("study").exists() and not (slurm.folder / "arguments").exists()


@pytest.mark.parametrize("words", ["not on the PATH", "Invalid account", "partition's limit"])
def test_a_job_that_slurm_will_not_run_leaves_nothing_behind(slurm, words):
    if "PATH" in words:
        (slurm.folder / "sbatch").unlink()
    elif "account" in words:
        (slurm.folder / "refusal").write_text("sbatch: error: Invalid account\n")
    else:
        slurm.shows("PENDING", "PartitionTimeLimit")
    code, _, err = slurm.submit()
    assert (code, err.count("\n")) == (2, 1) and words in err
    assert not Path("study").exists()
    assert json.loads(slurm.cptree("--slurm=", "--list", "--json")[1]) == {"jobs": []}


def test_a_dry_run_plans_for_the_jobs_cores_and_submits_nothing(slurm):
    code, out, err = slurm.submit("--dry-run", "--json", "--set=x=1,2")
    assert code == 0 and "hours" in json.loads(out), err
    assert "--test-only" in slurm.arguments and not Path("study").exists()


def test_a_waiting_search_holds_its_study_until_it_is_stopped(slurm):
    name = slurm.submit()[1].strip()
    slurm.shows("PENDING", "Priority")
    assert slurm.cptree("--list")[1].split()[:2] == [name, "pending"]
    assert f"busy with {name}" in slurm.submit()[2]
    assert "Stopped job" in slurm.cptree("--stop", name)[2]
    (slurm.folder / "queue").unlink()  # Slurm has forgotten it.
    assert slurm.cptree("--attach", name)[0] == 130
    assert "no search called '../x'" in slurm.cptree("--attach=../x")[2]


@pytest.mark.parametrize("code", [0, 1, 2])
def test_a_launch_that_ends_by_itself_gives_its_code_and_output(slurm, lead, code):
    def work():
        save_a_checkpoint()
        with slurm.ticket.log.path.open("a") as log:
            log.write(f"{OUTPUT_MARK}the table\na notice\n")

    name = slurm.submit()[1].strip()
    assert lead(code, work) == code and not went_on(slurm)
    log = "Slurm job 7 runs on n1.\na notice\n"
    assert slurm.cptree("--attach", name) == (code, "the table\n", log)


@pytest.mark.parametrize(
    ("left", "after"), [("0:12", "afterok"), ("0:01", "afterany"), ("INVALID", "afterany")]
)
def test_at_the_time_limit_a_job_hands_over_with_the_time_spent(slurm, lead, left, after):
    slurm.submit()
    assert lead(130, save_a_checkpoint, left, spent=100.0) == 0
    assert went_on(slurm) == [f"--dependency={after}:7"] and "--nodes=2" in slurm.arguments
    assert slurm.ticket.spent > 100 and slurm.ticket.log.exit_code() is None


@pytest.mark.parametrize(
    ("reason", "code", "next_job"), [("None", 130, []), ("TimeLimit", 0, ["afterany:7"])]
)
def test_slurm_says_why_a_launch_has_lost_its_ray(slurm, lead, reason, code, next_job):
    def work():
        save_a_checkpoint()
        slurm.shows("COMPLETING", reason)

    slurm.submit()
    assert lead(1, work, left="1:00:00" if next_job else "0:05") == code
    assert [word.partition("=")[2] for word in went_on(slurm)] == next_job


@pytest.mark.parametrize(
    ("work", "fruitless", "words"),
    [(lambda: None, 0, "a longer --time"), (save_a_checkpoint, 9, "10 jobs in a row")],
)
def test_a_search_that_gets_nowhere_ends(slurm, lead, capsys, work, fruitless, words):
    slurm.submit()
    assert lead(130, work, fruitless=fruitless) == 1 and not went_on(slurm)
    assert words in capsys.readouterr().err


def test_an_edited_config_is_not_searched(slurm, lead, capsys):
    Path("mine.toml").write_text("seeds = 2")
    slurm.submit("--config=mine.toml")
    Path("mine.toml").write_text("seeds = 3")
    assert lead(0) == 2
    assert "mine.toml has changed" in capsys.readouterr().err


def test_a_job_that_cannot_see_the_study_is_named(slurm):
    name = slurm.submit()[1].strip()
    slurm.shows("FAILED")
    code, _, err = slurm.cptree("--attach", name)
    assert code == 1 and "cannot see that folder" in err


@pytest.mark.parametrize(("spent", "code"), [(0.0, 2), (50.0, 0)])
def test_only_the_first_job_refuses_a_budget(slurm, monkeypatch, spent, code):
    monkeypatch.setattr("search.backend.connection.Connection.run", lambda *_: sys.exit(0))
    slurm.submit("--budget=1s")
    for name, value in replace(slurm.ticket, spent=spent).variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "argv", ["", "launch", "local", "0"])
    with pytest.raises(SystemExit) as ending:
        slurm_job.main()
    assert ending.value.code == code


def test_a_node_declares_only_what_it_was_given():
    def given(**more):
        return Allotment.of({f"SLURM_{k}": str(v) for k, v in {"CPUS_ON_NODE": 1, **more}.items()})

    assert given(MEM_PER_NODE=1024) == Allotment(1, 0, 2**30)
    assert given(CPUS_ON_NODE=4, MEM_PER_CPU=256) == Allotment(4, 0, 2**30)
    assert given(GPUS_ON_NODE=2, MEM_PER_GPU=512) == Allotment(1, 2, 2**30)
    share = psutil.virtual_memory().total / os.cpu_count()
    assert given().memory == given(MEM_PER_NODE=0).memory == pytest.approx(share)


@pytest.mark.parametrize(
    ("left", "seconds"), [("0:59", 59), ("2-01:00:05", 176_405), ("UNLIMITED", math.inf)]
)
def test_the_time_left_is_read(slurm, left, seconds):
    slurm.submit()
    slurm.shows("RUNNING", left=left)
    assert tools.jobs()[0].seconds_left == seconds


@pytest.mark.slow
def test_a_search_on_a_real_slurm_with_two_nodes():
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged", "unshare", "ip"))):
        pytest.skip("needs Slurm")
    if os.geteuid() or subprocess.run(["unshare", "--net", "--mount", "--pid", "true"]).returncode:
        pytest.skip("needs namespaces")
    check = [sys.executable, CODE_ROOT / "deploy/check_slurm.py", "search"]
    result = subprocess.run(check, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
