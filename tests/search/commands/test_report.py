import json
import socket

import pytest

import search
from search.cli import execute
from tests.tracking.studies import copy_to_mlflow, give_database, search_models
from tracking.study.folder import Study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("reported"))
    search_models(study, {"child-sum": 70, "treenet": 90}, dataset="trec", grid={"d": [10, 20]})
    copy_to_mlflow(study)
    return study


def report(capsys, *flags):
    return execute(["report", *map(str, flags)]), *capsys.readouterr()


@pytest.mark.parametrize("form", ["text", "markdown", "latex", "csv", "json", "html"])
@pytest.mark.slow
def test_the_folder_and_mlflow_give_the_same_report(study, capsys, form):
    flags = "--format", form, "--paper"
    code, from_folder, _ = report(capsys, "--out", study.folder, *flags)
    assert code == 0 and "treenet" in from_folder and "91.3" in from_folder
    assert report(capsys, "--tracking-uri", give_database(study), *flags)[:2] == (0, from_folder)


@pytest.mark.slow
def test_the_outputs_ending_chooses_the_format(study, tmp_path, capsys):
    file, figures = tmp_path / "new" / "table.json", tmp_path / "figures"
    code, out, _ = report(capsys, "--out", study.folder, "--output", file, "--figures", figures)
    assert (code, out) == (0, "")
    assert [cell["model"] for cell in json.loads(file.read_text())["cells"]] == [
        "child-sum",
        "treenet",
    ]
    assert {"trec-length.pdf", "trec-parameters.png"} <= {path.name for path in figures.iterdir()}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--out", "nothing"], "there is no study"),
        (["--tracking-uri", "sqlite:///absent.db"], "there is no MLflow database"),
        (["--tracking-uri", "sqlite:///junk.db"], "not a database"),
        (["--tracking-uri", "mlruns"], "is not a tracking URI"),
        (["--json", "--format", "csv"], "contradict"),
        (["--output", "table.docx"], "must end in"),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk.db").write_text("some text " * 50)
    code, out, err = report(capsys, *flags)
    assert (code, out, err.count("\n")) == (2, "", 1) and cause in err
    assert [path.name for path in tmp_path.iterdir()] == ["junk.db"]


def test_a_server_that_is_down_is_named_without_its_password(capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"http://ann:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        code, _, err = report(capsys, "--tracking-uri", uri)
    assert code == 1 and "connection refused" in err and "hunter2" not in err


@pytest.mark.slow
def test_the_flags_lay_out_several_studies(study, tmp_path, capsys):
    search_models(Study(tmp_path / "other"), {"treenet": 50}, dataset="trec", grid={"d": [10]})
    own = f"treenet ({study.folder.name})"
    flags = "--rename", own, "TreeNet", "--order", f"treenet (other), {own}", "--metric", "mcc"
    folders = "--out", study.folder, "--out", tmp_path / "other"
    found = json.loads(report(capsys, *folders, *flags, "--baseline", "child-sum", "--json")[1])
    assert [cell["row"] for cell in found["cells"]] == ["treenet (other)", "TreeNet", "child-sum"]
    assert {cell["metric"] for cell in found["cells"]} == {"mcc"}
    assert [own["verdict"] for own in found["comparisons"]] == ["worse", "better"]


def test_python_gets_the_same_report_and_the_trials(tmp_path, capsys):
    search_models(Study(tmp_path), {"child-sum": 70, "treenet": 90}, grid={"d": [10]})
    flags = "--format", "latex", "--rename", "treenet", "TreeNet", "--style", "plus-minus"
    written = search.report(tmp_path, "latex", rename={"treenet": "TreeNet"}, style="plus-minus")
    assert written == report(capsys, "--out", tmp_path, *flags)[1]
    assert search.trials(tmp_path).groupby("row").size().tolist() == [5, 5]
    with pytest.raises(ValueError, match="did you mean 'baseline'"):
        search.report(tmp_path, base_line="treenet")
    with pytest.raises(ValueError, match="there is no study"):
        search.trials(tmp_path / "nothing")
