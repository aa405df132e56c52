"""What a specification names, once found. `cptree submit` brings it from another machine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from search.experiment import migration, toml
from search.experiment.finding import Models, find_datasets, find_models
from search.experiment.rows import Row
from search.experiment.table import plan_rows
from search.models.dataset import Dataset
from search.models.trees import plugin
from search.spec.options import Spec
from tracking.study.records import Plan


@dataclass(frozen=True)
class Inputs:
    models: Models
    datasets: Sequence[Dataset]
    toml: str = ""  # the specification, with the paths of the machine that found these

    @classmethod
    def find(
        cls, spec: Spec, models: Models = (), check: Spec | None = None, wanted: bool = False
    ) -> Inputs:
        """With every check that can be made before the data is read.

        `wanted`: whether a function has asked for `trial.data`.
        """
        models = models or find_models(spec)
        datasets = find_datasets(spec, [model for *_, model in models], wanted)
        plan_rows(check or spec, models, datasets)
        return cls(models, datasets, toml.write(spec, [d.name for d in datasets if not d.has_data]))

    def continuing(self, spec: Spec, plans: Sequence[Plan]) -> Inputs:
        """With what a study knows of its functions: whether they want data, and their names."""
        watched = {model.name: model for *_, model in self.models if model.project}
        own = [plan for plan in plans if not plan.saves_model and plan.model in watched]
        prepared = {plan.dataset for plan in own if "splits" in plan.task}
        files = (d.name for d in self.datasets if d.readable and Path(d.name).expanduser().exists())
        wanted = any(d.name in prepared for file in files for d in plugin.find_datasets(file, spec))
        inputs = Inputs.find(spec, self.models, wanted=True) if wanted else self
        return replace(inputs, datasets=migration.restore_names(watched, inputs.datasets, own))

    def prepared(self, only_cached: bool = False) -> Inputs:
        return replace(self, datasets=[dataset.prepared(only_cached) for dataset in self.datasets])

    def rows(self, spec: Spec) -> list[Row]:
        return plan_rows(spec, self.models, self.datasets)
