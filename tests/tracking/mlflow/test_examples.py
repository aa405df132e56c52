"""A user's examples stay in the study."""

import json
from dataclasses import replace

import pytest

from tests.tracking.rows import CLASSES, add_row, document
from tests.tracking.studies import copy_to_mlflow, give_database, winner_folder
from tracking.mlflow.reader import MlflowStudy
from tracking.mlflow.writer import Bookmark
from tracking.report.closing import closing_report
from tracking.study.folder import Study
from tracking.study.predictions import Predictions

PRIVATE = "Mrs Ode has asthma"
SOURCE = {**CLASSES["source"], "overlap": [{"example": PRIVATE}], "notes": [f"skipped {PRIVATE}"]}


@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.slow
def test_another_mlflow_gets_the_examples_only_on_request(study, tmp_path, asked):
    def worded(own):
        return replace(own, texts=[PRIVATE] * len(own.texts))

    task = {**CLASSES, "source": SOURCE}
    for row, error in {"a": 0.1, "b": 0.3}.items():
        add_row(study, row, error, stored=worded, task=task, grid={"d": [10]}, final_seeds=(8, 9))
    (winner_folder(study) / "model.json").write_text(json.dumps({"source": SOURCE}))
    with study.writing():
        closing_report(study)
        Bookmark(examples=asked).save(study)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    copy_to_mlflow(study, uri=(uri := give_database(Study(elsewhere))))

    def sent(name):
        return [path.read_bytes() for path in elsewhere.rglob(name)]

    places = {
        "predictions": [Predictions.from_bytes(file).texts for file in sent("predictions.npz")],
        "page": sent("report.html"),
        "model": sent("model.json"),
        "plans": MlflowStudy(uri).read().plans,
    }
    assert all(places.values())
    assert {name: PRIVATE in str(own) for name, own in places.items()} == dict.fromkeys(
        places, asked
    )
    assert PRIVATE in study.page.read_text() and b"Confusion matrix" in places["page"][0]
    assert document(MlflowStudy(uri))["comparisons"] == document(study)["comparisons"] != []
