"""Each fold chooses its own winner."""

import json

import numpy as np
import pytest

from benchmarks import coin_flips
from cptree.errors import InputError
from search.scheduling import planning
from search.strategies import STRATEGIES
from tests.tracking.rows import document
from tests.tracking.studies import assert_mirrored, copy_to_mlflow, give_database, runs_of
from tracking.report import status
from tracking.report.assembly import assemble
from tracking.report.formats import render
from tracking.study import selection

# The folds validate best at x = 1, 3 and 3, and their mean at 2. A test score names its run.
PEAKS = """
    x = trial.config["x"]
    trial.report_parameters(x)
    if trial.final:
        trial.report_test(100 * (trial.seed % 10) + 10 * trial.fold + x)
    return 5 - (x - (1, 3, 3)[trial.fold]) ** 2 - trial.fold + trial.seed % 10 / 100
"""
FOLDED = {"set": {"x": "1,2,3"}, "folds": 3, "final_seeds": 2}


@pytest.mark.parametrize("search", STRATEGIES)
@pytest.mark.slow
def test_a_fold_tests_the_config_that_its_own_validation_set_chose(project, search):
    project.define(PEAKS)
    launch = project.launch(search=search, **FOLDED)
    cell = launch.cells["f"]
    assert cell["fold_configs"] == [{"x": 1}, {"x": 3}, {"x": 3}]
    assert (cell["scores"], cell["complete"]) == ([1, 13, 23, 101, 113, 123], True)
    assert cell["config"] == cell["settings"] == {"x": 3}
    assert cell["validation"]["scores"] == [5, 4, 3]
    assert (cell["configs_done"], cell["configs_planned"]) == (3, 3)
    found = document(launch.study)
    [note] = found["notes"]
    assert "at the edge" in note and found["earlier"] == [] and not launch.study.read().replaced
    assert not project.launch(search=search, **FOLDED).trainings


@pytest.mark.parametrize(
    "search", [{"search": "tpe", "samples": 8}, {"search": "auto", "trials": 16}]
)
@pytest.mark.slow
def test_no_folds_scores_steer_another_folds_search(project, search):
    def tried(peak):
        project.define(f"return -abs(trial.config['x'] - (0.3, {peak})[trial.fold])")
        launch = project.launch(set={"x": "0.0:1.0"}, folds=2, workers=1, **search)
        return [[r.config["x"] for r in launch.trainings if r.fold == fold] for fold in (0, 1)]

    first, second = tried(0.1), tried(0.9)
    assert first[0] == second[0] and first[1] != second[1] and len(first[0]) == 8


@pytest.mark.slow
def test_the_commonest_winner_stands_for_the_row_everywhere(project):
    project.define(PEAKS)
    launch = project.launch(**FOLDED)
    study, [plan] = launch.study, launch.study.read().plans
    best = selection.best_final_run(plan, launch.records)
    assert (best.config, best.fold, best.seed) == ({"x": 3}, 1, 1001)
    assert "x=3 (2 of 3 folds)" in render(assemble(study), "html")
    [row] = status.status_of(study)["cells"]
    assert (row["best"][0]["config"], row["trials"]["planned"]) == ({"x": 3}, 9)
    assert planning.totals(launch.schedule) == {"configs": 3, "trials": 9, "cached": 9}
    copy_to_mlflow(study)
    assert_mirrored(study, uri := give_database(study))
    [winner] = runs_of(uri, "winner")
    assert (winner.data.params["x"], winner.data.metrics["n"]) == ("3", 6)


@pytest.mark.slow
def test_a_folds_replaced_winner_is_not_forgotten(project):
    project.define(PEAKS)
    project.launch(**FOLDED | {"set": {"x": "3"}})
    found = document(project.launch(**FOLDED).study)
    assert [cell["fold_configs"] for cell in found["earlier"]] == [[{"x": 3}] * 3]
    assert "also seen by 1 earlier winner" in str(found["notes"])


@pytest.mark.parametrize("final_seeds", [0, 1])
def test_a_row_is_not_ranked_by_the_folds_that_worked(project, final_seeds):
    code = "def {}(t):\n    if t.final:\n        t.report_test({})\n    return {}\n"
    lucky = code.format("lucky", "90 + t.fold", "90 if t.fold else float('nan')")
    project.write("two.py", lucky + code.format("plain", "50 - t.fold", 50))
    launch = project.launch(models="two.py:lucky,two.py:plain", folds=3, final_seeds=final_seeds)
    found = document(launch.study)
    assert not (found["complete"] or found["comparisons"] or found["cells"][0]["best"])
    assert found["cells"][0]["fold_configs"] == [None, {}, {}]
    assert "a winner in only 2 of 3 folds" in str(found["notes"])


@pytest.mark.slow
def test_a_study_with_one_winner_for_all_folds_says_so_and_keeps_its_trials(project):
    project.define(PEAKS)
    project.launch(**FOLDED | {"set": {"x": "2"}})
    study = project.launch(**FOLDED | {"final_seeds": 0}).study
    for path in study.folder.glob("plans/replaced/*"):
        path.unlink()
    [path] = study.folder.glob("plans/*.json")
    plan = json.loads(path.read_text())
    [winner] = [id_ for id_, config in plan["configs"].items() if config == {"x": 2}]
    del plan["by_fold"], plan["fold"]
    path.write_text(json.dumps(plan | {"winner": winner, "final_seeds": [1000, 1001]}))
    found = document(study)
    [cell] = found["cells"]
    assert (cell["scores"], cell["fold_configs"]) == ([2, 12, 22, 102, 112, 122], [{"x": 2}] * 3)
    assert "one config was chosen on all the folds" in str(found["notes"])

    assert all(request.final for request in project.launch(**FOLDED).trainings)
    found = document(study)
    assert found["earlier"][0]["scores"] == cell["scores"] != found["cells"][0]["scores"]
    assert "optimistic" not in str(found["notes"])


def test_the_folds_share_a_rows_cap(project):
    project.define(PEAKS)
    with pytest.raises(InputError, match="--trials 5 is too few: the winners alone take 6"):
        project.search(search="auto", trials=5, seeds=2, **FOLDED)


@pytest.mark.slow
def test_a_search_among_guesses_scores_what_guessing_does():
    own, shared = np.mean([coin_flips.scores(40, seed) for seed in range(16)], axis=0)
    assert abs(own - 50) < 1.5 < shared - 50  # two standard errors
