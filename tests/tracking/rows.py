"""Made-up rows of any kind: functions, folds, scored tasks, with or without predictions."""

import zlib
from dataclasses import replace

import numpy as np

from tests.tracking.studies import TASK, make_plan, make_record
from tracking.report import export
from tracking.report.assembly import assemble
from tracking.report.layout import Layout
from tracking.statistics.metrics import METRICS
from tracking.study import predictions, records, selection
from tracking.study.predictions import Predictions

EXAMPLES = 300
CLASSES = {**TASK, "labels": ["no", "maybe", "yes"]}
SCORED = {**TASK, "labels": None, "score_range": [1, 5]}


def answers(task, error, key, shares=(0.4, 0.3, 0.3), fold=None):
    """Wrong on about `error` of the examples, the same hard ones mostly."""
    fixed, own = np.random.default_rng(fold or 0), np.random.default_rng(zlib.crc32(key.encode()))
    lengths = (3 + np.arange(EXAMPLES) % 23).astype(np.int32)
    texts = [f"sentence {number} " + "of words " * (n // 2) for number, n in enumerate(lengths)]
    if task.get("score_range"):
        targets = fixed.uniform(1, 5, EXAMPLES)
        guesses = targets + 3 * error * own.normal(size=EXAMPLES)
        return Predictions(guesses, None, targets, lengths, texts)
    targets = fixed.choice(len(shares), EXAMPLES, p=shares).astype(float)
    wrong = fixed.random(EXAMPLES) + 0.1 * own.normal(size=EXAMPLES) < error
    guesses = np.where(wrong, (targets + own.integers(1, 3, EXAMPLES)) % len(shares), targets)
    probabilities = 0.5 * own.dirichlet(np.ones(len(shares)), EXAMPLES)
    probabilities += 0.5 * np.eye(len(shares))[guesses.astype(int)]
    return Predictions(guesses, probabilities.astype(np.float32), targets, lengths, texts)


def add_row(study, row, error=0.2, score=None, stored=None, shares=(0.4, 0.3, 0.3), **changes):
    """A finished row. `score` and `stored` turn a final run's answers into what it reports."""
    changes = {"model": row, "task": CLASSES, "grid": {"d": [10, 20]}, **changes}
    plan = make_plan(row=row, **changes)
    score = score or (lambda own: METRICS[plan.metric].score(own.predictions, own.targets))

    def trial(config, seed, fold, final):
        name = records.trial_id_of(config, seed, final, fold)
        own = answers(plan.task, error, name, shares, fold)
        record = make_record(plan, config, seed, final, fold=fold, minimize=plan.minimize)
        slope = 1 if plan.minimize else -1
        history = [(None, score(own) * (1 + slope * 0.5 ** min(n, 4))) for n in range(2, 6)]
        record = replace(record, id=name, history=history, test=score(own) if final else None)
        kept = stored(own) if stored else own
        files = {predictions.FILE: kept.to_bytes()} if final and kept else {}
        return replace(record, parameters={} if plan.function else record.parameters), files

    runs = records.repeats(plan.seeds, plan.folds)
    done = [trial(config, *run, False) for config in plan.configs for run in runs]
    plan = replace(plan, winner=selection.chosen(plan, {r.id: r for r, _ in done})[0].config_id)
    done += [
        trial(plan.winner, *run, True) for run in records.repeats(plan.final_seeds, plan.folds)
    ]
    with study.writing():
        study.save_plan(plan)
        for record, files in done:
            study.save_record(record, files)
    return plan


def document(source, **layout):
    return export.document(assemble(source, Layout(**layout)))


def cells(source, **layout):
    return {cell["row"]: cell for cell in document(source, **layout)["cells"]}


def comparisons(source, **layout):
    return {found["row"]: found for found in document(source, **layout)["comparisons"]}


def add_scores(study, row, score, dataset="toy", latency=None, **changes):
    """A row of a user's code. `score` and `latency` are numbers, or functions of a config."""
    changes = {"grid": {"x": [1]}, "seeds": (0,), "final_seeds": (9,), "metric": "score", **changes}
    plan = make_plan(dataset, row, dataset, function=True, task={}, **changes)

    def trial(config, seed, final):
        own, cost = (f(plan.configs[config]) if callable(f) else f for f in (score, latency))
        fields = {"history": [(None, own)], "test": own if final else None, "parameters": {}}
        logged = {} if cost is None else {"latency": (cost,)}
        return make_record(
            plan, config, seed, final, minimize=plan.minimize, logged=logged, **fields
        )

    done = [trial(config, seed, False) for config in plan.configs for seed in plan.seeds]
    [best] = selection.chosen(plan, {record.id: record for record in done})
    plan = replace(plan, winner=best and best.config_id)
    done += [trial(plan.winner, seed, True) for seed in plan.final_seeds if best]
    with study.writing():
        study.save_plan(plan)
        for record in done:
            study.save_record(record)
    return plan
