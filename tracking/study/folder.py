"""The study folder: the one place that says which trials are done.

One launch at a time writes it. Every write is atomic, so readers need no lock.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tracking.errors import StudyError
from tracking.study import files, predictions, winners
from tracking.study.live import Live
from tracking.study.lock import Hold, holder
from tracking.study.own_log import OwnLog
from tracking.study.records import Plan, Snapshot, TrialRecord, digest
from tracking.study.stored import Stored, WrongShape, checked, validated
from tracking.study.traces import Trace

FORMAT = 1
"""Of the folder's layout, and of the files in it that carry no version of their own."""

LARGEST_LOG = 2**21
"""Bytes, of what one trial printed."""

_FILES_NAMED = 20  # in a record
_DESCRIPTION, _PAGE, _LIVE, _REPORT_DUE = "study.json", "report.html", "live.json", "report.due"
_RECORD, _CHECKPOINT, LOG = "trials/{}.json", "checkpoints/{}.bin", "logs/{}.log"
_OWN_LOG = "logs/{}.mlflow.json"


@dataclass(frozen=True)
class _Description:
    id: str


@dataclass(frozen=True)
class _Moment:
    at: float
    live: Live


class Study:
    """Making one touches nothing. Write inside `with study.writing():`."""

    def __init__(self, out: Path | str) -> None:
        self._folder = Path(out).expanduser().resolve()
        self._hold: Hold | None = None

    @classmethod
    def existing(cls, out: Path | str) -> Study:
        study = cls(out)
        if not study.exists:
            raise StudyError(f"there is no study in {study.folder}: name its folder with --out")
        return study

    @property
    def folder(self) -> Path:
        """While the study is being written, this follows a move."""
        if (hold := self._hold) and hold.follow():
            self._folder = hold.folder
        return self._folder

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.folder / _DESCRIPTION)  # noqa: PTH113 (never raises)

    @property
    def id(self) -> str:
        """Stays the same when the folder moves."""
        return self._description().id

    @property
    def page(self) -> Path:
        return self.folder / _PAGE

    @property
    def reported(self) -> bool:
        """Whether the page was written after the last change to a plan."""
        return self.page.is_file() and not (self.folder / _REPORT_DUE).exists()

    @contextlib.contextmanager
    def writing(self) -> Iterator[Study]:
        """Create the study if need be, and keep other launches out. Dying frees it.

        A launch that fails before it has stored anything leaves no new study behind.
        """
        self._spare_users_files()
        self._hold = hold = Hold(self.folder)
        new = not self.exists
        try:
            if new:
                self.save_json(_DESCRIPTION, {"id": uuid.uuid4().hex})
            self._description()
            self._remove_leftovers()
            hold.announce()
            yield self
        except BaseException:
            if new:
                hold.undo_if_only(_DESCRIPTION, _LIVE)
            raise
        finally:
            with contextlib.suppress(OSError, StudyError):
                (self._held_folder() / _LIVE).unlink()
            hold.release()
            self._folder, self._hold = hold.folder, None

    def running_launch(self) -> str | None:
        """Who is writing the study now, in words."""
        return holder(self.folder)

    def read(self, records: bool = True) -> Snapshot:
        """Every plan and record. A damaged one is left out and named in `damaged`."""
        if not self.exists:
            return Snapshot.of([], [])
        self._description()
        damaged: list[str] = []
        read = partial(self._read_all, damaged)
        # Plans first: a plan never names a winner whose search trials are not yet written.
        plans = read("plans", self._plan, "the next launch rewrites it")
        lacks_rows = bool(damaged)
        replaced = read("plans/replaced", self._plan, "it can be deleted")
        trials = read("trials", TrialRecord.from_json, "its trial runs again") if records else []
        return replace(Snapshot.of(plans, trials, damaged, replaced), lacks_rows=lacks_rows)

    def record(self, trial: str) -> TrialRecord | None:
        """None if it is missing or damaged."""
        with contextlib.suppress(OSError, ValueError):
            return TrialRecord.from_json(self._json(_RECORD.format(trial)))
        return None

    def save_plan(self, plan: Plan) -> None:
        """The plan that it replaces is kept if that had another result."""
        name = _plan_name(plan.key)
        if not (self.folder / _REPORT_DUE).exists():
            self._save(_REPORT_DUE, b"")
        with contextlib.suppress(OSError, ValueError):
            old = Plan.from_json(self._json(f"plans/{name}.json"))
            if not plan.keeps(old):
                self.save_json(f"plans/replaced/{name}.{old.result[:8]}.json", old.to_json())
        self.save_json(f"plans/{name}.json", plan.to_json())

    def drop_plan(self, key: tuple[str, str]) -> None:
        self._delete(f"plans/{_plan_name(key)}.json")

    def save_trace(self, trace: Trace) -> None:
        self.save_json(f"traces/{trace.id}.json", asdict(trace))

    def trace(self, id_: str) -> Trace | None:
        """None if it is missing or damaged."""
        found = self.load_json(f"traces/{id_}.json", Trace)
        return found if found and found.id == id_ else None

    def save_own_log(self, trial: str, log: OwnLog) -> None:
        self.save_json(_OWN_LOG.format(trial), vars(log))

    def own_log(self, trial: str) -> OwnLog | None:
        return self.load_json(_OWN_LOG.format(trial), OwnLog)

    def save_parts(self, trial: str, parts: Iterable[tuple[str, int, bytes]]) -> None:
        """Of the files that a trial wrote, each with its name and its offset there."""
        for name, offset, content in parts:
            own = f"own-{name}" if name == predictions.FILE else name
            self._save(f"incoming/{trial}/{own}", content, partial(files.write_at, offset=offset))

    def keep_parts(self, trial: str, final: bool) -> tuple[str, ...]:
        """Put the files that have arrived in their place. Gives the first names."""
        arrived = self._held_folder() / "incoming" / trial
        names = [path.relative_to(arrived) for path in arrived.rglob("*") if path.is_file()]
        files.move_folder(arrived, self.folder / ("finals" if final else "files") / trial)
        names.sort(key=lambda path: (len(path.parts), path))
        return tuple(path.as_posix() for path in names[:_FILES_NAMED])

    def drop_parts(self, trial: str) -> None:
        shutil.rmtree(self.folder / "incoming" / trial, ignore_errors=True)

    def drop_results(self, trial: str) -> None:
        self.drop_checkpoint(trial)
        self._delete(_OWN_LOG.format(trial))
        shutil.rmtree(self.final_folder(trial), ignore_errors=True)

    def save_record(self, record: TrialRecord, saved: Mapping[str, bytes] | None = None) -> None:
        """Store an outcome. Only a trial that may go on keeps its checkpoint.

        What a final run `saved` (its model, and `predictions.FILE`) is written first, so
        that its record vouches for them.
        """
        for name, data in (saved or {}).items():
            self._save(f"finals/{record.id}/{name}", data)
        self.save_json(_RECORD.format(record.id), record.to_json())
        if record.status not in ("stopped", "timed_out"):
            self.drop_checkpoint(record.id)

    def save_checkpoint(self, trial: str, data: bytes) -> None:
        self._save(_CHECKPOINT.format(trial), data)

    def checkpoint(self, trial: str) -> bytes | None:
        return _content(self.folder / _CHECKPOINT.format(trial))

    def has_checkpoint(self, trial: str) -> bool:
        return (self.folder / _CHECKPOINT.format(trial)).is_file()

    def drop_checkpoint(self, trial: str) -> None:
        self._delete(_CHECKPOINT.format(trial))

    def log_path(self, trial: str) -> Path:
        return self.folder / LOG.format(trial)

    def append_log(self, trial: str, data: bytes) -> None:
        """What a trial printed."""
        self._save(LOG.format(trial), data, partial(files.append, most=LARGEST_LOG))

    def save_live(self, live: Live) -> None:
        """For `status`. A failure is left for the next record to report."""
        text = json.dumps({"format": FORMAT, **asdict(_Moment(time.time(), live))})
        with contextlib.suppress(StudyError):
            self._save(_LIVE, text.encode(), partial(files.write_atomically, durable=False))

    def live(self) -> Live | None:
        """What the running launch is doing. A launch that was killed has left nothing here."""
        moment = self.load_json(_LIVE, _Moment) if self.running_launch() else None
        return moment.live.after(max(time.time() - moment.at, 0.0)) if moment else None

    def save_config(self, toml: str) -> None:
        """The `--config` file that reproduces the study."""
        self._save("study.toml", toml.encode())

    def save_page(self, html: str) -> None:
        """The last thing that a launch writes."""
        self._save(_PAGE, html.encode())
        self._delete(_REPORT_DUE)

    def final_folder(self, trial: str) -> Path:
        return self.folder / "finals" / trial

    def predictions(self, trial: str) -> bytes | None:
        return _content(self.final_folder(trial) / predictions.FILE)

    def update_winners(self, records: Mapping[str, TrialRecord]) -> None:
        """An index of the saved models, for programs that read nothing else of the study."""
        snapshot = replace(self.read(records=False), records=records)
        self.save_json("winners.json", winners.index(snapshot))

    def save_json(self, name: str, data: Mapping[str, Any]) -> None:
        self._save(name, json.dumps({"format": FORMAT, **data}, default=dict).encode())

    def load_json(self, name: str, kind: type[Stored]) -> Stored | None:
        """None if the file is missing or damaged."""
        try:
            return validated(kind, checked(self._json(name), f"the study in {self.folder}", FORMAT))
        except (OSError, ValueError):
            return None

    def _save(self, name: str, data: bytes, write: Callable = files.write_atomically) -> None:
        folder = self._held_folder()
        try:
            write(folder / name, data, inside=folder)
        except StudyError:
            if self._held_folder() == folder:
                raise
            self._save(name, data, write)  # it moved just now

    def _json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    def _delete(self, name: str) -> None:
        files.patiently(lambda: (self.folder / name).unlink(missing_ok=True))

    def _held_folder(self) -> Path:
        if self._hold and not self._hold.follow():
            raise StudyError(
                f"{self._folder} was deleted, or moved to another disk, during the launch. If it "
                "was moved, run the same command with --out at its new place to go on",
                exit_code=1,
            )
        return self.folder

    def _spare_users_files(self) -> None:
        """As with `--out .` beside a `study.toml` that was written by hand."""
        if self.exists or os.access(self.folder / "plans", os.F_OK):
            return
        for name in ("study.toml", _PAGE):
            if os.access(self.folder / name, os.F_OK):
                raise StudyError(
                    f"{self.folder} is not a study, and a launch would replace its {name}: "
                    "choose another --out"
                )

    def _description(self) -> _Description:
        if description := self.load_json(_DESCRIPTION, _Description):
            return description
        raise StudyError(
            f"{self._held_folder() / _DESCRIPTION} cannot be read: delete it and launch again; "
            "no trial is lost"
        )

    def _plan(self, data: Any) -> Plan:
        return replace(Plan.from_json(data), folder=str(self.folder))

    def _read_all(
        self, damaged: list[str], kind: str, parse: Callable[[Any], Any], remedy: str
    ) -> list[Any]:
        found = []
        for path in sorted((self.folder / kind).glob("[!.]*.json"), key=str):
            try:
                found.append(parse(json.loads(path.read_bytes())))
            except (OSError, ValueError) as error:
                place = f" at {error.place!r}" if isinstance(error, WrongShape) else ""
                damaged.append(f"{path} is truncated or damaged{place} and was left out; {remedy}")
        return found

    def _remove_leftovers(self) -> None:
        """Of a launch that was killed."""
        self._delete(_LIVE)
        for arrived in self.folder.glob(f"incoming/{'[0-9a-f]' * 20}"):
            shutil.rmtree(arrived, ignore_errors=True)
        for folder in ("", "*/", "plans/replaced/", "finals/*/"):
            for path in self.folder.glob(f"{folder}.{'?' * 32}{files.PARTIAL}"):
                path.unlink(missing_ok=True)


def _plan_name(key: tuple[str, str]) -> str:
    return f"{files.slug(key[0])}.{files.slug(key[1])}.{digest(key)[:8]}"


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
