"""Which GPUs work, and for which jobs they are faster than a core."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from search.backend.runtime import environment, is_local
from search.errors import SearchError
from search.models.model import Model
from search.source import CODE_ROOT
from search.spec.options import Spec

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_LONGEST_CHECK = 180.0
_CHECK = ["-m", "cptree.devices"]  # as `cptree doctor` makes it


def trusts_gpus(spec: Spec, models: Iterable[Model]) -> bool:
    """Users' code may reach a GPU through another library than torch, if its user insists."""
    asked = spec.gpus_per_trial or any(
        r.options.get("gpus_per_trial") for r in spec.named_rows.values()
    )
    if spec.device == "cuda" or asked:
        return not any(model.needs_torch for model in models)
    return not any(model.needs_torch or model.imports_here for model in models)


def has_driver() -> bool:
    return bool(shutil.which("nvidia-smi")) and os.environ.get(_VISIBLE) != ""


@contextmanager
def usable_gpus(spec: Spec, models: Iterable[Model], say: Callable[[str], None]) -> Iterator[None]:
    """Hide this machine's GPUs that run no kernel, from this process and from a local Ray."""
    wanted = spec.device == "cuda" or (spec.device == "auto" and has_driver())
    checked = wanted and is_local(spec.address) and not trusts_gpus(spec, models)
    problems = [problem for _, problem in check()] if checked else []
    names = os.environ.get(_VISIBLE, "").split(",") if os.environ.get(_VISIBLE) else []
    gpus = list(zip(names or map(str, range(len(problems))), problems, strict=False))
    working = [name for name, problem in gpus if not problem]
    if spec.device == "cuda" and gpus and not working:
        raise unusable(problems[0])
    for name, problem in gpus:
        if problem:
            say(f"Not using GPU {name}: {problem}. `cptree doctor` says more.")
    hidden = {_VISIBLE: ",".join(working)} if any(problems) else {}
    with environment(hidden):
        yield


def unusable(problem: str) -> SearchError:
    return SearchError(
        f"--device cuda needs a GPU that torch can use: {problem}. "
        "Leave it out to train on CPUs; `cptree doctor` says more"
    )


def check() -> list[tuple[str, str]]:
    """Each GPU's name, and why it runs no kernel. A CUDA context must not stay in this process."""
    try:
        done = subprocess.run(
            [sys.executable, *_CHECK],
            cwd=CODE_ROOT,
            capture_output=True,
            text=True,
            timeout=_LONGEST_CHECK,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return [("", f"its first kernel did not end in {_LONGEST_CHECK:.0f} s")]
    except subprocess.CalledProcessError as error:
        return [("", "".join(error.stderr.strip().splitlines()[-1:]) or "the check of it crashed")]
    return json.loads(done.stdout.splitlines()[-1])
