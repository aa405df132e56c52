"""Habits of ordinary training code, each of which can spoil a table or stop a search."""

import contextlib
import sqlite3
import sys
import time
from pathlib import Path

import pytest

from search.errors import SearchError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("watched")]
ROOT = "ROOT = Path(__file__).parent\n"
X = {"set": {"x": [1, 2, 3]}, "workers": 1}


def cell(text):
    exec(text, names := {"__name__": "__main__"})
    return names["f"]


# Wrong tables

SHARED = {
    "fit unless saved": "p = ROOT / 'model.pkl'\nx = trial.config['x']\n"
    "p.exists() or p.write_text(str(x))\nreturn int(p.read_text())",
    "appended and read back": "print(trial.config['x'], file=open(ROOT / 'm.csv', 'a'))\n"
    "return max(map(int, open(ROOT / 'm.csv')))",
    "best so far under .cache": "p = ROOT / '.cache/best'\np.parent.mkdir(exist_ok=True)\n"
    "if not p.exists() or int(p.read_text()) < trial.config['x']:\n"
    "    p.write_text(str(trial.config['x']))\nreturn int(p.read_text())",
}


@pytest.mark.parametrize("how", SHARED)
def test_no_trial_reports_anothers_score(project, how):
    project.define(SHARED[how], ROOT)
    with contextlib.suppress(SearchError):  # A stop is right too.
        assert sorted(r.validation for r in project.launch(**X).records.values()) == [1, 2, 3]


def test_a_setting_that_a_notebook_made_in_a_module(project, monkeypatch):
    project.write("found_config.py", "X = 10")
    sys.path.insert(0, str(project.folder))
    f = cell("import found_config as c\nc.X = 90\ndef f(t): return c.X")
    try:
        launch = project.launch(models=[f])
    finally:
        del sys.modules["found_config"]
    assert launch.cells["f"]["scores"] == [90]


def test_native_code_takes_the_config_after_one_key_was_read(project):
    body = "trial.config['a']\nreturn orjson.loads(orjson.dumps(trial.config))['x']"
    project.define(body, "import orjson")
    assert project.scores(set={"x": [1, 3, 2], "a": [1]}, workers=1) == [3]


# Stale scores


STALE = {
    "mlruns": ("mlruns/1/teacher", "{}", "return float(open('mlruns/1/teacher').read())", ""),
    "wandb": ("wandb/run/c.yaml", "{}", "return float(open('wandb/run/c.yaml').read())", ""),
    "rewritten at the top": (
        "x",
        "{}",
        "return float(V)",
        ROOT + "V = (ROOT / 'x').read_text()\n(ROOT / 'x').write_text(V.strip())",
    ),
    "renamed at the top": ("x", "{}", "return float(open('y').read())", "os.rename('x', 'y')"),
    "module __getattr__": (
        "m.py",
        "def __getattr__(n):\n    if n == 'X': return {}\n    raise AttributeError(n)",
        "return m.X",
        "import m",
    ),
    "a quoted annotation": (
        "m.py",
        "class C:\n    def v(s): return {}\ndef g(c: 'C'): pass",
        "return typing.get_type_hints(m.g)['c']().v()",
        "import m, typing",
    ),
}


@pytest.mark.parametrize("how", STALE)
def test_a_changed_file_trains_again(project, how):
    name, text, body, top = STALE[how]
    project.define(body, top)
    for value in (10, 90):
        project.write(name, text.format(value))
        assert project.scores() == [value]


REFRESH = """
    cache, raw = ROOT / "cache", ROOT / "raw"
    if not cache.exists() or cache.stat().st_mtime < raw.stat().st_mtime:
        cache.write_text(raw.read_text())
    return float(cache.read_text())
"""


@pytest.mark.parametrize("top", ["ROOT = Path()", ROOT], ids=["relative", "absolute"])
def test_a_cache_that_is_refreshed_by_time(project, top):
    project.write("raw", 10), time.sleep(0.05), project.write("cache", 10)
    project.define(REFRESH, top)
    assert project.scores() == [10]
    project.write("raw", 90)
    assert project.scores() == [90]


def test_many_data_files_that_are_named_like_logs(project):
    for k in range(100):
        project.write(f"d/{k}.log", 0)
    project.define("return sum(float(open(f'd/{k}.log').read()) for k in range(100))")
    assert project.scores() == [0]
    project.write("d/80.log", 90)
    assert project.scores() == [90]


def test_a_new_data_file_that_is_named_like_a_log(project):
    project.define("return len(list(Path('d').glob('*.out')))")
    for count in (1, 2):
        project.write(f"d/{count}.out", "")
        assert project.scores() == [count]


@pytest.mark.parametrize("how", ["results beside data", "wal absolute", "wal relative"])
def test_data_in_sqlite(project, how):
    with contextlib.closing(sqlite3.connect("d.db")) as db:
        db.execute(f"pragma journal_mode={'wal' if 'wal' in how else 'delete'}")
        db.executescript("create table d(x); insert into d values(10); create table r(x)")
    body = "db = sqlite3.connect(ROOT / 'd.db')\n"
    body += "db.executescript('insert into r values(1)')\n" * ("results" in how)
    top = "ROOT = Path()\n" if "relative" in how else ROOT
    project.define(
        body + "return db.execute('select x from d').fetchone()[0]", top + "import sqlite3"
    )
    if "results" in how:
        with pytest.raises(SearchError, match=r"write and read .*d\.db"):
            project.launch(seeds=2)
        return
    assert project.scores() == [10]
    with contextlib.closing(sqlite3.connect("d.db")) as db:  # still open, as in a notebook
        db.executescript("update d set x = 90")
        assert project.scores() == [90]


NOTEBOOKS = {
    "defaultdict": "import collections\nc = collections.defaultdict(lambda: {})\n"
    "def f(t): return c['a']",
    "attribute of a dict": "class C(dict): pass\nc = C()\nc.x = {}\ndef f(t): return c.x",
    "attribute of a function": "def g(): return g.x\ng.x = {}\ndef f(t): return g()",
    "setter": "class C:\n @property\n def x(s): return s._x\n @x.setter\n"
    " def x(s, v): s._x = v * {}\ndef f(t):\n c = C()\n c.x = 1\n return c.x",
    "alias": "A, B = [10], [90]\nC = A if {} == 10 else B\ndef f(t): return (A, B, C)[2][0]",
}


@pytest.mark.parametrize("how", NOTEBOOKS)
def test_an_edited_cell_trains_again(project, how):
    for value in (10, 90):
        assert project.scores(models=[cell(NOTEBOOKS[how].format(value))]) == [value]


# Lost files


def test_a_log_that_top_level_code_opened_gets_its_lines(project):
    project.define(
        "print(trial.seed, file=LOG)\nreturn 1", ROOT + "LOG = open(ROOT / 'r.csv', 'a')"
    )
    project.launch(seeds=2)
    assert Path("r.csv").read_text() == "0\n1\n"


LATE = "import time, threading\ndef save(): time.sleep(0.5), Path('m').write_text('x')"
KEPT = {
    "opened at the top": ("log.write('x')", "log = open('m', 'w')"),
    "by a thread": ("threading.Thread(target=save).start()", LATE),
    "a link": ("Path('e1').write_text('x'), os.symlink('e1', 'm')", ""),
}


@pytest.mark.parametrize("how", KEPT)
def test_a_final_runs_file_is_kept(project, how):
    body, top = KEPT[how]
    project.define(body + "\ntrial.final and trial.report_test(1)\nreturn 1", top)
    [folder] = project.launch(final_seeds=1).cells["f"]["folders"]
    assert Path(folder, "m").read_text() == "x"


@pytest.mark.parametrize("make", ["os.mkdir('d')", "Path('e').touch(), os.symlink('e', 'd')"])
def test_a_trial_that_goes_on_has_its_folders_and_links(project, make):
    body = f"if not trial.restored:\n    {make}\nfor _ in trial.epochs():\n"
    project.define(body + "    trial.report(int(os.path.exists('d'))), trial.save(b's')")
    launch = project.search(max_epochs=4)
    launch.run(lambda request, report: len(report.entries) == 3 and not request.checkpoint and "x")
    [record] = launch.records.values()
    assert record.curve == [1] * 4


# Code that works by hand, and fails or is stopped

WORKS = {
    "OmegaConf.create": ("OmegaConf.create(trial.config)", "from omegaconf import OmegaConf"),
    "OmegaConf.merge": ("OmegaConf.merge({}, trial.config)", "from omegaconf import OmegaConf"),
    "joblib with the trial": (
        "Parallel(2)(delayed(lambda: trial.config['x'])() for _ in range(2))",
        "from joblib import Parallel, delayed",
    ),
    "resources of a namespace package": (
        "files('data').joinpath('a.csv').read_text()",
        "from importlib.resources import files",
    ),
    "relpath as in YOLOv5": (
        "(OUT / 'best').write_text('1'), (OUT / 'best').read_text()",
        "OUT = Path(os.path.relpath(ROOT, Path.cwd()))",
    ),
    "saved relative, listed absolute": (
        "os.mkdir('ck'), Path('ck/1.pt').touch(), max((ROOT / 'ck').glob('*.pt'))",
        "",
    ),
    "a cache of two files": (
        "x, y = ROOT / 'X.npy', ROOT / 'y.npy'\nif not x.exists():\n"
        "    x.write_text('0'), y.write_text('0')\nx.read_text(), y.read_text()",
        "",
    ),
    "a cache in an empty folder": (
        "(d := ROOT / 'cache').mkdir(exist_ok=True)\nos.listdir(d) or (d / 'a').write_text('0')\n"
        "(d / 'a').read_text()",
        "",
    ),
    "output by id beside globbed data": (
        "[p.read_text() for p in (ROOT / 'data').glob('*.csv')]\n"
        "(ROOT / 'data' / f'{trial.id}.pt').write_text('1')",
        "",
    ),
}


@pytest.mark.parametrize("how", WORKS)
def test_it_works_as_by_hand(project, how):
    body, top = WORKS[how]
    project.write("data/a.csv", 1)
    project.define(body + "\nreturn trial.config['x']", ROOT + top)
    assert project.scores(**X) == [3]


def test_a_notebooks_pydantic_model(project):
    f = cell("import pydantic\nclass C(pydantic.BaseModel):\n x: int = 1\ndef f(t): return C().x")
    assert project.scores(models=[f]) == [1]


# Needless work


def test_a_file_that_a_glob_does_not_match_trains_nothing(project):
    project.define("return len(list(Path().glob('*.csv')))")
    project.launch()
    project.write("notes.md", "")
    assert project.trains() == 0


def test_a_database_that_is_only_read_brings_no_warning(project):
    with contextlib.closing(sqlite3.connect("d.db")) as db:
        db.executescript("create table d(x)")
    project.define("sqlite3.connect('d.db').execute('select * from d')\nreturn 1", "import sqlite3")
    assert "before it writes" not in project.launch().log.getvalue()
