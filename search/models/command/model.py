"""A command as a model, with every check that can be made before it runs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from cptree.errors import InputError
from search.isolation.sources import snapshot
from search.models.command.direction import table_has_loss, validation_is_loss
from search.models.command.scores import Patterns
from search.models.command.script import Script
from search.models.command.template import ARGS, OF_THE_TRIAL, Template
from search.models.dataset import Dataset
from search.models.isolated.model import Isolated
from search.models.model import Objective
from search.spec.axes import matches
from search.spec.options import Spec
from search.spec.space import Axes, Values
from tracking.study.records import digest

# Of argparse and click.
_SWITCH = re.compile(r"""["'](--?[\w-]+)["'](?=[^()]*(?:store_true|is_flag ?= ?True))""")


class Command(Isolated):
    imports_here = False

    def __init__(self, spec: Spec, name: str | None) -> None:
        self._template = template = Template.of(spec.command or "")
        patterns = Patterns(spec.validation_pattern, spec.test_pattern).checked()
        if not (folder := Path(spec.working_folder or ".").resolve()).is_dir():
            raise InputError(f"--working-folder {folder} is not a folder")
        file = (folder / (template.script or "")).resolve()
        own = file if file.is_file() and file.is_relative_to(folder) else None
        loss = validation_is_loss(patterns)
        if loss is not None and (spec.minimize or spec.maximize):
            loss = spec.minimize
        with contextlib.chdir(folder):
            project = snapshot(folder, digest([template.words, vars(patterns), loss]), own)
        self._source = (project.text(str(file)) or b"").decode(errors="replace")
        switches = frozenset(_SWITCH.findall(self._source))
        self._script = Script(
            name or template.name, template, patterns, spec.spellings, str(folder), switches, loss
        )
        super().__init__(self._script, replace(project, path=()))
        self.keys = None if ARGS in template.placeholders else template.placeholders

    def objective(self, dataset: Dataset, spec: Spec, axes: Axes) -> Objective:
        used = self._template.placeholders
        for name in (name for name in used if name not in (*axes, *OF_THE_TRIAL, ARGS)):
            raise InputError(
                f"{self.name}: unknown placeholder {{{name}}}. Give it values with --set "
                f"{name}=..., or use one of {', '.join((*axes, *OF_THE_TRIAL, ARGS))}; "
                f"{{{{{name}}}}} gives plain braces"
            )
        if ("fold" in used) != bool(spec.folds) and "fold" not in axes:
            raise InputError(f"{self.name}: --folds and {{fold}} in the command need each other")
        if "dataset" in used and "dataset" not in axes and not spec.dataset:
            raise InputError(f"{self.name}: {{dataset}} in the command needs --dataset NAME")
        if "seed" in axes:
            raise InputError("seed is no axis, or the luckiest would win: {seed} takes --seeds N")
        self._require_real_booleans(axes)
        loss = table_has_loss(self._script.patterns, spec.metric)
        if loss and not spec.maximize:
            spec = replace(spec, minimize=True)
        objective = super().objective(dataset, spec, axes)
        return replace(objective, notices=tuple(self._notices(objective, loss)))

    def check_tasks(self, names: Collection[str]) -> None:
        if len(names) > 1 and "dataset" not in self._template.placeholders:
            raise InputError(f"{self.name}: several tasks need {{dataset}} in the command")

    def as_given(self, values: Values) -> Values:
        return {key: self._script.text(key, value) for key, value in values.items()}

    def lacks(self, key: str, known: Collection[str]) -> str:
        return f"the command of {self.name} leaves out the axis {key}: add {{{key}}} or {{{ARGS}}}"

    def _notices(self, objective: Objective, shows_loss: bool) -> Iterator[str]:
        if "seed" not in self._template.placeholders:
            yield f"{self.name} has no {{seed}}, so its seeds differ by chance or not at all."
        if self._script.validation_is_loss not in (None, objective.minimize):
            yield (
                f"{self.name}'s validation and test scores improve in opposite directions, "
                "so its validation scores are negated."
            )
        elif objective.minimize and self._script.validation_is_loss and not shows_loss:
            yield (
                f"--minimize also ranks {self.name}'s test scores lowest first. Without it, "
                "the lowest validation loss still wins."
            )

    def _require_real_booleans(self, axes: Axes) -> None:
        for key in (key for key, axis in axes.items() if matches(axis, False) or matches(axis, 0)):
            flag = self._template.flag_of(key)
            if re.search(rf"""["']{re.escape(flag)}["'][^)]*\btype ?= ?bool\b""", self._source):
                raise InputError(
                    f"{self._template.script} reads {flag} with type=bool, which takes any text "
                    "for true, even False: use type=int, and the values 0 and 1"
                )
