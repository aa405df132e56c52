"""The study folder: the one place that says which trials are done.

One launch at a time writes it. Every write is atomic, so readers need no lock.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from tracking import predictions, selection
from tracking.errors import NewerFormat, StudyError
from tracking.files import PARTIAL, slug, write_atomically, write_failure
from tracking.live import Live
from tracking.records import Plan, Snapshot, TrialRecord, digest

FORMAT = 1
"""Of the folder's layout, and of the files in it that carry no version of their own."""

WINNERS_FORMAT = 1
"""Of `winners.json`, which `cptree.load` reads without this module."""

Stored = TypeVar("Stored")


class Study:
    """Making one touches nothing. Write inside `with study.writing():`."""

    def __init__(self, out: Path | str) -> None:
        self.folder = Path(out).expanduser().resolve()

    @classmethod
    def existing(cls, out: Path | str) -> Study:
        study = cls(out)
        if not study.exists:
            raise StudyError(f"there is no study in {study.folder}: name its folder with --out")
        return study

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.folder / "study.json")  # noqa: PTH113 (never raises)

    @property
    def id(self) -> str:
        """Stays the same when the folder moves."""
        return str(self._description()["id"])

    @property
    def page(self) -> Path:
        return self.folder / "report.html"

    @contextlib.contextmanager
    def writing(self) -> Iterator[Study]:
        """Create the study if need be, and keep other launches out. Dying frees it."""
        self._spare_users_files()
        lock = self._acquire()
        try:
            if not self.exists:
                self._save_json("study.json", {"format": FORMAT, "id": uuid.uuid4().hex})
            self._description()
            self._save_json("launch.json", {"pid": os.getpid(), "host": socket.gethostname()})
            self._remove_partial_files()
            yield self
        finally:
            with contextlib.suppress(OSError):
                (self.folder / "launch.json").unlink()
            lock.release()

    def running_launch(self) -> str | None:
        """Who is writing the study now, in words."""
        holder = self._holder()
        if holder is None:
            return None
        try:
            with FileLock(self.folder / "launch.lock", timeout=0):
                return None
        except Timeout:
            return holder
        except OSError:
            return None

    def read(self) -> Snapshot:
        """Every plan and record. A damaged one is left out and named in `damaged`."""
        if not self.exists:
            return Snapshot.of([], [])
        self._description()
        damaged: list[str] = []
        # Plans first: a plan never names a winner whose search trials are not yet written.
        plans = self._read_all("plans", Plan.from_json, damaged, "the next launch rewrites it")
        replaced = self._read_all("plans/replaced", Plan.from_json, damaged, "delete it")
        records = self._read_all("trials", TrialRecord.from_json, damaged, "its trial runs again")
        return Snapshot.of(plans, records, damaged, replaced)

    def save_plan(self, plan: Plan) -> None:
        """The plan that it replaces is kept if that had another result."""
        name = f"{slug(plan.dataset)}.{slug(plan.row)}.{digest(plan.key)[:8]}"
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            old = Plan.from_json(json.loads((self.folder / f"plans/{name}.json").read_bytes()))
            if old.winner and old.result != plan.result:
                self._save_json(f"plans/replaced/{name}.{old.result[:8]}.json", old.to_json())
        self._save_json(f"plans/{name}.json", plan.to_json())

    def save_live(self, live: Live) -> None:
        """For `status`. It is gone when the launch ends."""
        self._save_json("live.json", {"format": FORMAT, "at": time.time(), "live": asdict(live)})

    def log_path(self, trial: str) -> Path:
        return self.folder / "logs" / f"{trial}.log"

    def append_log(self, trial: str, data: bytes) -> None:
        """What a trial printed."""
        path = self.log_path(trial)
        try:
            path.parent.mkdir(exist_ok=True)
            with path.open("ab") as log:
                log.write(data)
        except OSError as error:
            raise write_failure(path, error) from error

    def save_record(self, record: TrialRecord, files: Mapping[str, bytes] | None = None) -> None:
        """Store an outcome. Only a stopped trial keeps its checkpoint.

        A final run's `files` (its saved model, and `predictions.FILE`) are written first, so
        that its record vouches for them.
        """
        for name, data in (files or {}).items():
            write_atomically(self.final_folder(record.id) / name, data)
        self._save_json(f"trials/{record.id}.json", record.to_json())
        if record.status != "stopped":
            self.drop_checkpoint(record.id)

    def save_checkpoint(self, trial: str, data: bytes) -> None:
        write_atomically(self._checkpoint_path(trial), data)

    def checkpoint(self, trial: str) -> bytes | None:
        try:
            return self._checkpoint_path(trial).read_bytes()
        except OSError:
            return None

    def has_checkpoint(self, trial: str) -> bool:
        return self._checkpoint_path(trial).is_file()

    def drop_checkpoint(self, trial: str) -> None:
        self._checkpoint_path(trial).unlink(missing_ok=True)

    def save_config(self, toml: str) -> None:
        """The `--config` file that reproduces the study."""
        write_atomically(self.folder / "study.toml", toml.encode())

    def final_folder(self, trial: str) -> Path:
        return self.folder / "finals" / trial

    def predictions(self, trial: str) -> bytes | None:
        try:
            return (self.final_folder(trial) / predictions.FILE).read_bytes()
        except OSError:
            return None

    def winner_folder(self, dataset: str | None = None, model: str | None = None) -> Path:
        return self.final_folder(self.winner_run(dataset, model).id)

    def winner_run(self, dataset: str | None = None, model: str | None = None) -> TrialRecord:
        """The final run that stands for a model, or for the best model on validation."""
        snapshot = self.read()
        plans = _narrow(
            selection.current(snapshot.plans), "task", dataset, lambda plan: plan.dataset
        )
        if len(tasks := sorted({plan.dataset for plan in plans})) > 1:
            raise StudyError(f"the study has several tasks; choose --dataset {'|'.join(tasks)}")
        plans = _narrow(plans, "model", model, lambda plan: plan.model)
        runs = selection.standing_runs(plans, snapshot.records)
        if not runs:
            raise StudyError(
                f"{self.folder} has no trained winner{f' for {model}' if model else ''} yet: "
                "finish the search, with --final-seeds 1 or more"
            )
        return runs[0]

    def save_winners(self, snapshot: Snapshot) -> None:
        """An index of the saved models, for programs that read nothing else of the study."""
        tasks: dict[str, dict[str, Any]] = {}
        plans = selection.current(snapshot.plans)
        for dataset in dict.fromkeys(plan.dataset for plan in plans):
            rivals = [plan for plan in plans if plan.dataset == dataset]
            if runs := selection.standing_runs(rivals, snapshot.records):
                models = {run.model: f"finals/{run.id}" for run in runs}
                tasks[dataset] = {"best": runs[0].model, "models": models}
        self._save_json("winners.json", {"format": WINNERS_FORMAT, "tasks": tasks})

    def _spare_users_files(self) -> None:
        """As with `--out .` beside a `study.toml` that was written by hand."""
        if self.exists or os.access(self.folder / "plans", os.F_OK):
            return
        for name in ("study.toml", self.page.name):
            if os.access(self.folder / name, os.F_OK):
                raise StudyError(
                    f"{self.folder} is not a study, and a launch would replace its {name}: "
                    "choose another --out"
                )

    def _acquire(self) -> FileLock:
        # The short wait outlasts a reader that is only checking whether a launch is running.
        lock = FileLock(self.folder / "launch.lock", timeout=0.5, thread_local=False)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise StudyError(
                f"the study in {self.folder} is busy with {self._holder() or 'another launch'}: "
                "wait for it, or choose another --out"
            ) from None
        except FileExistsError:
            raise StudyError(f"cannot write {self.folder}: it is a file, not a folder") from None
        except OSError as error:
            raise write_failure(self.folder, error) from error
        return lock

    def _holder(self) -> str | None:
        with contextlib.suppress(OSError, ValueError, KeyError):
            holder = json.loads((self.folder / "launch.json").read_bytes())
            return f"a launch (process {holder['pid']} on {holder['host']})"
        return None

    def _description(self) -> Mapping[str, Any]:
        path = self.folder / "study.json"
        try:
            description = json.loads(path.read_bytes())
            if description["format"] > FORMAT:
                raise NewerFormat(f"the study in {self.folder}", description["format"], FORMAT)
            return {"id": description["id"]}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StudyError(
                f"{path} cannot be read ({error}): delete it and launch again; no trial is lost"
            ) from error

    def _read_all(
        self, kind: str, parse: Callable[[Any], Stored], damaged: list[str], remedy: str
    ) -> list[Stored]:
        found = []
        for path in sorted((self.folder / kind).glob("[!.]*.json")):
            try:
                found.append(parse(json.loads(path.read_bytes())))
            except (OSError, ValueError, KeyError, TypeError):
                damaged.append(f"{path} is truncated or damaged and was left out; {remedy}")
        return found

    def _remove_partial_files(self) -> None:
        for folder in ("plans", "trials", "checkpoints", "finals/*"):
            for path in self.folder.glob(f"{folder}/.*{PARTIAL}"):
                path.unlink(missing_ok=True)

    def _save_json(self, name: str, data: Mapping[str, Any]) -> None:
        write_atomically(self.folder / name, json.dumps(data, default=dict).encode())

    def _checkpoint_path(self, trial: str) -> Path:
        return self.folder / "checkpoints" / f"{trial}.bin"


def _narrow(
    plans: tuple[Plan, ...], what: str, wanted: str | None, name: Callable[[Plan], str]
) -> tuple[Plan, ...]:
    kept = tuple(plan for plan in plans if wanted in (None, name(plan)))
    if plans and not kept:
        names = ", ".join(sorted({name(plan) for plan in plans}))
        raise StudyError(f"the study has no {what} {wanted!r}; it has {names}")
    return kept
