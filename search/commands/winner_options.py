"""The flags that say which trained models `predict` and `explain` use."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cptree.errors import InputError
from search.commands.data_options import Command
from tracking.study import Study

if TYPE_CHECKING:
    from cptree.inference import Inference

_OPTIONS = (
    click.option(
        "--out",
        type=click.Path(path_type=Path),
        default="study",
        metavar="DIR",
        show_default=True,
        help="A study, or the folder of one saved model.",
    ),
    click.option("--dataset", metavar="TASK", help="Which task, where the study has several."),
    click.option("--models", metavar="NAMES", help="Default: the best model on validation."),
    click.option("--parser", metavar="NAME", help="Default: the one that parsed the task."),
    click.option(
        "--data-dir",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="A parses.tsv there spares parsing.",
    ),
    click.option("--trust-code", is_flag=True, help="Run the source of a saved cell of your own."),
)


def winner_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class Winners:
    out: Path
    dataset: str | None
    models: str | None
    parser: str | None
    data_dir: Path | None
    trust_code: bool

    def open(self) -> list[Inference]:
        folders = self._folders()
        from cptree.inference import Inference
        from cptree.saved import SavedModel

        saved = (SavedModel.read(folder, self.trust_code) for folder in folders)
        return [Inference(model, self.parser, self.data_dir) for model in saved]

    def _folders(self) -> list[Path]:
        if (self.out / "model.json").exists():
            if self.models or self.dataset:
                raise InputError(f"{self.out} is one saved model: leave out --models and --dataset")
            return [self.out]
        study = Study.existing(self.out)
        # A user's cell may be named as it was for `launch`, FILE.py:CLASS.
        names = [name.rpartition(":")[2].strip() for name in (self.models or "").split(",")]
        return [study.winner_folder(self.dataset, name or None) for name in dict.fromkeys(names)]
