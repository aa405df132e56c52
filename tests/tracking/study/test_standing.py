"""Which results and winners stand after several launches."""

import json
from dataclasses import replace

import pytest

from tests.tracking.studies import make_plan, make_record, search, winner_run
from tracking.errors import StudyError
from tracking.report.assembly import assemble
from tracking.report.status import as_text, status_of
from tracking.study import records, selection
from tracking.study.standing import Standing

WIDER = {"d": [10, 20, 40], "s": [0, 50]}


def winners(study):
    study.update_winners(study.read().records)
    return json.loads((study.folder / "winners.json").read_text())["tasks"]["toy"]


@pytest.mark.parametrize("change", [{"grid": WIDER}, {"data_hash": "other"}, {"seeds": (0, 1, 2)}])
def test_a_result_stands_until_an_interrupted_launch_has_its_own(study, change):
    first = search(study, make_plan())
    run, index = winner_run(study), winners(study)
    second = make_plan(**change)
    chosen = replace(second, winner=[*second.configs][-1], final_seeds=(100, 101, 102, 103))
    for unfinished in second, chosen:
        study.save_plan(unfinished)
        standing = Standing.of(study.read())
        assert (standing.shown, standing.pending) == ((first,), (unfinished,))
        assert "the earlier one stands" in standing.notes[0]
        assert (winner_run(study), winners(study)) == (run, index)
    second = search(study, second)
    assert Standing.of(study.read()).shown == (second,)
    assert not Standing.of(study.read()).notes


def test_a_replaced_test_result_is_kept_once(study):
    first = search(study, make_plan())
    assert search(study, make_plan()).winner == first.winner
    assert Standing.of(study.read()).earlier == ()
    other = search(study, make_plan(model="treenet"))
    latest = search(study, make_plan(data_hash="other trees"))
    standing = Standing.of(study.read())
    assert (standing.shown, standing.left_out) == ((latest,), (other,))
    assert [plan.result for plan in standing.earlier] == [other.result, first.result]


def test_a_function_with_its_own_data_shares_a_table_with_a_model(study):
    model = search(study, make_plan())
    function = search(study, make_plan(model="train", data_hash="toy", function=True, task={}), 99)
    assert Standing.of(study.read()).shown == (model, function)
    assert winners(study)["best"] == winner_run(study).model == "child-sum"
    with pytest.raises(StudyError, match="train is a training function"):
        winner_run(study, model="train")


def test_rows_of_one_model_have_a_winner_each_and_may_share_trials(study):
    search(study, make_plan(row="small", grid={"d": [10]}))
    search(study, make_plan(row="any", grid={"d": [10, 40]}))
    assert sum(not record.final for record in study.read().records.values()) == 4
    sizes = {name: winner_run(study, model=name).config["d"] for name in winners(study)["models"]}
    assert sizes == {"small": 10, "any": 40, "child-sum": 40}
    assert winners(study)["best"] == "any"


def test_the_lowest_mean_over_all_folds_wins_where_lower_is_better():
    plan = make_plan(grid={"d": [1, 2, 3]}, seeds=(0,), folds=2, minimize=True)
    found = {}
    for config, scores in zip(plan.configs, [(0.1, 0.9), (0.3, 0.4), (0.0,)], strict=True):
        for fold, score in enumerate(scores):
            id_, history = records.trial_id_of(config, 0, False, fold), [(None, 5), (None, score)]
            record = make_record(plan, config, 0, history=history)
            found[id_] = replace(record, id=id_, fold=fold, minimize=True)
    leader = selection.chosen(plan, found)[0]
    assert (leader.config, leader.mean) == ({"d": 2}, pytest.approx(0.35))


@pytest.mark.parametrize(
    "later",
    [
        {"final_seeds": ()},
        {"model": "treenet", "data_hash": "other"},
        {"model": "train", "function": True, "metric": "loss"},
    ],
)
def test_a_saved_winner_stays_in_reach_whatever_is_launched_later(study, later):
    search(study, make_plan(), 90)
    run = winner_run(study)
    search(study, make_plan(**later), 50)
    assert winner_run(study, model="child-sum") == run
    assert winners(study)["models"]["child-sum"] == f"finals/{run.id}"
    assert winners(study)["best"] == ("treenet" if "data_hash" in later else "child-sum")


def test_final_runs_that_timed_out_replace_no_result(study):
    first = search(study, make_plan())
    second = search(study, make_plan(data_hash="other"))
    run = selection.final_runs(second, study.read().records)[-1]
    study.save_record(replace(run, status="timed_out", test=None))
    assert Standing.of(study.read()).shown == (first,)


@pytest.mark.parametrize("task", [{"source": None}, {"score_range": "x"}, {"splits": []}])
def test_a_study_that_has_lost_a_row_is_not_complete(study, task):
    search(study, make_plan())
    lost = search(study, make_plan(model="treenet"))
    study.save_plan(replace(lost, task=task))
    study.save_page("")
    report = assemble(study)
    assert [result.row for result in report.results] == ["child-sum"]
    assert not report.complete and not status_of(study)["complete"]


def test_a_score_that_is_not_finite_is_damage_and_a_failed_final_run_is_for_good(study):
    plan = search(study, make_plan())
    first, second, *_ = selection.final_runs(plan, study.read().records)
    study.save_record(replace(first, test=float("nan")))
    study.save_record(replace(second, status="diverged", test=None))
    assert [first.id in line for line in study.read().damaged] == [True]
    assert "only if its record is deleted" in as_text(status_of(study))
