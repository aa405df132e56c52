"""Installing and deploying on machines other than this one."""

import re
import sys
from pathlib import Path

import pytest
import yaml

from deploy import install, make_env

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("lacking", "pinned", "reason", "attempts"),
    [
        ("nothing at all", False, None, 1),
        ("constraints", False, None, 2),
        ("constraints", True, "pip gives the reason", 1),
        ("constraints|^ray", False, "needs ray.*no wheel for Python 3.*PYTHON=", 1),
        ("constraints|^torch", False, "needs torch.*no wheel", 1),
        (".", False, "pip gives the reason", 1),
        ("^-e$", False, "pip gives the reason", 1),
    ],
)
def test_torch_is_unpinned_only_where_the_platform_lacks_it(
    monkeypatch, lacking, pinned, reason, attempts
):
    calls = []

    def pip_install(*arguments, quiet=False):
        calls.append(arguments)
        return not any(re.search(lacking, argument) for argument in arguments)

    monkeypatch.setattr(install, "pip_install", pip_install)
    found = install.install(pinned)
    assert re.search(reason, found) if reason else found is None
    assert [install.PINS in call for call in calls if "-e" in call] == [True, False][:attempts]


def test_compose_leaves_port_5000_to_airplay_on_macos(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    make_env.add_secrets(tmp_path / ".env")
    assert "CPTREE_MLFLOW_PORT=5001\n" in (tmp_path / ".env").read_text()


def test_the_kuberay_example_names_rays_version():
    page = (ROOT / "docs/clusters.md").read_text()
    version = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1])["spec"]["rayVersion"]
    assert f">={version.rpartition('.')[0]}," in install.requirement("ray")


def test_the_kuberay_example_names_the_operator_that_needs_no_wget():
    assert "operator 1.6 or later" in (ROOT / "docs/clusters.md").read_text()


def test_the_readme_says_what_an_install_costs_and_where_it_belongs():
    page = " ".join((ROOT / "README.md").read_text().split())
    assert all(words in page for words in ("3 GB", "CPU-only", "environment of its own"))
