"""Whose a path is: the user's, a library's or the system's."""

from __future__ import annotations

import os
import re
import sys

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
_LIBRARY = re.compile(r"(.*?[/\\](?:site|dist)-packages)(?:[/\\]__pycache__)?(?:[/\\]([^/\\]*)|$)")
_SYSTEM = re.compile(
    r"(/usr(/local)?)?/(s?bin|lib(32|64|x32|exec)?)(/|$)"
    r"|/(proc|sys|etc|run(?!/media/)|System|Library|var/(run|cache|lib/sss)|dev(?!/shm/(?!sem\.))"
    r"|usr(/local)?/(include|cuda[^/]*|share/(locale|zoneinfo|fonts|ca-cert\w*)))(/|$)"
)
_PYTHON = re.compile(r"/lib(64)?/python3(\.\d+t?(/|$)|\d+\.zip)|/bin/python[\d.]*(\._pth)?$")
# Version control, trackers' own stores, and what compilers and font managers keep.
_BOOKKEEPING = re.compile(
    r"[/\\](\.(git|gitconfig|nv|triton|fonts)|__pycache__|fontconfig|torchinductor_\w+"
    r"|torch/kernels|[^/]*\.(egg|dist)-info|fontlist-[^/]*|pyvenv\.cfg|pybuilddir\.txt|mlflow\.db[-\w]*)([/\\]|$)"
)
_TRACKER = re.compile(r"(.*?[/\\](?:mlruns|wandb))[/\\](?!.*\b(?:artifacts|files)[/\\])")
_CACHE = re.compile(
    r"[/\\]((\.cache|Caches)[/\\](huggingface|torch\w*|pip|uv|matplotlib|wandb|jax|cptree)"
    r"|\.keras|\.config[/\\](matplotlib|wandb|mlflow|Ultralytics))([/\\]|$)"
)
_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME")
_OF_PYTHON = ("bin", "lib", "lib64", "include", "ssl", "conda-meta", "Lib", "DLLs", "Scripts")
_INSTALLED = tuple(
    os.path.join(folder, name, "")
    for folder, names in (
        (sys.prefix, _OF_PYTHON),
        (sys.base_prefix, _OF_PYTHON),
        (_OURS, ("cptree", "tracking", "search")),
    )
    for name in names
)


def beneath(path: str, folder: str) -> bool:
    """Or the folder itself."""
    return (path + os.sep).startswith(os.path.join(folder, ""))


def library(path: str) -> tuple[str, str] | None:
    """The folder of installed packages that holds it, and its entry there."""
    found = _LIBRARY.match(path)
    return (found[1], found[2] or "") if found else None


def is_installed(path: str) -> bool:
    """As part of the system, of Python, of a library or of cptree."""
    known = _SYSTEM.match(path) or _PYTHON.search(path) or _LIBRARY.match(path)
    return bool(known) or (path + os.sep).startswith(_INSTALLED)


def is_environment(folder: str) -> bool:
    """A virtual one, or one of conda's."""
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def is_bookkeeping(path: str) -> bool:
    return bool(_BOOKKEEPING.search(path))


def tracker(path: str) -> str | None:
    """The folder of MLflow's or Weights & Biases' that holds this file of its own."""
    found = _TRACKER.match(path + os.sep)
    return found[1] if found else None


def is_cache(path: str) -> bool:
    """Where well-known libraries keep their downloads, and mind each other."""
    chosen = filter(None, map(os.environ.get, _CACHE_VARIABLES))
    return bool(_CACHE.search(path)) or any(beneath(path, folder) for folder in chosen)


def under(root: str, path: str) -> str:
    """The place of an absolute path in a folder that stands for the whole file system."""
    return (root + os.path.splitdrive(path)[1]).rstrip(os.sep)


def outside(root: str, path: str) -> str:
    """The reverse of `under`. Any other path stays as it is."""
    return (path[len(root) :] or os.sep) if beneath(path, root) else path
