import json

from search.cli import execute
from tests.tracking.studies import make_plan, make_record, search
from tracking.study import Study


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
