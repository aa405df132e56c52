"""The file store that takes a trial's own MLflow calls, and is read without importing MLflow.

So only the driver writes to the study's MLflow, and a search trial's test scores never get there.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from search.isolation import files
from search.isolation.inside.mlflow_stores import IDS, STORE, URI
from search.models.command.scores import is_about_test
from tracking.study.files import slug
from tracking.study.own_log import MetricPoint, OwnLog

ARTIFACTS = "mlflow-artifacts"  # their folder, among the files that the study keeps of a trial
MOST_NAMES = 1000  # of params, of tags and of metrics
MOST_POINTS = 100_000  # of all metrics together

_DIGITS = 5  # after the point, in which single and double precision agree
_MADE_UP_NAME = re.compile(r"[a-z]+-[a-z]+-\d+")  # MLflow's, for a run that is given none
_ABOUT_OTHER_SPLITS = re.compile(r"(?i)(?<![a-z])(val|train|dev)")


class PrivateStore:
    def __init__(self, scratch: Path) -> None:
        self._root, self._saved = scratch / "mlflow", scratch / "mlflow-of-top-level"

    @property
    def used(self) -> bool:
        return self._root.exists()

    def enter(self) -> dict[str, str]:
        """Empty it for a new host, and give the variables that the host is to set."""
        files.remove(self._root)
        files.remove(self._saved)
        # Given a URI with file:, Lightning would save its checkpoints here.
        uri = str(self._root) if os.name == "posix" else self._root.as_uri()
        given = {name: os.environ[name] for name in (URI, *IDS) if os.environ.get(name)}
        return {URI: uri, "MLFLOW_ALLOW_FILE_STORE": "true", STORE: json.dumps([uri, given])}

    def save(self) -> None:
        """Each fork must find the experiment and the run that top-level code has begun."""
        _copy(self._root, self._saved)

    def restore(self) -> None:
        _copy(self._saved, self._root)

    def log(self, final: bool, test_scores: Sequence[float]) -> OwnLog:
        """All its runs as one. `test_scores` are those that a command has printed."""
        params: dict[str, str] = {}
        tags: dict[str, str] = {}
        metrics: dict[str, list[MetricPoint]] = defaultdict(list)
        for run, prefix in self._runs().items():
            if not final and is_about_test(_tag(run, "runName")):
                continue
            params |= _values(run / "params", prefix)
            tags |= _values(run / "tags", prefix)
            for name, text in _values(run / "metrics", prefix).items():
                metrics[name] += _points(text)
        if not final:
            for values in (params, tags, metrics):
                for name in list(filter(is_about_test, values)):
                    del values[name]
            for name in [name for name in metrics if _repeats(name, metrics[name], test_scores)]:
                del metrics[name]
        params, tags = (dict(islice(texts.items(), MOST_NAMES)) for texts in (params, tags))
        return OwnLog(params, tags, _thinned(dict(islice(metrics.items(), MOST_NAMES))))

    def artifacts(self) -> dict[str, str]:
        """Their paths, by the names under which they are kept."""
        runs = self._runs()
        folders = [(run / "artifacts", prefix) for run, prefix in runs.items()]
        prefixes = {run.name: prefix for run, prefix in runs.items()}
        for model in _oldest_first(self._root.glob("*/models/*/meta.yaml"), "creation_timestamp"):
            prefix = prefixes.get(_field(model, "source_run_id"), "")
            folders.append((model / "artifacts", f"{prefix}{slug(_field(model, 'name'))}/"))
        found = {
            f"{ARTIFACTS}/{prefix}{name}": path
            for folder, prefix in folders
            for name, path in files.by_name(folder).items()
        }
        above = {folder.as_posix() for name in found for folder in Path(name).parents}
        return {name: path for name, path in found.items() if name not in above}

    def _runs(self) -> dict[Path, str]:
        """Each with the prefix of its names. Nested runs have one, and so do later named ones."""
        prefixes: dict[Path, str] = {}
        runs = _oldest_first(self._root.glob(f"[0-9]*/{'?' * 32}/meta.yaml"), "start_time")
        for place, run in enumerate(runs):
            name, parent = _tag(run, "runName"), _tag(run, "parentRunId")
            named = not _MADE_UP_NAME.fullmatch(name)
            above = prefixes.get(run.with_name(parent), "") if parent.isalnum() else ""
            prefix = f"{above}{slug(name)}/"
            if not named or prefix in prefixes.values():
                prefix = f"{above}run-{place}/"
            prefixes[run] = prefix if parent or (named and place) else ""
        return prefixes


def _copy(folder: Path, to: Path) -> None:
    files.remove(to)
    if folder.exists():
        shutil.copytree(folder, to)


def _text(file: Path) -> str:
    """A trial may be killed at any moment of its writing."""
    with contextlib.suppress(OSError):
        return file.read_text(errors="replace")
    return ""


def _field(folder: Path, name: str) -> str:
    found = re.search(rf"^{name}: '?(.*?)'?$", _text(folder / "meta.yaml"), re.M)
    return found[1] if found else ""


def _tag(run: Path, name: str) -> str:
    return _text(run / "tags" / f"mlflow.{name}")


def _oldest_first(descriptions: Iterator[Path], time: str) -> list[Path]:
    folders = (file.parent for file in descriptions)
    return sorted(folders, key=lambda folder: _field(folder, time))


def _values(folder: Path, prefix: str) -> dict[str, str]:
    """But for MLflow's own, which tell of a run that is not the trial's."""
    own = (pair for pair in files.by_name(folder).items() if not pair[0].startswith("mlflow."))
    return {prefix + name: _text(Path(path)) for name, path in own}


def _points(text: str) -> list[MetricPoint]:
    points = []
    for line in text.split("\n")[:-1]:
        with contextlib.suppress(ValueError):
            time, value, step = line.split()[:3]
            points.append((float(value), int(time), int(step)))
    return points


def _repeats(name: str, points: Sequence[MetricPoint], test_scores: Sequence[float]) -> bool:
    """Whether a metric with a name such as "accuracy" holds those scores, before any rounding."""
    scores = {round(score, _DIGITS) for score in test_scores}
    if not scores or _ABOUT_OTHER_SPLITS.search(name):
        return False
    digits = max(len(f"{score:.{_DIGITS}f}".rstrip("0").partition(".")[2]) for score in scores)

    def is_printed(value: float) -> bool:
        forms = (value, value * 100, value / 100)
        return any(round(form, digits) in scores for form in forms)

    return 2 * sum(is_printed(value) for value, _, _ in points) >= len(points)


def _thinned(metrics: Mapping[str, list[MetricPoint]]) -> dict[str, list[MetricPoint]]:
    """A curve that is too long keeps evenly spaced points, and its last."""
    most = MOST_POINTS // max(len(metrics), 1)
    return {
        name: points[:: -math.ceil(len(points) / most)][::-1]
        for name, points in metrics.items()
        if points
    }
