"""How MLflow's writer and `cptree report` cope with a large study.

    python benchmarks/report_scale.py --trials 6000

The trials are made up, 20 epochs each, on five tasks and five models with SICK's test size.
"""

from __future__ import annotations

import math
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from itertools import islice, product
from pathlib import Path

import click
import numpy as np

from cptree.models.settings import Settings
from search.models.trees.reporting import paper
from tracking.mlflow.copier import Copier
from tracking.mlflow.target import Target
from tracking.study import predictions, records, selection
from tracking.study.folder import Study
from tracking.study.records import Plan, TrialRecord

SEEDS, FINAL_SEEDS, EPOCHS, EXAMPLES = (0, 1, 2), (10, 11, 12, 13, 14), 20, 4927
_rng = np.random.default_rng(0)


def trial(plan: Plan, config: str, seed: int, test: float | None = None) -> TrialRecord:
    size = plan.configs[config]["d"] ** 2
    return TrialRecord(
        id=records.trial_id_of(config, seed, test is not None),
        config_id=config,
        dataset=plan.dataset,
        model=plan.model,
        data_hash=plan.data_hash,
        protocol=1,
        code_version="benchmark",
        config=plan.configs[config],
        settings={**asdict(Settings()), **plan.configs[config]},
        seed=seed,
        final=test is not None,
        status="finished",
        history=tuple(_rng.uniform((0, 70, 1, 0), (1, 85, 2, 1), (EPOCHS, 4)).tolist()),
        test=test,
        parameters={"composition": 4 * size, "trainable": 6 * size},
        seconds=30.0,
    )


def write_result(study: Study, dataset: str, model: str, configs: int) -> None:
    points = islice(product(range(100, 10**6, 50), (10, 25, 40), (0, 50, 100), (30, 50)), configs)
    grid = [dict(zip(("d", "bs", "s", "r"), point, strict=True)) for point in points]
    plan = Plan(
        dataset=dataset,
        model=model,
        data_hash=dataset,
        protocol=1,
        metric="accuracy",
        configs={records.config_id(1, dataset, model, "", config): config for config in grid},
        seeds=SEEDS,
        final_seeds=FINAL_SEEDS,
        standard_metric=True,
        standard_protocol=True,
        size="composition",
    )
    done = [trial(plan, config, seed) for config in plan.configs for seed in SEEDS]
    for record in done:
        study.save_record(record)
    winner = selection.ranking(selection.groups(plan, {r.id: r for r in done}))[0].config_id
    study.save_plan(replace(plan, winner=winner))
    for seed in FINAL_SEEDS:
        right = (_rng.random(EXAMPLES) < 0.8).astype(float)
        lengths = (np.arange(EXAMPLES) % 25 + 3).astype(np.int32)
        answers = predictions.Predictions(
            right, np.zeros((EXAMPLES, 2)), np.ones(EXAMPLES), lengths
        )
        final = trial(plan, winner, seed, float(100 * right.mean()))
        study.save_record(final, {predictions.FILE: answers.to_bytes()})


def copy_to_mlflow(study: Study) -> None:
    copier = Copier(study, Target())
    copier.probe()
    copier.open()
    times = np.array([time.process_time() for _ in copier.records()])
    first, *_, last = (1000 * np.diff(part).mean() for part in np.array_split(times, 10))
    print(f"writer, CPU ms a trial: {first:.0f} in the first tenth, {last:.0f} in the last")
    list(copier.last_steps())


def timed_report(label: str, *flags: str) -> bytes:
    command = [sys.executable, "-c", "from search.cli import main; main()", "report", *flags]
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    print(f"report {label}: {time.perf_counter() - start:.1f} s", flush=True)
    return output


@click.command(help=__doc__)
@click.option("--trials", default=6000, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="Build the study here, or reuse it.")
def main(trials: int, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        study = Study(keep or folder)
        if not study.exists:
            results = list(product(paper.TASKS, paper.MODELS))
            with study.writing():
                for dataset, model in results:
                    write_result(
                        study, dataset, model, math.ceil(trials / len(results) / len(SEEDS))
                    )
            copy_to_mlflow(study)
        print(f"{len(study.read().records):,} trials, with the final ones")
        out, uri = ["--out", str(study.folder)], ["--tracking-uri", Target().uri_for(study)]
        same = timed_report("from the study", *out, "--json") == timed_report(
            "from MLflow", *uri, "--json"
        )
        print("the two are", "the same" if same else "DIFFERENT")
        timed_report("as HTML, from the study", *out, "--format", "html")


if __name__ == "__main__":
    main()
