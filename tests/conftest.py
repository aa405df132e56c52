import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Tests run side by side, and threads that wait for a busy core are slower than none.
os.environ["OMP_NUM_THREADS"] = "1"
# No test may reach beyond loopback, and MLflow reads these when it is imported.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1", MLFLOW_MODEL_CATALOG_URI="")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keep the tests out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("CPTREE_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def data_dir():
    """The real corpora, laid out as `--data-dir` expects."""
    folder = os.environ.get("CPTREE_TEST_DATA")
    if not folder:
        pytest.skip("needs the corpora: set CPTREE_TEST_DATA")
    return Path(folder).resolve()
