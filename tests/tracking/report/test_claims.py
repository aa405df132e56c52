"""What a table may claim, and what it must keep beside a claim."""

import pytest

from tests.tracking.report.test_report_rows import FUNCTION, shown
from tests.tracking.rows import add_row, comparisons


def test_an_open_comparison_invites_no_second_look(study):
    for row in "ab":
        add_row(study, row)
    [found] = comparisons(study).values()
    assert (found["verdict"], found["more_seeds"]) == ("no clear difference", None)
    assert "more seeds" not in shown(study).lower()


@pytest.mark.parametrize("form", ["text", "markdown", "latex"])
def test_a_table_alone_still_says_that_the_test_set_was_seen_before(study, form):
    add_row(study, "a", grid={"d": [10]})
    add_row(study, "a", grid={"d": [20]})
    for tables in ([], ["scores"], ["scores", "notes"]):
        words = " ".join(shown(study, form, tables=tables).split())
        assert words.count("also seen by 1 earlier winner") == 1


@pytest.mark.parametrize("form", ["markdown", "latex"])
@pytest.mark.parametrize("tables", [[], ["scores"]])
def test_a_papers_table_keeps_the_facts_and_gives_no_advice(study, form, tables):
    add_row(study, "a", shares=(0.1, 0.8, 0.1))
    add_row(study, "b", stored=lambda own: None, **FUNCTION | {"metric": "accuracy"})
    paper = shown(study, form, tables=tables)
    assert "one class dominates" in paper and "allows for the seeds alone" in paper
    assert "counts every class alike" not in paper and "must give" not in paper
    assert "--metric macro-f1" in shown(study)
