"""The one log of a search's jobs. It also says how the search ended, which Slurm soon forgets."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

STOPPED = 130  # as an exit code
_ENDING = re.compile(r"^\[Exit code (\d+)\]\n", re.M)
_BEGINNING = re.compile(r"^Slurm job \d+ runs on ", re.M)


class JobLog:
    def __init__(self, study: str, name: str) -> None:
        self.path = Path(study, "slurm", f"{name}.log")
        self._heading = f"The log of {name}.\n"
        self._made: list[Path] = []

    def create(self) -> None:
        self._made = [folder for folder in self.path.parents if not folder.exists()]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(self._heading)

    def undo(self) -> None:
        """Remove what `create` has made."""
        self.path.unlink()
        with contextlib.suppress(OSError):
            for folder in self._made:
                folder.rmdir()

    def is_shared(self) -> bool:
        """Whether this machine sees the file that the submitter made."""
        return self._whole().startswith(self._heading)

    def begin(self, job: str, nodes: str) -> None:
        self._add(f"Slurm job {job} runs on {nodes}.")

    def end(self, code: int) -> None:
        self._add(f"[Exit code {code}]")

    def text(self) -> str:
        return _ENDING.sub("", self._whole().removeprefix(self._heading))

    def exit_code(self) -> int | None:
        """Of its last job. Slurm may start a job again that had ended, as after preemption."""
        codes = _ENDING.findall(_BEGINNING.split(self._whole())[-1])
        return int(codes[-1]) if codes else None

    def _whole(self) -> str:
        try:
            return self.path.read_text("utf-8", errors="replace")
        except OSError:
            return ""

    def _add(self, line: str) -> None:
        with self.path.open("a") as file:
            print(line, file=file)
