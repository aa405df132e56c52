import pytest

from tracking.errors import StudyError
from tracking.mlflow.connection import cause, check_uri, connect, is_server
from tracking.mlflow.writer import MlflowWriter
from tracking.study.folder import Study


@pytest.mark.parametrize(
    ("uri", "server"),
    [
        ("arn:aws:sagemaker:eu-west-1:1:mlflow-tracking-server/ours", True),
        ("azureml://example.invalid/mlflow/v1.0", True),
        ("databricks", True),
        ("databricks://profile", True),
        ("postgresql+psycopg2://ann:secret@db/mlflow", False),
        ("sqlite:///a@b.db", False),
    ],
)
def test_which_schemes_there_are_is_left_to_mlflow(uri, server):
    check_uri(uri)
    assert is_server(uri) == server


@pytest.mark.parametrize("uri", ["localhost:5000", r"C:\mlruns", "ann:secret@host:5000"])
def test_a_bare_address_or_a_folder_is_no_scheme(uri):
    with pytest.raises(StudyError, match="is not a tracking URI"):
        check_uri(uri)


@pytest.mark.slow
def test_a_plug_in_gets_its_uri(monkeypatch):
    connect("http://127.0.0.1:1")  # It imports MLflow, offline, and calls nobody.
    from mlflow.tracking._tracking_service.utils import _tracking_store_registry as stores

    asked = []
    monkeypatch.setitem(stores._registry, "ours", lambda store_uri, **_: asked.append(store_uri))
    connect("ours:somewhere")
    assert set(asked) == {"ours:somewhere"}


@pytest.mark.slow
def test_a_scheme_without_its_plug_in_fails_the_preflight(tmp_path):
    with (study := Study(tmp_path / "study")).writing():
        writer = MlflowWriter(study, "ours://ann:hunter2@somewhere")
        with pytest.raises(StudyError, match="unsupported URI") as failure, writer:
            writer.preflight()
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(("module", "of_database"), [("psycopg2", True), ("boto3", False)])
def test_only_a_missing_driver_asks_for_the_databases_extra(module, of_database):
    said = cause(ModuleNotFoundError(f"No module named {module!r}", name=module), "")
    assert module in said and "install" in said and ("mlflow[db]" in said) == of_database
