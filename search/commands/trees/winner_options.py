"""The flags that say which trained models `predict`, `evaluate` and `explain` use."""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cptree.data.own.names import Wanted
from cptree.errors import InputError, printable
from search.commands.flags import flag, together
from tracking.study import winners
from tracking.study.folder import Study

if TYPE_CHECKING:
    from cptree.inference.running import Inference

winner_options = together(
    click.option(
        "--out",
        type=click.Path(path_type=Path),
        default="study",
        metavar="DIR",
        show_default=True,
        help="A study, or the folder of one saved model.",
    ),
    click.option("--dataset", metavar="TASK", help="Which task, where the study has several."),
    click.option(
        "--models", metavar="NAMES", help="Rows or models. Default: the best on validation."
    ),
    click.option("--parser", metavar="NAME", help="Default: the one that parsed the task."),
    click.option(
        "--data-dir",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="A parses.tsv there spares parsing.",
    ),
    click.option("--trust-code", is_flag=True, help="Run the source of a saved model of your own."),
)


file_options = together(
    click.option("--file", type=click.Path(path_type=Path), help="In any format of a task."),
    *map(flag, ("text_column", "second_column", "header", "encoding")),
)


def pop_file_flags(flags: dict[str, Any]) -> Wanted:
    """Take those that say how to read --file out of a command's flags."""
    return Wanted(**{field.name: flags.pop(field.name, None) for field in fields(Wanted)})


def open_winner(command: str, chosen: dict[str, Any]) -> tuple[Inference, dict[str, Any]]:
    """Say which model answers, and return the same as the first keys of a JSON document."""
    if "," in (chosen["models"] or ""):
        raise InputError(f"{command} uses one model; `cptree explain` sets several side by side")
    (model,) = open_winners(**chosen)
    saved, fold = model.saved, model.saved.source.get("fold_of")
    data = f"fold {fold['fold']} of {saved.dataset}" if fold else saved.dataset
    click.echo(printable(f"Predicted by {model.name}, trained on {data}."), err=True)
    return model, {"dataset": saved.dataset, "model": saved.model.name, "row": model.name}


def open_winners(
    parser: str | None, data_dir: Path | None, trust_code: bool, **which: Any
) -> list[Inference]:
    folders = _folders(**which)
    from cptree.inference.running import Inference
    from cptree.models.saved import SavedModel

    return [
        Inference(SavedModel.read(folder, trust_code), parser, data_dir, row)
        for row, folder in folders.items()
    ]


def _folders(out: Path, dataset: str | None, models: str | None) -> dict[str | None, Path]:
    """By the row's name, which one saved model does not know."""
    if (out / "model.json").exists():
        if models or dataset:
            raise InputError(f"{out} is one saved model: leave out --models and --dataset")
        return {None: out}
    study = Study.existing(out)
    snapshot = study.read()
    # A user's class may be named as it was for `launch`, FILE.py:NAME.
    names = [name.rpartition(".py:")[2].strip() for name in (models or "").split(",")]
    chosen = (winners.choose(snapshot, dataset, name or None) for name in names)
    return {plan.row: study.final_folder(run.id) for plan, run in chosen}
