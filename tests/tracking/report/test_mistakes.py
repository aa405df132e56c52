"""Where the winners go wrong, and the trials as a table."""

from dataclasses import replace

import numpy as np
import pytest

from tests.tracking.rows import CLASSES, SCORED, add_row
from tests.tracking.studies import make_plan, make_record
from tracking.report import figures, page
from tracking.report.assembly import assemble
from tracking.report.formats import render
from tracking.report.mistakes import mistakes
from tracking.study.frames import trials
from tracking.study.predictions import Predictions

TARGETS = np.array([0.0, 0, 0, 1, 1, 2])
TEXTS = ["zero", "one", "two", "three\nits pair", "four", "five"]


def answering(study, row, answers, **changes):
    given = Predictions(np.array(answers, float), targets=TARGETS, texts=TEXTS)
    right = 100 * np.mean(given.predictions == TARGETS)
    add_row(study, row, score=lambda _: right, stored=lambda _: given, **changes)


def tables_of(study):
    return {
        (found.row, table.name): [[entry.text for entry in row] for row in table.entries]
        for found in mistakes(assemble(study).columns[0])
        for table in found.tables
    }


def test_the_errors_and_disagreements_of_classes(study):
    answering(study, "good", [0, 0, 1, 1, 1, 2])
    answering(study, "poor", [0, 0, 0, 0, 1, 1])
    good, _ = mistakes(assemble(study).columns[0])
    expected = [[200 / 3, 100 / 3, 0], [0, 100, 0], [0, 0, 100]]
    assert good.confusion.shares == pytest.approx(np.array(expected))
    found = tables_of(study)
    assert found["good", "classes"][1] == ["maybe", "2", "66.7", "100.0", "80.0"]
    assert found["good", "worst"] == [["two", "no", "maybe", "3/3"]]
    assert found["poor", "disagreements"] == [
        ["two", "no", "no", "maybe"],
        ["three ‖ its pair", "maybe", "no", "maybe"],
        ["five", "yes", "maybe", "yes"],
    ]


def test_the_worst_errors_of_scores_are_the_largest(study):
    answering(study, "a", [0.5, 0, 0, 1, 3, 2], task=SCORED, metric="mse", minimize=True)
    assert tables_of(study)["a", "worst"] == [["four", "1.00", "3.00"], ["zero", "0.00", "0.50"]]


@pytest.mark.parametrize("form", ["text", "markdown", "latex", "csv", "json", "html"])
@pytest.mark.slow
def test_control_characters_reach_no_format(study, form):
    odd = "a\x1b[2J\x07\x00\x9b\u202eb"
    changes = {"dataset": odd, "grid": {odd: [odd]}, "metric": odd, "command": odd, "errors": [odd]}
    add_row(
        study,
        odd,
        score=lambda own: 1.0,
        stored=lambda own: replace(own, texts=[odd] * len(own.texts)),
        task={**CLASSES, "labels": [odd, "b", "c"]},
        function=True,
        **changes,
    )
    report = assemble(study)
    written = page.as_html(report, []) if form == "html" else render(report, form)
    assert "2J" in written and written.replace("\n", "").isprintable()


@pytest.mark.slow
def test_a_minimised_score_in_folds_with_worded_axes_is_drawn(study):
    grid = {"depth": [3, "none", True]}
    changes = {"folds": 2, "seeds": (0,), "final_seeds": (100,), "minimize": True}
    add_row(study, "a", task=SCORED, metric="mse", function=True, grid=grid, **changes)
    kinds = [picture.name.removeprefix("toy-") for picture in figures.pictures(assemble(study))]
    assert kinds == ["scores", "length", "scatter", "curves", "tuning", "effects"]


def test_the_trials_come_with_their_rows_and_axes(study):
    add_row(study, "old", grid={"d": [5]}, final_seeds=())
    plan = add_row(study, "old", model="f", grid={"epochs": [7], "lr": [0.1, 0.2]}, held={"x": 1})
    study.save_record(make_record(plan, plan.winner, 9, status="diverged", history=()))
    frame = trials(study.read())
    assert list(frame)[:8] == ["task", "model", "row", "config.epochs", "d", "lr", "x", "seed"]
    assert frame.groupby(["current", "final"]).size().tolist() == [2, 5, 3]
    assert set(frame.row) == {"old"} and frame.test.notna().equals(frame.final)
    assert frame[frame.status == "diverged"].validation.isna().all()


def test_a_study_without_trials_gives_the_columns(study):
    study.save_plan(make_plan())
    assert trials(study.read()).empty and "validation" in trials(study.read())
