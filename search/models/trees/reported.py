"""A winner as a JSON report describes it, which is enough to train it again."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cptree.data.messages import at, cause
from cptree.data.request import BUILT_IN_TASKS, DataRequest
from cptree.errors import InputError
from cptree.models.settings import PROTOCOL, Value
from search.models.model import Model
from search.spec.options import Spec


@dataclass(frozen=True)
class Reported:
    """One row of a report, on one task."""

    row: str
    dataset: str
    model: str
    settings: Mapping[str, Value]
    metric: str  # that chose the best epoch
    split: str
    scores: Mapping[int, float]  # by seed
    data_flags: Mapping[str, str]  # those that mean the same on any machine
    own_data: bool
    data_hash: str
    fingerprint: str  # empty for a built-in model
    protocol: int

    def __str__(self) -> str:
        return f"{self.model} on {self.dataset}"

    def beneath(self, spec: Spec) -> Spec:
        """This winner, except where `spec` say otherwise."""
        if self.own_data and not spec.dataset:
            raise InputError(f"{self.dataset} is no built-in task: give its path with --dataset")
        if "vectors" not in {**self.data_flags, **spec.built_in}:
            raise InputError(f"{self} had vectors from a file or folder: name it with --vectors")
        if (self.fingerprint or ":" in self.model) and ":" not in str(spec.models):
            raise InputError(f"{self.model} is no built-in model: give --models FILE.py:CLASS")
        return replace(
            spec,
            dataset=spec.dataset or self.dataset,
            built_in={**self.data_flags, **spec.built_in},
            models=spec.models if self.fingerprint else (self.model,),
            metric=spec.metric or self.metric,
            axes={**{key: (value,) for key, value in self.settings.items()}, **spec.axes},
        )

    def changes(self, data_hash: str, model: Model) -> list[str]:
        """What is no longer as it was when the report's scores were measured."""
        same = {
            "the data, its trees or its vectors": data_hash == self.data_hash,
            "the cell's code": model.fingerprint == self.fingerprint,
            "the training protocol": self.protocol == PROTOCOL,
        }
        return [what for what, unchanged in same.items() if not unchanged]


def find_winner(path: Path, spec: Spec) -> Reported:
    """The one cell that `--dataset` and `--models` leave."""
    if "recipe" in spec.built_in:
        raise InputError("--report gives every setting, so drop --recipe; --set changes one")
    found = winners = _read(path)
    if spec.dataset:
        found = [cell for cell in found if cell.dataset == DataRequest(spec.dataset).name]
    if spec.models:
        names = {str(name).rpartition(":")[2] for name in spec.models}
        rows = [cell for cell in found if cell.row in names]
        found = rows or [cell for cell in found if cell.model in names]
    if len(found) != 1:
        problem = "several winners" if found else "no such winner"
        raise InputError(
            f"{path} has {problem}: choose with --dataset and --models {_choices(found or winners)}"
        )
    return found[0]


def _choices(winners: Sequence[Reported]) -> str:
    tasks = ", ".join(dict.fromkeys(cell.dataset for cell in winners))
    return f"among {tasks} and {', '.join(dict.fromkeys(cell.row for cell in winners))}"


def _read(path: Path) -> list[Reported]:
    from tracking.report.export import FORMAT

    foreign = f"{path} is not what `cptree report --format json` writes"
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {cause(error)}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{foreign}: {cause(error)}") from None
    try:
        with at(str(path)):
            if document["format"] > FORMAT:
                raise InputError(f"its format is {document['format']}: upgrade cptree-search")
            cells = [cell for cell in document["cells"] if cell["scores"]]
            winners = [_winner(cell) for cell in cells if not cell.get("function")]
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{foreign}: it has no {error}") from None
    except (AttributeError, TypeError, ValueError):
        raise InputError(foreign) from None
    if not winners:
        raise InputError(f"{path} has no winner yet that is not a training function")
    return winners


def _winner(cell: Mapping[str, Any]) -> Reported:
    if cell["split"] not in ("test", "validation"):
        raise InputError(f"split must be test or validation, not {cell['split']!r}")
    if cell.get("selected_by", cell["metric"]) != cell["metric"]:
        raise InputError("its scores are not by the launch's metric: write it without --metric")
    return Reported(
        row=str(cell.get("row", cell["model"])),
        metric=cell["metric"],
        dataset=str(cell["dataset"]),
        model=str(cell["model"]),
        settings={k: v for k, v in cell["settings"].items() if not k.startswith("--")},
        split=cell["split"],
        scores=dict(zip(map(int, cell["seeds"]), map(float, cell["scores"]), strict=True)),
        data_flags=_data_flags(cell["task"]["source"]),
        own_data=cell["task"].get("own") or cell["dataset"] not in BUILT_IN_TASKS,
        data_hash=cell["data_hash"],
        fingerprint=cell["fingerprint"],
        protocol=cell["protocol"],
    )


def _data_flags(source: Mapping[str, Any]) -> dict[str, str]:
    """Paths and servers are left for the user to name, since a report comes from elsewhere."""
    flags = {"parser": "balanced"} if source.get("parser") == "balanced" else {}
    vectors = source["vectors"]
    if vectors["kind"] == "hf" and not Path(vectors["name"]).is_absolute():
        flags["vectors"] = f"hf:{vectors['name']}"
    elif vectors["kind"] in ("glove", "learned"):
        flags["vectors"] = vectors["kind"]
    return flags
