"""Check `cptree submit --slurm` against a real Slurm with two nodes, on this one machine.

    sudo .venv/bin/python deploy/check_slurm.py [CHECK ...]

Each node gets namespaces of its own, with no route out. It needs Linux, root, iproute2, util-linux
and Debian's slurmctld, slurmd, slurm-client and munge. Some checks wait for a time limit, so all
of them take about ten minutes. They leave nothing behind, unless one fails.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import psutil
from check_cluster import failures, records, require, table, wait_for
from hosts import CHECKOUT, Host, Network, run

NODES = ("n1", "n2")
CONFIG = """
ClusterName=check
SlurmctldHost=laptop
SlurmUser=root
AuthInfo=socket={etc}/munge
StateSaveLocation={etc}/state
SlurmdSpoolDir={etc}/spool-%n
SlurmctldPidFile={etc}/slurmctld.pid
SlurmdPidFile={etc}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
GresTypes=gpu
DefMemPerCPU=1000
NodeName=n[1-2] CPUs=8 RealMemory=16000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES MaxTime=60
"""
FUNCTION = """
import os, time

def f(trial):
    assert "SLURM_NTASKS" not in os.environ
    x, first_job = trial.config["x"], "SLURM_JOB_ID" in os.environ
    first_job = first_job and "SLURM_JOB_DEPENDENCY" not in os.environ
    time.sleep(3600 if first_job and x > 100 else 0.5)
    if trial.final:
        trial.report_test(x % 7 + trial.seed)
    return x % 7 + trial.seed
"""
SEARCH = ["--models=f.py:f", "--device=cpu", "--seeds=2", "--final-seeds=2", "--json"]
QUICK, HANGING = "--set=x=1,2,3", "--set=x=1,2,3,102"  # Over 100, a trial outlasts the first job.


def cptree(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-c", "from search.cli import main; main()", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    with Path("../commands.log").open("a") as log:
        print("$ cptree", *arguments, f"\n{result.stderr}{result.stdout}", file=log)
    return result


def submit(options: str, *flags: str) -> subprocess.CompletedProcess[str]:
    return cptree("submit", "--slurm", options, *SEARCH, *flags)


def detached(options: str, *flags: str) -> str:
    return str(json.loads(submit(options, "--detach", *flags).stdout)["id"])


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout


def queued(name: str) -> list[str]:
    return output("squeue", "--noheader", f"--name={name}", "--format=%A").split()


def start_slurm(folder: Path) -> list[Host]:
    """The nodes share `folder`, but for `login` in it."""
    (etc := folder / "etc").mkdir()
    (folder / "login").mkdir()
    (etc / "slurm.conf").write_text(CONFIG.format(etc=etc))
    (etc / "gres.conf").write_text(f"Name=gpu File={etc}/gpu[0-1]\n")
    for device in ("gpu0", "gpu1"):
        (etc / device).touch()
    (etc / "key").write_bytes(os.urandom(64))
    os.environ["SLURM_CONF"] = str(etc / "slurm.conf")
    network = Network(folder / "login", NODES)
    files = [f"--{kind}-file={etc}/{kind}" for kind in ("key", "log", "pid", "seed")]
    run("munged", "--force", f"--socket={etc}/munge", *files)
    run("slurmctld", "-L", etc / "slurmctld.log")
    own = {"SLURM_CONF": os.environ["SLURM_CONF"]}
    hosts = [Host(network, name, own, sees_source=True, as_root=True) for name in NODES]
    for host in hosts:
        host.start(["slurmd", "-D", "-N", host.name])
    wait_for(lambda: output("sinfo", "--noheader", "--format=%T %D").split() == ["idle", "2"])
    return hosts


def check_search() -> None:
    """The study's name holds what a shell or sbatch would take for code."""
    study = Path("a %j $(touch made) 'b")
    result = submit("--nodes=2 --ntasks=2 --mem=2G --gpus-per-node=1", QUICK, f"--out={study}")
    [[*_, scores, config, _]] = table(result)
    require((config, scores) == ({"x": 3}, [1003, 1004]), "a search gives its table")
    declared = re.findall(r"Node (n\d) has 1 core, 1 GPU and 2.0 GiB", result.stderr)
    require(sorted(declared) == list(NODES), "each node declares what Slurm gave it")
    require("Workers: 2 CPU cores, over 2 nodes" in result.stderr, "the search has both nodes")
    require(not Path("made").exists() and len(records(study)) == 8, "the study's name stays text")
    left = " ".join(path.name for path in Path("../tmp").glob("cptree-*"))
    require(not left, f"no temporary folder is left, also of jobs that Slurm had killed {left}")


def check_refusals() -> None:
    for options, words in [
        ("--nodse=2", "unrecognized option"),
        ("nodes=2", "not permitted"),
        ("--partition=none", "partition"),
        ("--time=2:00:00", "beyond its partition's limits"),
    ]:
        result = submit(options, QUICK, "--out=refused")
        clear = result.returncode == 2 and result.stderr.count("\n") == 1 and words in result.stderr
        require(clear and not Path("refused").exists(), f"{options} is refused in one line")
    hidden = submit("", QUICK, "--out=../login/study")
    require("cannot see that folder" in hidden.stderr, "a study that nodes cannot see is named")
    plan = submit("--ntasks=3", QUICK, "--dry-run", "--out=refused")
    require(json.loads(plan.stdout) and not Path("refused").exists(), "a dry run leaves nothing")


def check_time_limit() -> None:
    """Two searches share both nodes. One meets its limit, and the other's is cut under it."""
    limit = detached("--nodes=2 --time=2", HANGING, "--out=limit", "--budget=1h")
    cut = detached("--nodes=2 --ntasks=3 --time=30", HANGING, "--out=cut")
    wait_for(lambda: len(records(Path("cut"))) == 6)
    require(queued(limit) and queued(cut), "two searches share the nodes")
    check_privacy()
    run("scontrol", "update", f"JobId={queued(cut)[0]}", "TimeLimit=1")
    expected = table(cptree("launch", *SEARCH, HANGING, "--out=local"))
    for study, name in (("limit", limit), ("cut", cut)):
        result = cptree("submit", "--attach", name)
        require(result.stderr.count(" runs on ") == 2, f"{study}: it goes on in a second job")
        require("already in the study" in result.stderr, f"{study}: that keeps the first's trials")
        require(table(result) == expected, f"{study}: it ends with the table of a local run")


def check_privacy() -> None:
    tokens, lines = set(), []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            lines.append(" ".join(process.cmdline()))
            tokens.add(process.environ().get("RAY_AUTH_TOKEN"))
    tokens.discard(None)
    require(len(tokens) == 2, "each search has a token of its own")
    files = [path for path in Path("..").rglob("*") if path.is_file()]
    seen = "\n".join(lines).encode() + b"".join(map(content, files))
    require(not any(str(token).encode() in seen for token in tokens), "no file or command has it")
    address = re.findall(r" launch (\S+:\d+) ", "\n".join(lines))[0]
    stranger = cptree("launch", *SEARCH, QUICK, f"--address={address}", "--out=stranger")
    require("token" in stranger.stderr and stranger.returncode == 1, "Ray refuses a user without")


def content(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        return path.read_bytes()
    return b""


def check_endings() -> None:
    short = detached("--time=1", "--set=x=101", "--out=short")
    for how in ("stop", "scancel"):
        name = detached("--nodes=2" if how == "scancel" else "", HANGING, f"--out={how}")
        wait_for(lambda study=Path(how): bool(records(study)))
        cptree("submit", "--stop", name) if how == "stop" else run("scancel", *queued(name))
        result = cptree("submit", "--attach", name)
        stopped = result.returncode == 130 and "was stopped" in result.stderr
        require(stopped and not queued(name), f"after {how} the search says so, and no job follows")
    result = cptree("submit", "--attach", short)
    told = result.returncode == 1 and "longer --time" in result.stderr
    require(told and not queued(short), "no job follows one that has saved nothing")


CHECKS: dict[str, Callable[[], None]] = {
    "refusals": check_refusals,
    "time-limit": check_time_limit,
    "endings": check_endings,
    "search": check_search,
}


def check(folder: Path, names: list[str]) -> None:
    (folder / "tmp").mkdir(mode=0o1777)
    os.environ.update(HOME=str(folder / "home"), TMPDIR=str(folder / "tmp"))
    hosts = start_slurm(folder)
    (folder / "project").mkdir()
    os.chdir(folder / "project")
    Path("f.py").write_text(FUNCTION)
    for name in names:
        CHECKS[name]()
    for host in hosts:
        require(not host.tried_to_leave(), f"nothing on {host.name} sought an address outside")


def main() -> None:
    if os.getpid() == 1:  # When this process ends, the kernel ends every other in its namespace.
        check(Path(sys.argv[1]), sys.argv[2:])
        raise SystemExit(f"{len(failures)} checks failed" if failures else 0)
    if os.geteuid():
        raise SystemExit("Error: making namespaces needs root")
    if unknown := set(sys.argv[1:]) - CHECKS.keys():
        raise SystemExit(
            f"Error: there is no check {unknown.pop()}: choose from {', '.join(CHECKS)}"
        )
    folder = tempfile.mkdtemp(dir="/tmp", prefix="s")  # Short, as a socket's path must be.
    spaces = ("--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child")
    command = ["unshare", *spaces, sys.executable, __file__, folder, *(sys.argv[1:] or CHECKS)]
    kept = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
    if subprocess.run(command, env={**kept, "PYTHONPATH": str(CHECKOUT)}).returncode:
        raise SystemExit(f"The logs are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
