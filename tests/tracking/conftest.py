import pytest

from tracking.study.folder import Study


@pytest.fixture
def study(tmp_path):
    """An empty study, with a name that needs quoting in a URI."""
    with Study(tmp_path / "my study 100%").writing() as created:
        pass
    return created
