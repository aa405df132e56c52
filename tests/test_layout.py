"""The rules of docs/architecture.md, and that the docs' links lead somewhere."""

import ast
import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

import cptree
import search

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "cptree": {"ray", "optuna", "mlflow", "click", "tracking", "search"},
    "tracking": {"torch", "ray", "cptree", "search"},
    "search": set(),
}
ORDER = {
    "cptree": "trees cells kernels data models engines training inference",
    "search": "spec strategies isolation models experiment scheduling backend cluster commands",
    "tracking": "statistics study mlflow report",
}
TREES = ("search.models.trees", "search.commands.trees")
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for package in FORBIDDEN
    for file in (ROOT / package).rglob("*.py")
}
SYNTAX = {name: ast.parse(file.read_text()) for name, file in FILES.items()}
GENERAL = [name for name in FILES if not name.startswith(("cptree", *TREES))]


def nodes(module, *kinds):
    return (node for node in ast.walk(SYNTAX[module]) if isinstance(node, kinds))


def imports(module):
    """Also those inside functions, and those for types alone."""
    found = {alias.name for node in nodes(module, ast.Import) for alias in node.names}
    for node in nodes(module, ast.ImportFrom):
        base = ".".join(
            filter(None, [module.rpartition(".")[0] if node.level else "", node.module])
        )
        found |= {f"{base}.{a.name}" if f"{base}.{a.name}" in FILES else base for a in node.names}
    return found


def within(prefix):
    return [name for name in FILES if f"{name}.".startswith(f"{prefix}.")]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_a_package_imports_nothing_from_above_it(package):
    used = {name.split(".")[0] for module in within(package) for name in imports(module)}
    assert "numpy" in used and not used & FORBIDDEN[package]


@pytest.mark.parametrize("package", ORDER)
def test_a_packages_folders_import_one_way(package):
    order = [f"{package}.{folder}" for folder in ORDER[package].split()]
    assert {f"{package}.{p.parent.name}" for p in ROOT.glob(f"{package}/*/__init__.py")} == {*order}
    for place, folder in enumerate(order):
        later = {name for other in order[place + 1 :] for name in within(other)}
        assert not {(m, name) for m in within(folder) for name in imports(m) & later}


def test_there_is_no_import_circle():
    """A package's own `__init__` only gathers public names, which it imports when asked."""
    graph = {name: imports(name) & FILES.keys() for name in FILES if name not in FORBIDDEN}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(graph)


@pytest.mark.parametrize("package", FORBIDDEN)
def test_a_packages_top_can_be_listed_in_a_breath(package):
    assert len([path for path in (ROOT / package).iterdir() if path.is_file()]) <= 8


@pytest.mark.parametrize("package", FORBIDDEN)
def test_the_tests_mirror_the_source(package):
    tests = ROOT / "tests" / package
    folders = {file.parent.relative_to(tests) for file in tests.rglob("test_*.py")}
    assert len(folders) > 3 and not [f for f in folders if not (ROOT / package / f).is_dir()]
    assert len(list(tests.glob("test_*.py"))) <= 3


def test_the_trees_are_one_plug_in():
    allowed = {"cptree.errors", "search.models.trees.plugin", "search.models.trees.reporting"}
    used = {(m, name) for m in GENERAL if m != "search.mlflow_model" for name in imports(m)}
    ours = {(m, name) for m, name in used if name.startswith(("cptree", *TREES))}
    assert {name for _, name in ours} == allowed, {x for x in ours if x[1] not in allowed}
    for module in (m for m, name in ours if name != "cptree.errors"):
        assert module.count(".") < 2 or module.split(".")[1] in (
            "experiment",
            "cluster",
            "commands",
        )


def test_the_general_code_does_not_speak_of_them():
    words = re.compile(
        r"(?i)(?<![a-z])(tree models?|tree-?lstm|treenet|child-sum|parser|word vectors|glove"
        r"|recipes?|the paper|composition|stanza|trec|listops)(?![a-z])"
    )
    # The help lists their commands, and a stored plan's old keys must be named to be migrated.
    checked = set(GENERAL) - {"search.cli", "tracking.study.migration"}
    assert not {(m, word) for m in checked for word in words.findall(FILES[m].read_text())}


def test_nobody_asks_what_kind_a_model_is():
    kinds = {"TreeModel", "Function", "Command"}
    for module in set(within("search")) - set(within("search.models")):
        tests = (n for n in nodes(module, ast.Call) if getattr(n.func, "id", "") == "isinstance")
        assert not [n for n in tests if ast.unparse(n.args[1]) in kinds], module
        assert not [n for n in nodes(module, ast.Attribute) if n.attr == "function"], module


def test_a_class_name_has_one_meaning():
    homes = defaultdict(list)
    for module, tree in SYNTAX.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(module)
    assert not {name: modules for name, modules in homes.items() if len(modules) > 1}


def test_a_trial_has_three_forms():
    def is_a_trial(node):
        fields = {x.target.id for x in node.body if isinstance(x, ast.AnnAssign)}
        return "id" in fields and fields & {"seed", "entries", "history"}

    forms = {node.name for m in FILES for node in nodes(m, ast.ClassDef) if is_a_trial(node)}
    assert forms == {"Request", "Report", "TrialRecord"}


def test_each_object_in_scheduling_changes_only_itself():
    changing = {"append", "extend", "insert", "remove", "pop", "clear", "update", "setdefault"}

    def changed(node):
        """The attribute that this sets, deletes, or changes as a container."""
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            return node.func.value if node.func.attr in changing else None
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            return node.value
        return node if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load) else None

    users = [
        "search.session",
        "search.dry_run",
        "search.backend.monitor",
        "search.backend.gpu_check",
    ]
    for module in [*within("search.scheduling"), *users]:
        targets = (
            x for x in map(changed, ast.walk(SYNTAX[module])) if isinstance(x, ast.Attribute)
        )
        assert not [ast.unparse(x) for x in targets if ast.unparse(x.value) != "self"], module


def test_the_private_parts_of_ray_stand_in_one_file():
    private = re.compile(r"\bray\.(_|core\b)|_tune_controller|_actor_(cache|manager)")
    found = [name for name, file in FILES.items() if private.search(file.read_text())]
    assert found == ["search.backend.internals"]


def test_the_packages_are_one_release():
    assert search.__version__ == cptree.__version__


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
