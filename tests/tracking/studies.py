"""Made-up studies: a model's true score rises with `d`, and its seeds scatter around it."""

import tempfile
import zlib
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from tracking.mlflow import database
from tracking.mlflow.connection import all_runs, connect
from tracking.mlflow.copier import Copier
from tracking.mlflow.layout import KEY_TAG
from tracking.mlflow.reader import MlflowStudy
from tracking.mlflow.target import Target, studies
from tracking.study import predictions, records, selection, winners
from tracking.study.predictions import Predictions
from tracking.study.records import Plan, TrialRecord

EXAMPLES = 400
TASK = {
    "source": {"parser": "balanced", "vectors": {"kind": "learned", "name": "learned"}},
    "labels": ["no", "yes"],
    "splits": {"train": 1000, "validation": 200, "test": EXAMPLES},
}


def make_plan(dataset="toy", model="child-sum", data_hash="data", grid=None, **changes):
    grid = grid or {"d": [10, 20], "s": [0, 50]}
    configs = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    fields = {"seeds": (0, 1), "final_seeds": (100, 101, 102), "metric": "accuracy", "task": TASK}
    built_in, strategy = not changes.get("function"), changes.get("strategy", "grid")
    fields |= dict.fromkeys(("standard_metric", "standard_protocol", "saves_model"), built_in)
    fields |= {"size": "composition" if built_in else "", "details": {"recipe": "paper"}}
    fields |= {"strategy": strategy, "lists_grid": strategy in ("grid", "race")}
    fields |= {"stops_early": strategy in ("race", "auto")}
    return Plan(
        dataset=dataset,
        model=model,
        data_hash=data_hash,
        protocol=1,
        configs={records.config_id(1, data_hash, model, "", c): c for c in configs},
        **{**fields, "settings": {"bs": 25}, "command": "cptree launch", **changes},
    )


def make_record(plan, config_id, seed, final=False, level=70.0, epochs=6, **changes):
    config = plan.configs[config_id]
    trial = records.trial_id_of(config_id, seed, final)
    rng = np.random.default_rng(zlib.crc32(trial.encode()))
    top = level + 3 * np.log2(config.get("d", 10) / 10) + rng.normal(0, 0.3)
    size = config.get("d", 10) ** 2
    fields = {
        "status": "finished",
        "history": [(1 / n, top * (1 - 0.5 ** min(n, 5)), 0.5, 0.1) for n in range(1, epochs + 1)],
        "parameters": {"composition": 4 * size, "trainable": 5 * size},
        "seconds": 0.6 * epochs,
    }
    return TrialRecord(
        id=trial,
        config_id=config_id,
        dataset=plan.dataset,
        model=plan.model,
        data_hash=plan.data_hash,
        protocol=plan.protocol,
        code_version="1.0+abc",
        config=config,
        settings={**plan.settings, **config},
        seed=seed,
        final=final,
        **{**fields, **changes},
    )


def make_final(plan, seed, level):
    """A final run that is right about `level` times in a hundred, with its files."""
    rng = np.random.default_rng([seed, zlib.crc32(plan.model.encode())])
    targets = np.arange(EXAMPLES) % 2.0
    answers = np.where(rng.random(EXAMPLES) < level / 100, targets, 1 - targets)
    probabilities = np.eye(2, dtype=np.float32)[answers.astype(int)]
    lengths = (3 + np.arange(EXAMPLES) % 23).astype(np.int32)
    test = float(100 * np.mean(answers == targets))
    return make_record(plan, plan.winner, seed, True, level, test=test), {
        predictions.FILE: Predictions(answers, probabilities, targets, lengths).to_bytes(),
        "model.json": f'{{"seed": {seed}}}'.encode(),
    }


def winner_run(study, dataset=None, model=None):
    return winners.choose(study.read(), dataset, model)[1]


def winner_folder(study, model=None):
    return study.final_folder(winner_run(study, model=model).id)


def search(study, plan, level=70.0):
    """Write a result's whole search and final runs, as a launch would. Returns the last plan."""
    done = [make_record(plan, c, seed, level=level) for c in plan.configs for seed in plan.seeds]
    plan = replace(plan, winner=selection.chosen(plan, {r.id: r for r in done})[0].config_id)
    with study.writing():
        for record in done:
            study.save_record(record)
        study.save_plan(plan)
        for seed in plan.final_seeds:
            study.save_record(*make_final(plan, seed, level))
    return plan


def search_models(study, levels, **changes):
    return [search(study, make_plan(model=m, **changes), level) for m, level in levels.items()]


@cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        database.create(Path(folder) / "mlflow.db")
        return (Path(folder) / "mlflow.db").read_bytes()


def give_database(study):
    """MLflow takes seconds to build its schema, so the tests do that once. Returns the URI."""
    if not (study.folder / "mlflow.db").exists():
        (study.folder / "mlflow.db").write_bytes(_empty_database())
    return Target().uri_for(study)


def open_copier(study, **target):
    """What the writer's process uses, in this one."""
    give_database(study)
    copier = Copier(study, Target(**target))
    copier.probe()
    copier.open()
    return copier


def copy_to_mlflow(study, **target):
    list(open_copier(study, **target).last_steps())


def runs_of(uri, kind=None):
    client = connect(uri)
    found = [run for e in studies(client) for run in all_runs(client, e.experiment_id)]
    return [run for run in found if kind in (None, run.data.tags.get("kind"))]


def assert_mirrored(study, uri):
    """MLflow gives back the study, with one run for each trial and none RUNNING."""
    snapshot, runs = study.read(), runs_of(uri)
    assert MlflowStudy(uri).read() == snapshot
    assert "RUNNING" not in {run.info.status for run in runs}
    assert len({run.data.tags[KEY_TAG] for run in runs}) == len(runs)
    trials = [run.data.tags["trial_id"] for run in runs if "trial_id" in run.data.tags]
    crashes = [record.id for plan in snapshot.plans for record in plan.crashes]
    assert sorted(trials) == sorted([*snapshot.records, *crashes])
