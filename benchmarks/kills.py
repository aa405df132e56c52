"""Kill a search's processes at seeded random moments, and compare it with a calm one.

Further arguments go to `cptree launch`:

python benchmarks/kills.py --kills 30
python benchmarks/kills.py --kills 200 --models benchmarks/kills.py:climb --seeds 300
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import psutil

from tracking.study.folder import Study

LAUNCH = (sys.executable, str(Path(__file__).resolve().parents[1] / "search" / "launch.py"))
SEARCH = ["--dataset=listops", f"--models=child-sum,{__file__}:climb", "--set=d=24,32,48"]
SEARCH += ["--seeds=12"]
BLOWS = [
    ("worker", signal.SIGKILL),
    ("driver", signal.SIGINT),
    ("writer", signal.SIGKILL),
    ("raylet", signal.SIGKILL),
    ("group", signal.SIGTERM),  # the launch's process group, as from `timeout`
    ("worker", signal.SIGTERM),
    ("driver", signal.SIGKILL),
    ("worker", signal.SIGKILL),
    ("writer", signal.SIGTERM),
    ("worker", signal.SIGTERM),
    ("driver", signal.SIGTERM),
    ("worker", signal.SIGKILL),
    ("gcs", signal.SIGKILL),
    ("worker", signal.SIGKILL),
    ("trial", signal.SIGKILL),
    ("keeper", signal.SIGKILL),
    ("trial", signal.SIGTERM),
]
SIGNS = {  # in a process's command line
    "worker": "ray::Worker",
    "keeper": "search.models.isolated.keeper",
    "trial": "search.models.isolated.host",  # or the process that it was forked from
    "writer": "tracking.mlflow.process",
    "raylet": "--raylet_socket_name",
    "gcs": "/gcs_server ",
}


def climb(trial: Any) -> None:
    """A training function whose every score depends on all the epochs before it."""
    score = float(trial.restored or 0)
    for epoch in trial.epochs():
        time.sleep(0.1)
        # Its global generator and its files must come back with its state.
        with Path("steps.txt").open("a") as steps:
            score += random.uniform(-1, trial.config["d"]) + steps.tell()
            steps.write(".")
        trial.report(validation=score)
        trial.save(repr(score).encode())
        if epoch >= 12:
            break
    if trial.final:
        trial.report_test(score)


class Launch:
    """A launch in a process of its own. A mark in the environment finds all that it starts."""

    def __init__(
        self, arguments: Sequence[str], out: Path, program: Sequence[str] = LAUNCH
    ) -> None:
        self.out = out
        self._mark = uuid.uuid4().hex
        self._logs = [out.with_suffix(ending) for ending in (".out", ".err")]
        marked = {**os.environ, "CPTREE_KILLS_MARK": self._mark, "CPTREE_CHECKPOINT_SECONDS": "0.3"}
        with self._logs[0].open("w") as stdout, self._logs[1].open("w") as stderr:
            command = [*program, *arguments, "--out", str(out), "--json"]
            self.driver = subprocess.Popen(
                command, env=marked, stdout=stdout, stderr=stderr, process_group=0
            )

    @property
    def log(self) -> str:
        return self._logs[1].read_text()

    def table(self) -> list[dict[str, Any]]:
        assert self.driver.wait() == 0, self.log
        keys = ("dataset", "model", "config", "scores", "validation", "configs_done")
        cells = json.loads(self._logs[0].read_text())["cells"]
        return [{key: cell.get(key) for key in keys} for cell in cells]

    def processes(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("CPTREE_KILLS_MARK") == self._mark:
                    found.append(process)
        return found

    def named(self, victim: str) -> list[psutil.Process]:
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if SIGNS[victim] in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def strike(self, victim: str, number: int, chance: random.Random) -> bool:
        """Whether there was such a process."""
        if victim in ("driver", "group"):
            (os.kill if victim == "driver" else os.killpg)(self.driver.pid, number)
            return True
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            chance.choice(self.named(victim)).send_signal(number)
            return True
        return False

    def survivors(self, patience: float = 30) -> list[psutil.Process]:
        deadline = time.monotonic() + patience
        while (left := self.processes()) and time.monotonic() < deadline:
            time.sleep(0.2)
        return left

    def wait_for_writes(self, count: int) -> None:
        """Moments are counted in writes, so that they fall inside the search on any machine."""
        last = self._files()
        while count and self.driver.poll() is None:
            time.sleep(0.05)
            if (now := self._files()) != last:
                last, count = now, count - 1

    def _files(self) -> list[int]:
        folders = (self.out / "trials", self.out / "checkpoints")
        return [folder.stat().st_mtime_ns for folder in folders if folder.exists()]


@dataclass
class Ordeal:
    table: list[dict[str, Any]] = field(default_factory=list)
    blows: Counter[str] = field(default_factory=Counter)
    finished_at: dict[str, float] = field(default_factory=dict)


def disturbed(
    arguments: Sequence[str], out: Path, kills: int, seed: int, writes: tuple[int, int] = (0, 12)
) -> Ordeal:
    """Strike `kills` times, starting the same command again whenever the driver is gone."""
    chance, ordeal, launch = random.Random(seed), Ordeal(), Launch(arguments, out)
    try:
        while ordeal.blows.total() < kills:
            victim, number = BLOWS[ordeal.blows.total() % len(BLOWS)]
            count = max(chance.randint(*writes), victim != "driver")
            launch.wait_for_writes(count)
            time.sleep(chance.uniform(0, 0.3) if count else chance.uniform(1, 10))  # or in start-up
            if launch.driver.poll() is not None:
                if "Ray did not start" not in launch.log:  # which a busy machine can cause
                    break
                launch = Launch(arguments, out)
                continue
            if not launch.strike(victim, number, chance):
                continue
            ordeal.blows[f"{number.name} to the {victim}"] += 1
            if victim not in ("worker", "writer", "keeper", "trial"):
                _require_clean_end(launch, victim, number, ordeal)
                launch = Launch(arguments, out)
        ordeal.table = launch.table()
    finally:
        launch.driver.kill()
    assert not launch.survivors()
    _require_no_reruns(out, ordeal)
    return ordeal


def _require_clean_end(launch: Launch, victim: str, number: int, ordeal: Ordeal) -> None:
    code = launch.driver.wait(60)
    if (victim, number) != ("driver", signal.SIGKILL) and code and "Plan" in launch.log:
        assert code == (130 if victim in ("driver", "group") else 1), (code, launch.log)
        assert "same command" in launch.log and "Traceback" not in launch.log, launch.log
    assert not (left := launch.survivors()), [process.name() for process in left]
    _require_no_reruns(launch.out, ordeal)


def _require_no_reruns(out: Path, ordeal: Ordeal) -> None:
    now = {id_: r.ended_at for id_, r in Study(out).read().records.items() if r.finished}
    assert ordeal.finished_at.items() <= now.items(), "a finished trial was lost or ran again"
    ordeal.finished_at = now


def mlflow_runs(out: Path) -> Counter[tuple[str, str]]:
    """How often each (trial, status) stands in the study's MLflow database."""
    query = """SELECT value, status FROM runs JOIN tags USING (run_uuid)
               WHERE key = 'trial_id' AND lifecycle_stage = 'active'"""
    with contextlib.closing(sqlite3.connect(out / "mlflow.db")) as database:
        running = database.execute("SELECT count(*) FROM runs WHERE status = 'RUNNING'")
        assert running.fetchone() == (0,), "a run stayed RUNNING"
        return Counter(database.execute(query))


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--kills", default=30, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.argument("arguments", nargs=-1)
def main(kills: int, seed: int, arguments: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        calm, rough = Path(folder, "calm"), Path(folder, "rough")
        undisturbed = Launch([*SEARCH, *arguments], calm)
        try:
            ordeal = disturbed([*SEARCH, *arguments], rough, kills, seed, (0, 4))
            expected, runs = undisturbed.table(), mlflow_runs(rough)
        finally:
            undisturbed.driver.kill()
    print(f"{ordeal.blows.total()} kills: {dict(ordeal.blows)}")
    print(f"{len(ordeal.finished_at)} finished trials, none lost or run twice; no process left")
    same = ordeal.table == expected
    once = all(runs[trial, "FINISHED"] == 1 for trial in ordeal.finished_at)
    once &= len({trial for trial, _ in runs}) == runs.total()
    print(f"the table of the undisturbed search: {same}")
    print(f"exactly one finished MLflow run for each trial: {once}")
    sys.exit(not (same and once and ordeal.blows.total() == kills))


if __name__ == "__main__":
    main()
