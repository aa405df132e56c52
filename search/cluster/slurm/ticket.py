"""A ticket: all that a Slurm job needs to run its part of a search.

It may hold passwords. So it travels in the job's environment, which other users cannot read, and
is in no command line and in none of our files.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cptree.errors import InputError
from search.cluster.slurm import tools
from search.cluster.slurm.log import JobLog
from search.source import CODE_ROOT

_VARIABLE = "CPTREE_TICKET"
# Not -m, which would put the working folder first, where a user may have a search.py.
_START = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); import cptree, search, tracking; "
    "del sys.path[0]; from search.commands.slurm_job import main; main()"
)


def program(part: str) -> list[str]:
    """The command line of one of a job's processes: batch, node or launch."""
    return [sys.executable, "-P", "-c", _START, str(CODE_ROOT), part]


@dataclass(frozen=True)
class Ticket:
    name: str  # of the search, and of each of its jobs
    options: list[str]  # for sbatch
    folder: str  # from which it was submitted
    study: str
    flags: dict[str, Any]  # of the launch, as click has parsed them
    config_hash: str
    command: str  # as its user gave it, without credentials
    as_json: bool
    spent: float = 0.0  # seconds, by its earlier jobs
    fruitless: int = 0  # how many jobs in a row have recorded no new trial

    @classmethod
    def take(cls) -> Ticket:
        """Out of this process's environment, so that its children get none."""
        return cls(**json.loads(os.environ.pop(_VARIABLE)))

    @property
    def variables(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self))}

    @property
    def log(self) -> JobLog:
        return JobLog(self.study, self.name)

    def submit(self, *more_options: str) -> str:
        """Gives the job's number."""
        output = str(self.log.path).replace("%", "%%")
        own = [f"--job-name={self.name}", f"--output={output}", "--open-mode=append"]
        options = [*self.options, *own, f"--error={output}", *more_options]
        return re.findall(r"(?m)^\d+", tools.sbatch(program("batch"), options, self.variables))[-1]

    def require_same_config(self) -> None:
        if config_hash(self.flags["config"], self.study) != self.config_hash:
            raise InputError(
                f"{self.flags['config']} has changed since this search was submitted: "
                "submit it again, and it keeps every finished trial"
            )


def config_hash(config: str | None, study: str) -> str:
    """Empty for the study's own file, which every launch writes anew."""
    if not config or Path(config).resolve() == Path(study, "study.toml"):
        return ""
    return hashlib.sha256(Path(config).read_bytes()).hexdigest()
