"""The rows over all tasks."""

import pytest

from tests.tracking.report.test_report_rows import shown
from tests.tracking.rows import add_scores, document
from tracking.report import figures
from tracking.report.assembly import assemble


def add_tasks(study, scores, **changes):
    for row, own in scores.items():
        for task, score in enumerate(own):
            if score is not None:
                add_scores(study, row, score, f"t{task}", **changes)


def summary(study):
    return {entry["row"]: (entry["rank"], entry["wins"]) for entry in document(study)["summary"]}


def words(study):
    return " ".join(shown(study, tables=["summary"]).split())


def test_ranks_follow_each_tasks_direction_and_ties_share(study):
    add_tasks(study, {"a": [90, 80], "b": [70, 80], "c": [60, 50]})
    for row, error in {"a": 3.0, "b": 2.0, "c": 1.0}.items():
        add_scores(study, row, error, "prices", metric="mse", minimize=True)
    assert summary(study) == {"a": (5.5 / 3, 2), "b": (5.5 / 3, 1), "c": (7 / 3, 1)}
    assert document(study)["rank_test"] is None and "needs 5 tasks" in words(study)
    assert "mse (lower is better) on prices" in " ".join(shown(study, tables=["winners"]).split())


def test_a_row_that_lacks_a_task_is_not_ranked_on_the_rest(study):
    add_tasks(study, {"a": [1, 1, 3], "b": [2, 2, 2], "c": [9, 9, None]})
    assert summary(study) == {"a": (5 / 3, 1), "b": (4 / 3, 2)}
    assert "comparable results: c." in words(study)


def test_tasks_are_left_out_where_no_two_rows_have_them_all(study):
    add_tasks(study, {"a": [1, 1, 3, 3], "b": [2, 2, 2, None], "c": [9, 9, None, 1]})
    assert summary(study) == {"a": (3, 0), "b": (2, 0), "c": (1, 2)}
    assert "comparable results: t2, t3." in words(study)


def test_one_task_has_no_summary_and_says_so_when_asked(study):
    add_tasks(study, {"a": [1], "b": [2]})
    assert summary(study) == {} and "needs two models" in words(study)


@pytest.mark.slow
def test_enough_tasks_get_the_test_and_its_figure(study):
    add_tasks(study, {"a": range(20, 26), "b": range(10, 16), "c": range(6)}, final_seeds=())
    found = document(study)
    assert found["rank_test"]["chi_squared"] == 12 and found["rank_test"]["p"] < 0.001
    assert [entry["better_than"] for entry in found["summary"]] == [["c"], [], []]
    assert [picture.name for picture in figures.pictures(assemble(study))] == ["mean-ranks"]


def test_code_that_ignores_its_task_gets_no_verdict(study):
    add_tasks(study, {"a": [0.81] * 6, "b": [0.8] * 6})
    assert document(study)["rank_test"] is None and "same scores recur" in words(study)


def test_columns_keep_the_order_of_their_launch_when_one_runs_again(study):
    for task in (tasks := ("wine", "iris", "digits")):
        add_scores(study, "a", 1, task, tasks=tasks)
    add_scores(study, "a", 1, "wine", tasks=("wine",))
    add_scores(study, "a", 1, "cancer", tasks=("cancer",))
    assert [cell["dataset"] for cell in document(study)["cells"]] == [*tasks, "cancer"]
