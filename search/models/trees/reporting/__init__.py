"""What the tree models and their tasks say of themselves in a report. It needs no torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from search.models.trees.reporting import paper as table_1
from search.models.trees.reporting.stored import TreeFacts
from tracking.report.describer import Describer
from tracking.report.results import Result
from tracking.study.records import Plan

_SOURCE_KEYS = ("parser", "trees", "parses", "tokenized", "coverage", "node_labels")


class TreeDescriber(Describer):
    tasks, rows = table_1.TASKS, table_1.MODELS
    inputs = "data, trees or vectors"
    captions: ClassVar = {"length": "The paper's Fig. 3a.", "parameters": "The paper's Fig. 3b."}
    csv_columns: ClassVar = {
        "composition_parameters": "config",
        "recipe": "significant",
        "overridden": "more_seeds",
    }

    def __init__(self, paper: bool = False) -> None:
        """`paper` adds the published scores, and how the study's setting differs from theirs."""
        self.citation = table_1.CITATION if paper else ""

    def origins(self, plan: Plan) -> dict[str, str]:
        facts = TreeFacts.of(plan)
        return {"trees": facts.origin, "vectors": facts.vectors.get("name") or ""}

    def conditions(self, plan: Plan) -> dict[str, str]:
        return {"recipe": TreeFacts.of(plan).recipe if plan.standard_protocol else ""}

    def facts(self, plan: Plan) -> dict[str, str]:
        facts, vectors = TreeFacts.of(plan), self.origins(plan)["vectors"]
        if facts.coverage and facts.vectors.get("kind") != "learned":
            vectors += f", for {facts.coverage:.1%} of words"
        recipe = _recipe(plan) if plan.standard_protocol else ""
        return {"Trees": facts.origin, "Vectors": vectors, "Recipe": recipe}

    def row_notes(self, plan: Plan) -> Iterator[str]:
        facts = TreeFacts.of(plan)
        if facts.damaged:
            yield "what the study holds of its trees, vectors and recipe is damaged"
        if most := facts.max_parameters:
            yield f"held to at most {most:,} composition parameters"

    def task_notes(self, plans: Sequence[Plan]) -> Iterator[str]:
        recipes = sorted({TreeFacts.of(plan).recipe for plan in plans if plan.standard_protocol})
        if len(recipes) > 1:
            yield f"the models follow different recipes ({', '.join(recipes)})"
        elif set(recipes) - {"paper", ""}:
            yield f"from the {recipes[0]} recipe, which sets more than a config shows"

    def json(self, plan: Plan) -> dict[str, Any]:
        """A report gets published, so it leaves out the corpus's sentences and where files lay."""
        facts = TreeFacts.of(plan)
        kept = {k: v for k, v in plan.task.get("source", {}).items() if k in _SOURCE_KEYS}
        kept["vectors"] = {k: v for k, v in facts.vectors.items() if k not in ("path", "mean")}
        return {
            "recipe": facts.recipe,
            "overridden": list(facts.overridden),
            "task": {**plan.task, "source": kept} if plan.task else {},
            "coverage_percent": None if facts.coverage is None else round(100 * facts.coverage, 2),
        }

    def published(self, result: Result) -> tuple[float, float] | None:
        return table_1.score(result) if self.citation else None

    def remarks(self, results: Sequence[Result]) -> Iterator[tuple[str, str, list[str]]]:
        if self.citation:
            lines = table_1.differences(results)
            yield "differences_from_paper", "Differences from the paper", lines


def _recipe(plan: Plan) -> str:
    facts = TreeFacts.of(plan)
    if facts.overridden:
        return f"{facts.recipe}, with {', '.join(facts.overridden)} overridden"
    if plan.place is None:  # Format 1 recorded neither a row's place nor what it overrode.
        return f"{facts.recipe}, unless the command overrides it"
    return f"the {facts.recipe} recipe"
