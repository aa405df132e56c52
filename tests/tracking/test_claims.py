"""What a table may claim, and what it must keep beside a claim."""

from tests.tracking.rows import add_row, comparisons
from tests.tracking.test_report_rows import shown


def test_an_open_comparison_invites_no_second_look(study):
    for row in "ab":
        add_row(study, row)
    [found] = comparisons(study).values()
    assert (found["verdict"], found["more_seeds"]) == ("no clear difference", None)
    assert "more seeds" not in shown(study).lower()
