"""A user's project, and the inputs that a trace names in it.

An input is `KIND:NAME`. A file is named as the code reached it: from the working folder, from
`{home}`, from a variable such as `{$TMPDIR}`, or in full. So a project that has moved keeps its
trials.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from search.isolation import hashes
from search.isolation.hashes import ABSENT
from search.isolation.inside.places import beneath
from search.isolation.modules import code_hash
from tracking.study.records import digest
from tracking.study.traces import Trace

CHANGING = "changing"  # the value of what changed while its trial ran
_HOME = "{home}"
_FOLDER_VARIABLES = ("SLURM_TMPDIR", "PBS_JOBFS", "TMPDIR", "HOME")
_CODE = ("script", "module", "name")
_FILES = (*_CODE, "file", "made", "files", "exists", "listing", "link")
# Where and by whom a search is run, and what is set by whatever runs it.
_INCIDENTAL = re.compile(
    r"(SLURM(?!_ARRAY_TASK_ID)|SLURMD|PBS(?!_ARRAY_?I)|LSB|SSH|TMUX|RAY|CPTREE)(_.*)?"
    r"|.*(JOB_?ID|HOSTNAME|_VISIBLE_DEVICES)|TERM|TERM_(PROGRAM|SESSION).*|STY"
    r"|DISPLAY|HOST|USER|USERNAME|LOGNAME|HOME|USERPROFILE|PWD|OLDPWD|SHELL|SHLVL|TMPDIR|_"
    r"|PATH|LD_LIBRARY_PATH|PYTHONPATH|PYTHONHASHSEED|(PET_)?MASTER_PORT"
    r"|(OMP|MKL|OPENBLAS|NUMBA|NUMEXPR|RAYON|JULIA|POLARS|TF)_\w*THREADS|LOKY_MAX_CPU_COUNT"
    r"|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|GOMP_SPINCOUNT"
)
# These count only where the user's own code asks for them by name.
_USUAL = re.compile(
    r"(SBATCH|SRUN|LSF|SGE(?!_TASK_ID)|KUBERNETES|KUBERAY|XDG|LC|DBUS|VSCODE|ITERM|KITTY|GNOME|KONSOLE"
    r"|VTE|WT|WSL|JPY|CONDA|PYENV|PYTEST|TUNE|MLFLOW|KMP|TORCHINDUCTOR|NVIDIA|BASH|COV_CORE)(_.*)?"
    r"|PYTHON.*|_.*|VIRTUAL_ENV.*|.*(_NUM_THREADS|(?i:_proxy)|TOKEN|SECRET|PASSWORD|_KEY|_KEY_ID)"
    r"|LD_PRELOAD|TEMP|TMP|MAIL|LANG|LANGUAGE|COLUMNS|LINES|(NO_|FORCE_|CLI)COLOR|COLORTERM|PS1"
    r"|COLORFGBG|LS_COLORS|WINDOW|WINDOWID|GPG_TTY|KRB5CCNAME|MPLBACKEND|DGLBACKEND|SPT_NOENV"
    r"|PL_DISABLE_FORK|DO_NOT_TRACK"
)


def counts(variable: str, by_user: bool) -> bool:
    return not (_INCIDENTAL.fullmatch(variable) or (not by_user and _USUAL.fullmatch(variable)))


def inherited() -> list[str]:
    return sorted(name for name in os.environ if counts(name, by_user=False))


@dataclass(frozen=True, eq=False)
class Project:
    folder: str  # from which the search was launched
    home: str  # the folder of the code, or of the package that holds it
    path: Sequence[str] = ()  # further folders of the user's modules
    sources: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # by absolute path
    entry: str = ""  # a hash of which code is to be run

    def name(self, path: str, relative: bool, asked: Collection[str] = ()) -> str:
        """`asked` are the variables that the code has read."""
        if relative:
            return Path(os.path.relpath(path, self.folder)).as_posix()
        anchors = {f"{{${v}}}": os.environ.get(v, "") for v in _FOLDER_VARIABLES if v in asked}
        for anchor, folder in {_HOME: self.home, **anchors}.items():
            if folder and beneath(path, folder):
                return f"{anchor}/{Path(os.path.relpath(path, folder)).as_posix()}"
        return path

    def locate(self, key: str) -> str | None:
        """The absolute path of an input that is a file or a folder."""
        kind, name = _parts(key)[:2]
        if kind not in _FILES:
            return None
        if anchor := re.match(r"\{(home|\$\w+)\}", name):
            folder = self.home if anchor[0] == _HOME else os.environ.get(anchor[1][1:], "")
            name = folder + name[anchor.end() :]
        return os.path.normpath(os.path.join(self.folder, name))

    def value(self, key: str) -> str:
        """As it is now, on this machine."""
        (kind, name, detail), path = _parts(key), self.locate(key) or ""
        match kind:
            case "script" | "module" | "name":
                text = self.text(path)
                return ABSENT if text is None else code_hash(text, kind, detail)
            case "file" | "made":
                return hashes.of_file(path)
            case "files":
                return hashes.of_files(path, detail)
            case "exists":
                return "file" if path in self.sources else hashes.of_existence(path)
            case "listing":
                return hashes.of_listing(hashes.names_in(path), detail)
            case "link":
                return hashes.of_link(path)
            case "library":
                return hashes.of_library(detail, name or None)
            case "variable" | "inherited":
                return hashes.of_variable(name, os.environ.get(name))
            case "environment":
                return digest(inherited())
            case "path":
                return digest([self.name(entry, relative=False) for entry in self.path])
        return self.entry

    def text(self, path: str) -> bytes | None:
        try:
            return self.sources[path] if path in self.sources else Path(path).read_bytes()
        except OSError:
            return None

    def changes(self, trace: Trace, known: dict[str, str] | None = None) -> list[str]:
        """The inputs that are no longer as they were. `known` saves work over many traces."""
        known, changed = {} if known is None else known, []
        for key, then in trace.read.items():
            now = known[key] = known.get(key) or self.value(key)
            # What it made, it would make again.
            same = now == then or (now == ABSENT and key.startswith("made:"))
            if not same or self._changed_in_old_home(key, then, trace.home):
                changed.append(key)
        return changed

    def _changed_in_old_home(self, key: str, then: str, home: str) -> bool:
        """After a copy of the project, code that spells a path out still reads the old file."""
        if home == self.home or not key.startswith(f"file:{_HOME}"):
            return False
        return Project(self.folder, home).value(key) not in (then, ABSENT)


def key(kind: str, name: str = "", detail: str = "") -> str:
    return f"{kind}({detail}):{name}" if detail else f"{kind}:{name}"


def library_key(site: str, entry: str) -> str:
    return key("library", "" if site in sys.path else site, entry.partition(".")[0])


def is_inherited(key: str) -> bool:
    """Whether it counts only because nobody could see which variables were read."""
    return key.startswith(("inherited:", "environment:"))


def describe(key: str) -> str:
    kind, name, detail = _parts(key)
    name = name.removeprefix(f"{_HOME}/")
    words = {
        "name": f"{detail} in {name}",
        "files": f"{name}/*{detail}",
        "listing": f"the list of files in {name}",
        "library": f"the library {detail}",
        "variable": f"the variable {name}",
        "inherited": f"the variable {name}",
        "environment": "the set of environment variables",
        "path": "the folders on Python's path",
        "entry": "the function, a value that it holds, or the command",
    }
    return words.get(kind, name)


def _parts(key: str) -> tuple[str, str, str]:
    found = re.match(r"(\w+)(?:\((.*?)\))?:(.*)", key, re.S)
    return (found[1], found[3], found[2] or "") if found else ("", "", "")
