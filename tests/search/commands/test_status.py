import json
from dataclasses import replace

from search.cli import execute
from tests.tracking.studies import make_plan, make_record, search
from tracking.report.status import as_text, status_of
from tracking.study.folder import Study
from tracking.study.live import Live, LiveRow, LiveTrial


def test_status_shows_progress_failures_and_leaders_while_a_launch_runs(tmp_path, capsys):
    study, plan = Study(tmp_path), make_plan()
    first, second, third, _ = plan.configs
    with study.writing():
        study.save_plan(plan)
        for seed in plan.seeds:
            study.save_record(make_record(plan, first, seed))
        study.save_record(make_record(plan, second, 0, status="diverged", error="loss is nan"))
        study.save_record(make_record(plan, second, 1, status="out_of_memory"))
        study.save_record(make_record(plan, third, 0, status="stopped"))
        assert execute(["status", "--out", str(tmp_path)]) == 0
    shown = capsys.readouterr().out
    for words in ("is running", "2/8, 1 stopped, 2 failed", "d=10 s=0", "ran out of memory"):
        assert words in shown
    assert "toy child-sum d=10 s=50, seed 0: diverged (loss is nan)" in shown
    execute(["status", "--out", str(tmp_path)])
    assert "no launch is running" in capsys.readouterr().out


def test_status_as_json_ranks_configs_and_names_a_truncated_record(tmp_path, capsys):
    study = Study(tmp_path)
    search(study, make_plan())
    study.save_page("")
    (tmp_path / "trials" / "cut.json").write_text('{"format": 1,')
    assert execute(["status", "--out", str(tmp_path), "--json", "--top", "3"]) == 0
    status = json.loads(capsys.readouterr().out)
    [cell] = status["cells"]
    assert status["complete"] and (cell["trials"]["finished"], cell["finals_done"]) == (8, 3)
    assert [best["config"]["d"] for best in cell["best"]] == [20, 20, 10]
    assert "cut.json is truncated" in status["notes"][0]


def test_status_without_a_study_says_so(tmp_path, capsys):
    assert execute(["status", "--out", str(tmp_path)]) == 2
    assert "there is no study in" in capsys.readouterr().err


def test_status_shows_the_live_view_before_any_plan_and_only_while_it_is_true(tmp_path):
    study, reader = Study(tmp_path), Study(tmp_path)
    with study.writing():
        study.save_live(Live("starting Ray", 1.0))
        assert "starting Ray" in as_text(status_of(reader))
        trial = LiveTrial("d=\x1b[2J seed 0", 3, 0.0)
        row = LiveRow("toy", "mine", "searching", 1, 8, "d=10", 0.9132, [trial])
        study.save_live(Live("searching", 5.0, 60.0, [row]))
        shown = as_text(status_of(reader))
        assert "3 epochs done" in shown and "0.9132" in shown and "\x1b" not in shown
        left_by_a_kill = (tmp_path / "live.json").read_bytes()
    (tmp_path / "live.json").write_bytes(left_by_a_kill)
    assert status_of(reader)["live"] is None


def test_a_study_is_complete_only_with_its_report_and_without_a_crashed_trial(tmp_path):
    study = Study(tmp_path)
    plan = search(study, make_plan(strategy="race"))
    assert "its report was not written" in as_text(status_of(study))
    study.save_page("")
    assert status_of(study)["complete"]
    search(study, make_plan(model="treenet"))
    assert not status_of(study)["complete"]
    study.save_plan(replace(plan, errors=("toy child-sum d=10: KeyError",)))
    study.save_page("")
    assert not status_of(study)["complete"]
    assert "- toy child-sum d=10: KeyError" in as_text(status_of(study))


def test_status_counts_folds_and_keeps_the_order_of_the_rows(tmp_path):
    study = Study(tmp_path)
    with study.writing():
        for place, row in enumerate(["whole", "ablated"]):
            study.save_plan(make_plan(row=row, place=place, folds=5))
    rows = status_of(study)["cells"]
    assert [row["row"] for row in rows] == ["whole", "ablated"]
    assert (rows[0]["trials"]["planned"], rows[0]["finals_planned"]) == (40, 15)
