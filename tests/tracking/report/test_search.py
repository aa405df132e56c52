"""What a report says of the search: its space, reported values, requirements and failures."""

import csv
import io
from dataclasses import replace

import pytest

import search
from search.scheduling.progress import Display
from tests.search.scheduling.test_driver import Search
from tests.tracking.report.test_report_rows import notes, shown
from tests.tracking.rows import add_scores, cells, document
from tests.tracking.studies import (
    assert_mirrored,
    copy_to_mlflow,
    give_database,
    make_plan,
    make_record,
    runs_of,
)
from tracking.errors import StudyError
from tracking.mlflow.reader import MlflowStudy
from tracking.report import figures, space
from tracking.report.assembly import assemble
from tracking.report.status import as_text, status_of

SIZES = {"grid": {"x": [1, 2, 3, 4]}, "latency": lambda config: 2.5 * config["x"]}


def size(config):
    return config["x"]


def test_a_reported_value_is_in_every_format_and_in_the_trials(study):
    add_scores(study, "a", size, **SIZES)
    add_scores(study, "b", 1)
    assert [cell["values"] for cell in cells(study).values()] == [{"latency": 10}, {}]
    for form in ("text", "markdown", "latex"):
        lines = shown(study, form, show=["latency"], tables=["scores"]).splitlines()
        [line] = (line for line in lines if "4.00" in line)
        assert line.rstrip(" |\\").endswith(" 10")
    table = csv.DictReader(io.StringIO(search.report(study.folder, "csv", show="latency")))
    assert [row["latency"] for row in table] == ["10.0", ""]
    assert sorted(search.trials(study.folder).latency.dropna()) == [2.5, 5, 7.5, 10, 10]
    with pytest.raises(StudyError, match="did you mean 'latency'"):
        shown(study, show=["latncy"])


def test_a_config_that_breaks_a_requirement_is_never_the_best(study):
    add_scores(study, "a", size, requirements=("latency<=5",), **SIZES)
    assert cells(study)["a"]["config"] == {"x": 2}
    assert "only a config with latency<=5 can win" in notes(study)
    status = status_of(study, top=9)
    assert [best["config"]["x"] for best in status["cells"][0]["best"]] == [2, 1]
    assert "latency<=5" in as_text(status) and "latency<=5" in shown(study, tables=["appendix"])


def test_a_note_that_holds_for_several_tasks_stands_once(study):
    for task in ("iris", "wine"):
        add_scores(study, "a", size, task, requirements=("latency<=5",), **SIZES)
    assert notes(study).count("can win") == notes(study).count("iris; wine: only a config") == 1


def test_an_earlier_winner_does_not_stand_in_where_no_config_complies(study):
    add_scores(study, "a", size, **SIZES)
    add_scores(study, "a", size, requirements=("latency<1",), **SIZES)
    found = document(study)
    assert found["cells"][0]["mean"] is None and len(found["earlier"]) == 1
    for text in (notes(study), as_text(status_of(study))):
        assert "no config that finished complies with latency<1" in text
        assert "the nearest latency was 2.50" in text


@pytest.mark.parametrize(
    ("axis", "value", "end"),
    [
        ("1e-05:0.1:log", 1.2e-5, "low"),
        ("1e-05:0.1:log", 1e-3, ""),
        ("0,1e-05:0.1:log", 0, ""),
        ("0.0:0.5", 0.0, ""),
        ("0.0:0.5", 0.49, "high"),
        ("16:128:16", 128, "high"),
        ("64,16,32", 64, "high"),
        ("16,32", 32, ""),
        ("None,4,8,16", 16, ""),
        ("[1,2,3],[4]", [4], ""),
    ],
)
def test_the_edges_of_an_axis(axis, value, end):
    assert space.edge(axis, value) == end


def test_a_winner_at_an_edge_or_at_its_last_epoch_is_noted(study):
    add_scores(study, "a", lambda config: -abs(config["x"] - 3), **SIZES)
    assert notes(study) == ""
    plan = add_scores(study, "a", size, **SIZES)
    assert "at the edge of what was searched: a with x=4 (high end)" in notes(study)
    study.save_record(make_record(plan, plan.winner, 9, True, epochs=3, test=1.0))
    assert "best epoch was its last: a in 1 of 1 run" in notes(study)


@pytest.mark.parametrize("form", ["text", "markdown", "latex"])
def test_the_appendix_says_what_was_searched_and_with_what(study, form):
    stated = {"space": {"x": "0,1e-05:0.1:log", "k": "a,b"}, "when": ("x:k=b",)}
    add_scores(study, "a", 1, strategy="tpe", hardware="2 cores", libraries=("lib 1.2",), **stated)
    add_scores(study, "old", 1, grid={"x": [8, 2, None]})
    text = shown(study, form, tables=["appendix"])
    for words in ("0, or 1e-05 to 0.1 on a log scale; only where k is b", "infinite", "2, 8, None"):
        assert words in text
    assert (
        "Libraries (a): cptree-search 1.0+abc, lib 1.2." in text
        and "Hardware (a): 2 cores." in text
    )
    assert ("Appendix" in shown(study, form)) == (form != "text")
    assert [cell["space"] for cell in cells(study).values()] == [stated["space"], {"x": "2,8,None"}]


def test_a_skipped_config_is_no_failure_and_owes_no_seeds(study):
    plan = add_scores(study, "a", 1, seeds=(0, 1))
    plan = replace(plan, configs={**plan.configs, "odd": {"x": 2}})
    study.save_plan(plan)
    study.save_record(make_record(plan, "odd", 0, epochs=0, status="skipped", error="too odd"))
    cell = cells(study)["a"]
    assert cell["complete"] and not cell["failures"] and "skipped 1 config" in notes(study)
    assert "1 skipped" in as_text(status_of(study))


@pytest.mark.slow
def test_lists_none_and_inactive_axes_reach_the_figures_and_the_trials(study):
    grid = {"layers": [None, [8], (8, 4)], "x": [None, 0, *(10**-n for n in range(8))]}
    plan = add_scores(study, "a", lambda c: len(c["layers"] or ()), grid=grid, latency=1.0)
    plan = replace(plan, configs={**plan.configs, "lacks": {"layers": [8]}})
    study.save_plan(plan)
    study.save_record(make_record(plan, "lacks", 0, epochs=1, level=0, status="stopped"))
    drawn = [picture.name for picture in figures.pictures(assemble(study))]
    assert drawn == ["toy-scores", "toy-progress", "toy-effects", "toy-front-latency"]
    assert cells(study)["a"]["config"]["layers"] == [8, 4] and "layers=[8,4]" in shown(study)
    trials = search.trials(study.folder)
    assert trials.groupby("layers").size().to_dict() == {(8,): 11, (8, 4): 11}
    assert sum(value is None for value in trials.x[~trials.final]) == 3
    assert trials.x[~trials.final].isna().sum() == 4


def test_importance_compares_equal_epochs_and_credits_no_unread_axis(study):
    plan = make_plan(grid={"d": [10, 20, 40], "idle": range(4), "unread": range(3)}, seeds=(0,))
    study.save_plan(plan)
    for id_, config in plan.configs.items():
        stopped = {"epochs": 2, "status": "stopped"} if config["idle"] else {}
        study.save_record(make_record(plan, id_, 0, keys=("d", "idle"), **stopped))
    found = cells(study)["child-sum"]["importance"]
    assert found.keys() == {"d", "idle"} and found["d"]["low"] > 0.8 and found["idle"]["low"] == 0
    assert "after 2 epochs" in shown(study) and "idle no clear effect" in shown(study)


@pytest.mark.slow
def test_a_trial_that_raised_is_found_everywhere_and_trains_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "import numpy\ndef f(trial):\n    return {1: 1, %s}[trial.config['x']]"
    (tmp_path / "f.py").write_text(code % "")
    values = {"models": "f.py:f", "set": {"x": [1, 2]}, "seeds": 1, "final_seeds": 0}
    study = Search(tmp_path, **values).run().study
    [crash], uri = cells(study)["f"]["crashes"], give_database(study)
    assert "KeyError: 2" in study.log_path(crash["id"]).read_text()
    assert crash["log"] in as_text(status_of(study)) and f"logs/{crash['id']}.log" in shown(study)
    assert search.trials(study.folder).set_index("id").status[crash["id"]] == "crashed"
    assert any(name.startswith("numpy ") for name in cells(study)["f"]["libraries"])
    copy_to_mlflow(study)
    assert_mirrored(study, uri)
    [run] = (run for run in runs_of(uri) if run.info.status == "FAILED")
    assert run.data.tags["trial_id"] == crash["id"] and "KeyError" in run.data.tags["error"]
    assert shown(MlflowStudy(uri)) == shown(study)
    assert [request.id for request in Search(tmp_path, **values).run().trainings] == [crash["id"]]
    (tmp_path / "f.py").write_text(code % "2: 2")
    Search(tmp_path, **values).run()
    copy_to_mlflow(study)
    assert {run.info.status for run in runs_of(uri)} == {"FINISHED"}


def test_a_row_whose_final_runs_failed_is_not_done(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.py").write_text("def f(trial):\n    return float('nan') if trial.final else 1")
    launch, seen = Search(tmp_path, models="f.py:f", seeds=1, final_seeds=1).run(), []
    Display(save=seen.append).refresh(launch.schedule)
    [failure] = launch.cells["f"]["failures"]
    assert seen[0].rows[0].stage == "final runs failed"
    assert failure["error"] in launch.study.log_path(failure["id"]).read_text()
