"""Table 1 of Castellana and Bacciu (COLING 2020), and how a study's setting differs from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from search.models.trees.reporting.stored import TreeFacts
from tracking.report.results import Result
from tracking.study.records import Plan
from tracking.wording import count

CITATION = "Castellana and Bacciu (2020), Table 1"
TASKS = ("sst5", "sst2", "sick-e", "sick-r", "trec")
TABLE = {
    "binary-sum": ((51.5, 0.7), (87.9, 0.2), (82.3, 0.5), (84.3, 0.7), (92.3, 0.8)),
    "binary-cp": ((50.3, 0.8), (88.0, 0.3), (82.4, 0.3), (85.9, 0.1), (90.4, 0.2)),
    "child-sum": ((49.4, 0.6), (85.5, 0.8), (82.6, 0.4), (84.9, 0.2), (91.9, 1.0)),
    "invariant-cp": ((48.3, 0.8), (85.3, 0.3), (84.2, 0.4), (86.4, 0.1), (90.0, 0.7)),
    "treenet": ((48.4, 1.5), (87.0, 0.5), (81.2, 0.3), (84.5, 0.3), (91.3, 1.1)),
}
MODELS = tuple(TABLE)
_SST = {"bs": {5, 10, 25}, "d": {100, 200, 300}, "r": {50, 100, 150}, "s": {0, 500, 1000}}
_SICK = {"bs": {10, 25, 40}, "d": {150, 200, 300}, "r": {30, 50, 100}, "s": {50, 100, 200}}
_GRIDS = dict(zip(TASKS, (_SST, _SST, _SICK, _SICK, {**_SICK, "s": {0, 50, 100}}), strict=True))
_RATES = {0.001, 0.005, 0.008}


def score(result: Result) -> tuple[float, float] | None:
    """Mean and deviation, if the paper has this row by this metric."""
    plan = result.plan
    # A user's own file or cell may bear one of the paper's names.
    own = plan.task.get("own") or plan.fingerprint or not plan.standard_protocol
    alike = plan.row == plan.model and result.metric in ("accuracy", "pearson")
    if plan.dataset in TASKS and plan.model in TABLE and alike and not own:
        return TABLE[plan.model][TASKS.index(plan.dataset)]
    return None


def differences(results: Sequence[Result]) -> list[str]:
    """One sentence each, led by the tasks that it concerns."""
    tasks: dict[str, dict[str, None]] = {}
    results = [result for result in results if score(result)]
    for result in results:
        column = [other.plan for other in results if other.dataset == result.dataset]
        in_grids = _in_grids(result.dataset, column)
        for fact in (*_in_data(result), *_in_search(result), *in_grids, *_in_training(result)):
            tasks.setdefault(fact, {})[result.dataset] = None
    return [f"{', '.join(names)}: {fact}." for fact, names in tasks.items()]


def _in_training(result: Result) -> Iterator[str]:
    settings = result.settings
    if updates := settings.get("min_updates"):
        yield f"early stopping waits for {updates:,} updates, and the paper's does not"
    if (epochs := settings.get("max_epochs", 100)) != 100:
        yield f"at most {count(epochs, 'epoch')}, not 100"
    if result.plan.model == "treenet":
        yield "treenet has the sigmoid on its output gate, which the authors' code leaves out"
    if finals := len(result.plan.final_seeds):
        yield (
            f"the sample deviation of {count(finals, 'final seed')}, "
            "where the paper has the population deviation of 3"
        )
    else:
        yield "our scores are on the validation set and the published ones on the test set"


def _in_data(result: Result) -> Iterator[str]:
    facts = TreeFacts.of(result.plan)
    vectors = facts.vectors
    if vectors.get("kind") != "glove":
        name = vectors.get("name") or vectors.get("kind", "unknown")
        yield f"the vectors are {name}, not GloVe 840B, so the scores may not be comparable"
    else:
        yield "a word that GloVe lacks is also looked up by its cased spelling and by its pieces"
    parser = facts.origin or "an unknown parser"
    if parser.startswith("parses"):
        yield "the trees come from a parses.tsv; the paper's are from CoreNLP's PCFG parser"
    elif not parser.startswith("corenlp"):
        yield f"the trees come from {parser}, not CoreNLP's PCFG parser"
    if result.dataset == "trec":
        yield "the 500 validation questions are our own draw"
    if result.dataset.startswith("sst"):
        yield "phrases take their labels from their own split, and no sentence is dropped"


def _in_search(result: Result) -> Iterator[str]:
    plan, facts = result.plan, TreeFacts.of(result.plan)
    if facts.recipe != "paper":
        yield f"the {facts.recipe} recipe changes the paper's training, and the head of a pair"
    if facts.overridden:
        yield f"the launch changed {', '.join(facts.overridden)}"
    if plan.folds:
        yield f"{plan.folds} folds of all examples stand in for the paper's split"
    if plan.metric != result.metric:
        yield f"the winners were chosen by {plan.metric}"
    if plan.strategy != "grid":
        yield f"configs were searched by {plan.strategy}, not by training the whole grid"
    elif result.configs_done < plan.configs_planned:
        yield "part of the grid has no result"
    if plan.lists_grid and plan.configs_planned != (81 if plan.model.endswith("-cp") else 27):
        yield "the grid is not the size of the paper's (27 configs, or 81 for a CP model)"
    if len(plan.seeds) != 3:
        yield f"{count(len(plan.seeds), 'seed')} for each config, not 3"


def _in_grids(dataset: str, plans: list[Plan]) -> Iterator[str]:
    grid: dict[str, Any] = {**_GRIDS[dataset], "lr": _RATES}
    tried = {item for plan in plans for config in plan.configs.values() for item in config.items()}
    if moved := sorted({key for key, value in tried if key in grid and value not in grid[key]}):
        yield f"the grid has values of {', '.join(moved)} that the paper's lacks"
    if others := sorted({key for key, _ in tried} - grid.keys()):
        yield f"the grid also sets {', '.join(others)}"
