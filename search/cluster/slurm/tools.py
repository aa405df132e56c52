"""Slurm's own programs: sbatch, squeue, scancel and scontrol. None is run through a shell."""

from __future__ import annotations

import math
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cptree.errors import InputError
from search.cluster.client import Unreachable
from search.errors import SearchError

_SECONDS = 120
_OURS = (
    *("--job-name", "--output", "--error", "--input", "--open-mode", "--chdir", "--export"),
    *("--wrap", "--array", "--wait", "--test-only", "--clusters", "--signal"),
    *("-J", "-o", "-e", "-i", "-D", "-a", "-W", "-M"),
)
# What a surrounding job has set, or what would change these programs' answers.
_FOREIGN = re.compile(
    r"(SLURM(?!_CONF|_JWT)|SLURMD|SRUN|SQUEUE|SCANCEL)_.*|SBATCH_(WAIT|ARRAY_INX|CLUSTERS|SIGNAL)"
    r"|(CUDA|ROCR)_VISIBLE_DEVICES"
)
_ENDED = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"


class Refused(SearchError):
    """By one of Slurm's programs, in its own words."""


@dataclass(frozen=True)
class SlurmJob:
    number: str
    state: str
    seconds_left: float
    reason: str  # why it waits, or why it has ended
    partitions: str  # joined by commas
    name: str

    @property
    def ended(self) -> bool:
        return self.state in _ENDED.split()


def split_options(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--slurm cannot be split into words: {str(error).lower()}") from None
    for word in words:
        flag = word.partition("=")[0] if word.startswith("--") else word[:2]
        # sbatch takes any start of an option's name for that option.
        if word == ":" or any(ours.startswith(flag) and len(flag) > 1 for ours in _OURS):
            raise InputError(f"--slurm cannot hold {flag}, since cptree arranges that itself")
    return words


def sbatch(command: Sequence[str], options: Sequence[str], variables: Mapping[str, str]) -> str:
    """Gives all that it has said. The job's number is a line of that."""
    # With --wrap first, a stray word among the options is refused, and is not run as a script.
    script = f"--wrap=exec {shlex.join(command)}"
    return _run(["sbatch", script, *options, "--parsable", "--export=ALL"], variables)


def jobs(name: str | None = None) -> list[SlurmJob]:
    """This user's, the oldest first. Slurm forgets a job some minutes after its end."""
    columns = ["--noheader", "--sort=V,i", "--format=%A|%T|%L|%r|%P|%j"]
    named = [f"--name={name}"] if name else []
    try:
        lines = _run(["squeue", "--me", "--all", "--states=all", *columns, *named]).splitlines()
    except Refused as error:
        raise Unreachable(str(error)) from None
    rows = (line.split("|", 5) for line in lines if line.count("|") >= 5)
    return [SlurmJob(number, state, _seconds(left), *rest) for number, state, left, *rest in rows]


def cancel(name: str) -> None:
    _run(["scancel", f"--user={os.getuid()}", f"--name={name}"])


def addresses(nodes: str) -> dict[str, str]:
    """By name, for a list such as n[1-4]. Slurm's name for a node need not be its host's."""
    found = _run(["scontrol", "--all", "--oneliner", "show", "node", nodes])
    return dict(re.findall(r"^NodeName=(\S+) .*?\bNodeAddr=(\S+)", found, re.M))


def _seconds(time: str) -> float:
    """From [DAYS-][HOURS:]MINUTES:SECONDS. Slurm calls a time that has passed INVALID."""
    if not time[:1].isdigit():
        return 0.0 if time == "INVALID" else math.inf
    parts = reversed(re.split("[-:]", time))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86_400), strict=False))


def _run(command: Sequence[str], variables: Mapping[str, str] | None = None) -> str:
    own = {name: value for name, value in os.environ.items() if not _FOREIGN.fullmatch(name)}
    try:
        result = subprocess.run(
            command,
            env={**own, **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_SECONDS,
        )
    except FileNotFoundError:
        raise InputError(
            f"{command[0]} is not on the PATH: run this on a login node of the Slurm cluster"
        ) from None
    except subprocess.TimeoutExpired:
        raise Refused(f"{command[0]} had no answer from Slurm in {_SECONDS} s") from None
    if result.returncode:
        said = re.sub(r"(?m)^\w+: (error: )?|^Try .*", "", result.stdout).strip().splitlines()
        raise Refused(f"{command[0]} failed: {'; '.join(said)}")
    return result.stdout
