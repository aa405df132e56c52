"""Run docker-compose.yml's own commands without Docker, and check a search on that cluster.

    sudo .venv/bin/python deploy/check_cluster.py [NEW_FOLDER]

PostgreSQL, MLflow, a Ray head and two workers each get namespaces of their own. It needs Linux,
root, iproute2, util-linux, PostgreSQL's server and `pip install "mlflow[db]"`. It leaves nothing
behind but the folder, which holds every host's disk and log.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from hosts import CHECKOUT, HOME, Host, Network
from make_env import add_secrets

SERVICES = {
    "postgres": "postgres",
    "mlflow": "mlflow",
    "head": "head",
    "worker-1": "worker",
    "worker-2": "worker",
}
SEARCH = [
    *("--dataset=listops", "--models=child-sum,binary-cp", "--set=d=16,24", "--set=r=8"),
    *("--seeds=4", "--final-seeds=2", "--max-epochs=2", "--json"),
]
TRIALS = 20
HEAD, MLFLOW = "--address=http://head:8265", "--tracking-uri=http://mlflow:5000"

# As Compose restarts a service. On a busy machine Ray sometimes gives up while it starts.
RESTARTING = ("sh", "-c", '"$@" || "$@" || "$@"', "restart")

# What PostgreSQL's image does before it starts the server.
POSTGRES = f"""
set -e
initdb -D data -U "$POSTGRES_USER" --pwfile=<(echo "$POSTGRES_PASSWORD") -A scram-sha-256
echo "host all all all scram-sha-256" >> data/pg_hba.conf
echo "CREATE DATABASE $POSTGRES_DB" | postgres --single -D data postgres
exec postgres -D data -h '*' -k {HOME}/tmp
"""

failures: list[str] = []


def require(condition: object, claim: str) -> None:
    print("ok    " if condition else "FAILED", claim, flush=True)
    if not condition:
        failures.append(claim)


def read_compose(variables: Mapping[str, str]) -> dict[str, Any]:
    text = (CHECKOUT / "docker-compose.yml").read_text()
    text = re.sub(r"\$\{(\w+):[-?](.*?)\}", lambda m: variables.get(m[1], m[2]), text)
    return dict(yaml.safe_load(text)["services"])


def start_cluster(folder: Path, variables: Mapping[str, str]) -> dict[str, Host]:
    network, compose, hosts = Network(folder, list(SERVICES)), read_compose(variables), {}
    for name, kind in SERVICES.items():
        service = compose[kind]
        host = hosts[name] = Host(network, name, service["environment"], kind != "worker")
        process = host.start([*RESTARTING, *service.get("command", ["bash", "-c", POSTGRES])])
        host.wait_until(service["healthcheck"]["test"][1:], process)
        require(process.poll() is None, f"{name} passes its health check")
    return hosts


class Laptop:
    def __init__(self, folder: Path, token: str) -> None:
        self.folder = folder / "laptop"
        self.folder.mkdir()
        home = {"HOME": str(self.folder), "CPTREE_CACHE": str(self.folder / "cache")}
        self._environment = {"PATH": os.environ["PATH"], "RAY_AUTH_TOKEN": token, **home}

    def cptree(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        return self.run("cptree", *arguments, **variables)

    def run(self, *command: str, **variables: str) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            command,
            env=self._environment | variables,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=1800,
        )
        with (self.folder.parent / "laptop.log").open("a") as log:
            print("$", *command[:3], f"…\n{result.stderr}{result.stdout}", file=log)
        return result

    def detached(self, *arguments: str) -> str:
        return str(json.loads(self.cptree("submit", HEAD, "--detach", *arguments).stdout)["id"])


def table(result: subprocess.CompletedProcess[str]) -> list[list[Any]]:
    if result.returncode:
        raise SystemExit(f"cptree failed:\n{result.stderr}")
    keys = ("dataset", "model", "mean", "std", "scores", "config", "configs_done")
    return [[cell[key] for key in keys] for cell in json.loads(result.stdout)["cells"]]


def records(study: Path) -> dict[str, dict[str, Any]]:
    return {path.stem: json.loads(path.read_text()) for path in study.glob("trials/*.json")}


def wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 1200
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("the search makes no progress: see the job's log on the head's disk")
        time.sleep(0.1)


def check_refusals(laptop: Laptop) -> None:
    wrong = laptop.cptree("submit", "--address=http://head:8266", *SEARCH)
    require("no Ray dashboard answers" in wrong.stderr, "a wrong address is named")
    missing = laptop.cptree("submit", HEAD, *SEARCH, RAY_AUTH_TOKEN="")
    require("needs a token" in missing.stderr, "a missing token is named")
    outside = laptop.cptree("launch", "--address=head:6379", *SEARCH)
    require("not a node" in outside.stderr, "`launch --address` from outside is sent to `submit`")
    by_number = MLFLOW.replace("mlflow:", "10.213.0.3:")
    refused = laptop.cptree("submit", HEAD, by_number, "--out=refused", *SEARCH)
    require(
        refused.returncode == 2 and "--allowed-hosts" in refused.stderr,
        "a tracking server that refuses a real call ends the job, with its exit code",
    )


def check_lost_worker(laptop: Laptop, hosts: Mapping[str, Host], expected: object) -> None:
    study = hosts["head"].home / "studies/lost"
    job = laptop.detached(MLFLOW, "--out=lost", *SEARCH)

    def halfway() -> bool:
        done = records(study).values()
        return len(done) >= TRIALS // 2 and len({record["host"] for record in done}) == 2

    wait_for(halfway)
    hosts["worker-2"].kill()
    before = len(records(study))
    require(before < TRIALS, f"both workers trained, and one is killed after {before} of {TRIALS}")
    result = laptop.cptree("submit", HEAD, "--attach", job)
    require("Lost the worker" in result.stderr, "the job notices the loss")
    require(table(result) == expected, "it gives the table of the local run")
    require(len(records(study)) == TRIALS, "the study on the head has each trial once")
    report = laptop.cptree("report", MLFLOW, "--study=lost", "--json")
    require(table(report) == expected, "the laptop gets the same table from MLflow")
    require(any(hosts["mlflow"].home.rglob("weights.safetensors")), "MLflow has the weights")
    kept = [path for name in ("studies", "cache") for path in hosts["worker-1"].home.glob(name)]
    require(not kept, "the workers kept no study and no cache")


def check_stop(laptop: Laptop, head: Host, password: str, expected: object) -> None:
    study = head.home / "studies/stopped"
    database = f"--tracking-uri=postgresql+psycopg2://mlflow:{password}@postgres/mlflow"
    arguments = [database, "--out=stopped", *SEARCH]
    job = laptop.detached(*arguments)
    wait_for(lambda: len(records(study)) >= 4)
    laptop.cptree("submit", HEAD, "--stop", job)
    stopped, before = laptop.cptree("submit", HEAD, "--attach", job), records(study)
    require(stopped.returncode == 130 and "was stopped" in stopped.stderr, "a stopped job says so")
    require(table(laptop.cptree("submit", HEAD, *arguments)) == expected, "it resumes")
    same = before.items() <= records(study).items() and len(before) < TRIALS
    require(same, f"the {len(before)} trials from before the stop did not run again")


def check_other_ways_in(laptop: Laptop, head: Host) -> None:
    tiny = ["--dataset=listops", "--models=child-sum", "--set=d=16", "--max-epochs=1"]
    tiny += ["--seeds=1", "--final-seeds=1"]
    joined = head.succeeds(["cptree", "launch", "--address=head:6379", "--out=joined", *tiny])
    hosts = {record["host"] for record in records(head.home / "joined").values()}
    require(joined and hosts == {"worker-1"}, "`launch --address` works on a node")
    job = ["ray", "job", "submit", HEAD, f"--working-dir={CHECKOUT}"]
    result = laptop.run(*job, "--", "python", "search/launch.py", *tiny)
    kept = records(head.home / "studies/study")
    require(kept and not result.returncode, "`ray job submit` works, and its study lasts")


def files_with(secret: str, folder: Path) -> Iterator[Path]:
    for path in folder.rglob("*"):
        if path.is_file() and path.name != ".env" and secret.encode() in path.read_bytes():
            yield path


def check_secrets(folder: Path, hosts: Mapping[str, Host], secrets: Mapping[str, str]) -> None:
    dump = ["pg_dump", "--host=postgres", "--username=mlflow", "--file=dump.sql", "mlflow"]
    require(hosts["postgres"].succeeds(dump), "MLflow's database is dumped")
    for name, secret in secrets.items():
        found = " ".join(map(str, files_with(secret, folder)))
        require(not found, f"{name} is in no log, record or file of any host {found}")


def check(folder: Path) -> None:
    add_secrets(folder / ".env")
    secrets = dict(line.split("=") for line in (folder / ".env").read_text().split())
    hosts = start_cluster(folder, {**secrets, "CPTREE_WORKER_CPUS": "1"})
    laptop = Laptop(folder, secrets["RAY_AUTH_TOKEN"])
    check_refusals(laptop)
    # With a cache of its own, so that the head has to prepare the task for itself.
    local = laptop.cptree("launch", *SEARCH, CPTREE_CACHE=str(laptop.folder / "local-cache"))
    expected = table(local)
    check_lost_worker(laptop, hosts, expected)
    laptop.cptree("prepare", "--dataset=listops")  # From now on it travels with the job.
    check_stop(laptop, hosts["head"], secrets["POSTGRES_PASSWORD"], expected)
    check_other_ways_in(laptop, hosts["head"])
    check_secrets(folder, hosts, secrets)


def main() -> None:
    if os.getpid() == 1:  # When this process ends, the kernel ends every other in its namespace.
        check(Path(sys.argv[1]))
        raise SystemExit(f"{len(failures)} checks failed" if failures else 0)
    if os.geteuid():
        raise SystemExit("Error: making namespaces needs root")
    folder = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp(prefix="cptree-cluster-"))
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise SystemExit(f"Error: {folder} is not empty")
    print(f"Disks and logs: {folder}", flush=True)
    programs = [
        Path(sys.executable).parent,
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1:],
    ]
    os.environ["PATH"] = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
    spaces = ("--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child")
    os.execvp("unshare", ["unshare", *spaces, sys.executable, __file__, str(folder.resolve())])


if __name__ == "__main__":
    main()
