import sys
import textwrap

import pytest

from search.isolation import seccomp
from search.isolation.sandbox import UNWATCHED
from tests.search.scheduling.test_driver import Search


class Project:
    """A user's folder, in which `f.py` has the function `f`."""

    def __init__(self, folder):
        self.folder, self.outside = folder / "project", folder
        self.folder.mkdir()

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(str(text)))
        return path

    def define(self, body, top=""):
        imports = "import os, sys, subprocess\nfrom pathlib import Path\n"
        body = textwrap.indent(textwrap.dedent(body), "    ")
        self.write("f.py", f"{imports}{textwrap.dedent(top)}\ndef f(trial):\n{body}\n")

    def search(self, **values):
        return Search(self.outside, **{"models": "f.py:f", "seeds": 1, "final_seeds": 0} | values)

    def launch(self, **values):
        launch = self.search(**values).run()
        assert not launch.errors
        return launch

    def scores(self, **values):
        return self.launch(**values).cells["f"]["scores"]

    def trains(self, **values):
        """How many trials a launch would train."""
        searches = self.search(**values).schedule.searches
        return sum(len(search.missing(config)) for search in searches for config in search.configs)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir((made := Project(tmp_path)).folder)
    return made


@pytest.fixture
def watched():
    """For what only the system can show."""
    import os

    if not seccomp.can_watch(os.getpid()):
        pytest.skip("needs Linux 5.14")


@pytest.fixture(params=["watched", "unwatched"])
def any_system(request, monkeypatch):
    if request.param == "watched":
        request.getfixturevalue("watched")
    else:
        monkeypatch.setenv(UNWATCHED, "1")
