"""A function's checkpoint: its state, with all else that the trial needs to go on as it would."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tracking.study.own_log import OwnLog
from tracking.study.traces import Trace

LARGEST = 2**30  # bytes of files. A trial with more starts again, which costs only time.


@dataclass(frozen=True)
class Bundle:
    state: bytes
    trace: Trace
    keys: Sequence[str] | None
    generators: Mapping[str, Any] | None
    written: Mapping[str, bytes]  # by its relative path
    folder: Mapping[str, bytes]  # what `trial.folder` held
    folders: Sequence[str]  # that it made by a relative path
    own_log: OwnLog

    def to_bytes(self) -> bytes:
        head = {"trace": asdict(self.trace), "keys": self.keys, "generators": self.generators}
        head |= {
            "written": list(self.written),
            "folder": list(self.folder),
            "folders": self.folders,
            "own_log": vars(self.own_log),
        }
        contents = [json.dumps(head).encode(), self.state, *self.written.values()]
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for place, content in enumerate([*contents, *self.folder.values()]):
                archive.writestr(str(place), content)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes | None) -> Bundle | None:
        """A damaged one is none, and so is one that does not say what its trial had read."""
        try:
            with zipfile.ZipFile(io.BytesIO(data or b"")) as archive:
                contents = iter([archive.read(name) for name in archive.namelist()])
            head, state = json.loads(next(contents)), next(contents)
            written, folder = ({k: next(contents) for k in head[x]} for x in ("written", "folder"))
            if any(Path(name).is_absolute() or ".." in Path(name).parts for name in folder):
                return None
            return cls(
                state,
                Trace(**head["trace"]),
                head["keys"],
                head["generators"],
                written,
                folder,
                head["folders"],
                OwnLog(**head.get("own_log", {})),
            )
        except Exception:
            return None
