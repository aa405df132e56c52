"""Which GPUs work, and for which jobs they are faster than a core."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cptree.devices import keeping_off_gpus
from search.backend.runtime import environment, is_local
from search.errors import SearchError
from search.source import CODE_ROOT
from search.spec.options import Spec

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_LONGEST_CHECK = 180.0
# With no card in sight, the first kernel's error says why: a CPU build of torch, for one.
_CHECK = """
import json
from cptree.devices import gpus, problem
print(json.dumps(list(gpus().values()) or [problem("cuda")]))
"""


def trusts_gpus(spec: Spec, functions: bool) -> bool:
    """A function may use a GPU through another library than torch, if its user insists."""
    return spec.device == "cuda" and functions


def has_driver() -> bool:
    return bool(shutil.which("nvidia-smi")) and os.environ.get(_VISIBLE) != ""


@contextmanager
def usable_gpus(spec: Spec, functions: bool, say: Callable[[str], None]) -> Iterator[None]:
    """Hide this machine's GPUs that run no kernel, from the parser and from a local Ray."""
    wanted = spec.device == "cuda" or (spec.device == "auto" and has_driver())
    checked = wanted and is_local(spec.address) and not trusts_gpus(spec, functions)
    problems = _problems() if checked else []
    names = os.environ.get(_VISIBLE, "").split(",") if os.environ.get(_VISIBLE) else []
    gpus = list(zip(names or map(str, range(len(problems))), problems, strict=False))
    working = [name for name, problem in gpus if not problem]
    if spec.device == "cuda" and gpus and not working:
        raise unusable(problems[0])
    for name, problem in gpus:
        if problem:
            say(f"Not using GPU {name}: {problem}. `cptree doctor` says more.")
    hidden = {_VISIBLE: ",".join(working)} if any(problems) else {}
    with environment(hidden), keeping_off_gpus(spec.device == "cpu"):
        yield


def unusable(problem: str) -> SearchError:
    return SearchError(
        f"--device cuda needs a GPU that torch can use: {problem}. "
        "Leave it out to train on CPUs; `cptree doctor` says more"
    )


def _problems() -> list[str]:
    """In a process of its own, since a CUDA context would hold memory for as long as this one."""
    try:
        check = subprocess.run(
            [sys.executable, "-c", _CHECK],
            cwd=CODE_ROOT,
            capture_output=True,
            text=True,
            timeout=_LONGEST_CHECK,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return [f"its first kernel did not end in {_LONGEST_CHECK:.0f} s"]
    except subprocess.CalledProcessError as error:
        return ["".join(error.stderr.strip().splitlines()[-1:]) or "the check of it crashed"]
    return json.loads(check.stdout.splitlines()[-1])
