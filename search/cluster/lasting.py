"""A Ray job runs in a temporary copy of its code. Nothing that must last may land there."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from cptree.errors import InputError
from search.spec.options import Spec
from tracking.mlflow.database import path_of

_TEMPORARY = "runtime_resources"  # Ray's folder for such copies, in its session's folder


def studies_folder() -> Path:
    chosen = os.environ.get("CPTREE_STUDIES") or "~/cptree-studies"
    return Path.home() / Path(chosen).expanduser()


def with_lasting_study(spec: Spec) -> Spec:
    """In a job, a relative `--out` starts at the folder of studies. Elsewhere nothing changes."""
    here = Path.cwd()
    if _TEMPORARY not in here.parts:
        return spec
    database = path_of(spec.tracking_uri) if spec.tracking_uri else None
    if database and _TEMPORARY in database.resolve().parts:
        raise InputError(
            f"the database {database.name} would vanish with the job's temporary folder: "
            "give --tracking-uri a server or an absolute path"
        )
    given = Path(spec.out).expanduser()
    out = given.resolve()
    if out.is_relative_to(here):
        return replace(spec, out=str(studies_folder() / out.relative_to(here)))
    if not given.is_absolute() or _TEMPORARY in out.parts:
        raise InputError(
            f"--out {given} would vanish with Ray's temporary folder: give a plain name, "
            f"which is kept in {studies_folder()}, or an absolute path"
        )
    return spec
