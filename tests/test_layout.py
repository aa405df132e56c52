"""Imports point one way, and the docs' links lead somewhere."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "cptree": {"ray", "optuna", "mlflow", "click", "tracking", "search"},
    "tracking": {"torch", "ray", "cptree", "search"},
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize("package", FORBIDDEN)
def test_a_package_imports_nothing_from_above_it(package):
    used = {name.split(".")[0] for file in (ROOT / package).rglob("*.py") for name in imports(file)}
    assert "numpy" in used
    assert not used & FORBIDDEN[package]


def modules():
    for package in ("cptree", "tracking", "search"):
        for file in (ROOT / package).rglob("*.py"):
            yield ".".join(file.relative_to(ROOT).with_suffix("").parts), file


def test_the_folders_of_the_search_import_one_way():
    order = [
        "spec",
        "strategies",
        "isolation",
        "models",
        "experiment",
        "scheduling",
        "backend",
        "cluster",
        "commands",
    ]
    for place, folder in enumerate(order):
        used = {name for file in (ROOT / "search" / folder).rglob("*.py") for name in imports(file)}
        later = tuple(f"search.{other}" for other in order[place + 1 :])
        assert used and not [name for name in used if name.startswith(later)], folder
        if folder in ("strategies", "scheduling", "backend"):
            assert not {"torch", "cptree.models.catalogue", "search.models.trees.model"} & used, (
                folder
            )


def test_the_private_parts_of_ray_stand_in_one_file():
    private = re.compile(r"\bray\.(_|core\b)|_tune_controller|_actor_(cache|manager)")
    found = [name for name, file in modules() if private.search(file.read_text())]
    assert found == ["search.backend.internals"]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
