"""A trial is reused while, and only while, what it read is unchanged."""

import os
import shutil
import sys
import time

import pytest

from search.errors import SearchError
from search.isolation import hashes
from search.isolation.inside.places import is_installed
from search.isolation.modules import code_hash
from search.models.job import Job
from tracking.report.assembly import assemble

pytestmark = pytest.mark.slow
CHILD = "return float(subprocess.check_output([sys.executable, 'child.py']))"
UNRELATED = {"SLURM_JOB_ID": "7", "HOSTNAME": "n2", "TERM": "dumb", "SSH_TTY": "/dev/pts/9"}

FILES = {
    "in the function": ("data/x.txt", "{}", "return float(open('data/x.txt').read())", ""),
    "at the top": ("../x.txt", "{}", "return X", "X = float(Path('../x.txt').read_text())"),
    "by its full path": ("x", "{}", "return float(Path(__file__).with_name('x').read_text())", ""),
    "yaml": ("c.yaml", "a: {}", "return yaml.safe_load(open('c.yaml'))['a']", "import yaml"),
    "by native code": ("x", "{}", "return float(pyarrow.OSFile('x').read())", "import pyarrow"),
    "by a shell": ("x", "{}", "return float(subprocess.check_output('cat x', shell=True))", ""),
    "a child script": ("child.py", "print({})", CHILD, ""),
    "a child's module": ("lib/m.py", "X = {}", CHILD, ""),
    "on sys.path": ("lib/m.py", "X = {}", "return m.X", "sys.path.insert(0, 'lib')\nimport m"),
    "far away": ("../far/m.py", "X = {}", "return m.X", "sys.path.append('../far')\nimport m"),
    "by a made-up name": ("zoo/a.py", "X = {}", "return __import__('zoo.' + 'a').a.X", ""),
    "by getattr": ("m.py", "def g(): return {}", "return getattr(m, chr(103))()", "import m"),
    "by globals": (
        "m.py",
        "def g(): return {}\ndef h(): return globals()['g']()",
        "return m.h()",
        "import m",
    ),
    "by runpy": (
        "m.py",
        "def g(): return {}",
        "return runpy.run_path('m.py')['g']()",
        "import runpy",
    ),
    "by a decorator": (
        "m.py",
        "A = []\n@A.append\ndef g(): return {}",
        "return m.A[0]()",
        "import m",
    ),
    "lazily": (
        "m.py",
        "def __getattr__(x): return dict(x={})[x] if x == 'x' else getattr(0, x)",
        "return m.x",
        "import m",
    ),
    "an artifact": (
        "../mlruns/1/artifacts/w",
        "{}",
        "return float(open(P).read())",
        "P = '../mlruns/1/artifacts/w'",
    ),
    "natively, outside": (
        "../d/x",
        "{}",
        "return float(OSFile('../d/x').read())",
        "from pyarrow import OSFile",
    ),
    "by its base": (
        "m.py",
        "class B: pass\nclass C(B):\n def g(): return {}",
        "return m.B.__subclasses__()[0].g()",
        "import m",
    ),
}


@pytest.mark.parametrize("how", FILES)
def test_a_changed_file_trains_again(project, any_system, how):
    name, text, body, top = FILES[how]
    project.write("child.py", "from lib.m import X\nprint(X)")
    project.define(body, top)
    path = project.write(name, text.format(10))
    assert project.scores() == [10] and project.trains() == 0
    before = path.stat()
    project.write(name, text.format(90))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    launch = project.launch()
    assert launch.cells["f"]["scores"] == [90] and path.name in launch.reuse.lines[0]
    assert sorted(record.validation for record in launch.records.values()) == [10, 90]


def test_parquet_outside_the_project(project, watched):
    import pandas

    path = project.outside / "table"
    project.define(f"return pandas.read_parquet({str(path)!r}).a.sum()", "import pandas")
    path.mkdir()
    for name, total in (("1.parquet", 1), ("2.parquet", 2)):
        pandas.DataFrame({"a": [1]}).to_parquet(path / name)
        assert project.scores() == [total]
    pandas.DataFrame({"a": [5]}).to_parquet(path / name)
    assert project.trains() == 1


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("return os.path.exists('extra.yaml')", "extra.yaml"),
        ("return len(list(Path('data').glob('*.csv')))", "data/b.csv"),
        ("try:\n    import local\nexcept ImportError:\n    return 0\nreturn 1", "local.py"),
    ],
)
def test_a_file_that_appears_trains_again(project, watched, body, name):
    project.write("data/readme", "")
    project.define(body)
    assert project.scores() == [0]
    project.write(name, "")
    assert project.scores() == [1]


def test_a_link_that_leads_elsewhere_trains_again(project, watched):
    project.define("return float(open('data/x').read())")
    for version in (1, 2):
        target = project.write(f"../v{version}/x", version).parent
        (project.folder / "data").unlink(missing_ok=True)
        (project.folder / "data").symlink_to(target)
        assert project.scores() == [version]


def test_a_data_set_of_many_files_is_one_input(project, watched):
    for k in range(200):
        project.write(f"images/{k}.out", 1)
    project.define(
        "return sum(int(p.read_text()) for p in Path('images').iterdir() if p.is_file())"
    )
    launch = project.launch()
    [record] = launch.records.values()
    assert len(launch.study.trace(record.trace).read) < 10 and project.trains() == 0
    project.write("images/150.out", 2)
    assert project.scores() == [201]


@pytest.mark.parametrize(
    "body",
    [
        "return float(os.getenv('VALUE', 10))",
        "return float(os.environ.copy().get('VALUE', 10))",
        "return float({**os.environ}.get('VALUE', 10))",
        "return float(os.path.expandvars('$VALUE').replace('$VALUE', '10'))",
        "return float(subprocess.check_output('echo ${VALUE:-10}', shell=True))",
        "return float(subprocess.check_output(['sh', 'value.sh']))",
        CHILD,
    ],
)
def test_a_changed_variable_trains_again_and_is_not_stored(project, monkeypatch, body):
    project.write("child.py", "import os\nprint(os.environ.get('VALUE', 10))")
    project.write("value.sh", "echo ${VALUE:-10}")
    project.define(body)
    assert project.scores() == [10]
    for name, value in UNRELATED.items():
        monkeypatch.setenv(name, value)
    assert project.trains() == 0
    monkeypatch.setenv("VALUE", "+0090")
    launch = project.launch()
    assert launch.cells["f"]["scores"] == [90]
    assert not any(b"+0090" in path.read_bytes() for path in launch.study.folder.rglob("*.json"))


@pytest.mark.parametrize("name", ["WT_DECAY", "TEMP", "TUNE_LR", "WINDOW", "PAD_TOKEN"])
def test_a_variable_counts_whatever_else_its_name_may_mean(project, monkeypatch, name):
    project.define(f"return float(os.getenv({name!r}, 1))")
    project.launch()
    monkeypatch.setenv(name, "2")
    assert project.trains() == 1


@pytest.mark.parametrize("path", ["/librispeech/a.flac", "/run/media/me/x", "/usr/src/app/f.py"])
def test_data_is_not_taken_for_the_systems(path):
    assert not is_installed(path) and is_installed("/usr/lib64/libc.so")


def test_outputs_beside_the_data_are_no_change_to_it(project, watched):
    body = """
        (HERE / f"{trial.id}.json").write_text("")
        return sum(int(path.read_text()) for path in HERE.glob("*.csv"))
    """
    project.define(body, "HERE = Path(__file__).parent")
    project.write("a.csv", 1)
    assert project.scores(seeds=3) == [1, 1, 1] and project.trains(seeds=3) == 0
    project.write("b.csv", 1)
    assert project.trains(seeds=3) == 3


def test_a_file_that_changes_while_a_trial_runs_stops_the_launch(project, any_system):
    path = project.write("../x", 1)
    body = f"x = open({str(path)!r}).read()\nfor _ in trial.epochs():\n    trial.report(float(x))"
    project.define(body)
    launch = project.search(max_epochs=1)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SearchError, match="x changed"):
        patch.setattr(
            Job, "reports", lambda job, was=Job.reports: path.write_text("9") and was(job)
        )
        launch.run()


def test_another_version_of_a_library_trains_again(project, monkeypatch):
    site = project.outside / "site-packages"
    project.write("../site-packages/fancy/__init__.py", "")
    record = project.write("../site-packages/fancy_lib-1.0.dist-info/RECORD", "fancy/__init__.py,,")
    project.define("import fancy\nreturn 1", f"sys.path.append({str(site)!r})")
    project.launch()
    assert project.trains() == 0
    record.parent.rename(site / "fancy_lib-1.1.dist-info")
    assert "the library fancy changed" in project.search().reuse.lines[0]


def test_a_trace_names_nothing_of_pythons_own(project, watched):
    project.write("child.py", "import importlib.metadata as m\nm.entry_points()\nprint(1)")
    project.define(CHILD)
    launch = project.launch()
    [record] = launch.records.values()
    read = launch.study.trace(record.trace).read
    assert not [key for key in read if ":/" in key], "another Python would train it again"


def test_what_it_did_not_read_trains_nothing(project, watched, monkeypatch):
    def write(word):
        project.write(
            "m.py", f"'{word}'\ndef used(): return 1  # {word}\ndef other(): return '{word}'"
        )
        project.write("child.py", f"print(1)  # {word}")
        top = f"import m\ndef g(t): return '{word}'\nif __name__ == '__main__': print('{word}')"
        body = f"""
            '{word}'
            os.makedirs("out", exist_ok=True), os.listdir("out"), open("out/best.pt", "w")
            print(os.environ.get("SLURM_JOB_ID"), os.environ.get("HOSTNAME"))
            subprocess.run([sys.executable, "child.py"], env=os.environ.copy())
            return m.used()
        """
        project.define(body, top)

    write("first")
    project.launch()
    write("second")
    for name in ("notes.txt", "new.py", "out/best.pt"):
        project.write(name, "")
    for name, value in {**UNRELATED, "OTHER": "1"}.items():
        monkeypatch.setenv(name, value)
    assert project.trains() == 0
    shutil.move(project.folder, moved := project.outside / "moved")
    monkeypatch.chdir(moved)
    assert project.trains() == 0


def test_a_line_at_the_top_of_its_file_trains_again(project):
    for line, score in (("", 100), ("leak = table.pop('leak')", 46)):
        project.define("return max(table.values())", f"table = dict(leak=100, honest=46)\n{line}")
        assert project.scores() == [score]


def test_a_function_of_the_same_name_in_another_file_trains_again(project):
    for name, score in (("a.py", 1), ("b.py", 2)):
        project.write(name, f"def f(trial): return {score}")
        assert project.scores(models=f"{name}:f") == [score]


def test_only_the_trials_that_read_it_train_and_the_old_ones_come_back(project, watched):
    body = """
        if trial.final:
            trial.report_test(float(open("test").read()))
        return float(open(trial.config["data"]).read())
    """
    project.define(body)
    values = {"set": {"data": ["a", "b"]}, "seeds": 2, "final_seeds": 1}
    for name, value in {"a": 1, "b": 2, "test": 5}.items():
        project.write(name, value)
    project.launch(**values)
    project.write("a", 0)
    assert [r.config for r in project.launch(**values).trainings] == [{"data": "a"}] * 2
    project.write("test", 6)
    launch = project.launch(**values)
    assert [r.final for r in launch.trainings] == [True] and launch.cells["f"]["scores"] == [6]
    report = assemble(launch.study)
    assert [result.scores for result in report.earlier] == [[5]]
    assert "also seen by 1 earlier winner" in str(report.notes)
    project.write("test", 5)
    launch = project.launch(**values)
    assert not launch.trainings and launch.cells["f"]["scores"] == [5]


def test_reuse_keeps_them_and_the_report_says_so(project):
    project.define("return float(open('x').read())")
    project.write("x", 1)
    project.launch()
    project.write("x", 2)
    launch = project.launch(reuse=True)
    assert not launch.trainings and launch.cells["f"]["scores"] == [1]
    assert "--reuse kept trials" in str(assemble(launch.study).notes)
    launch = project.launch()
    assert launch.cells["f"]["scores"] == [2] and not assemble(launch.study).notes


def test_a_row_on_earlier_data_does_not_stand_beside_a_new_one(project):
    project.write("two.py", "def a(t): return float(open('x').read())\ndef b(t): return a(t)")
    for name, value in (("a", 1), ("b", 2)):
        project.write("x", value)
        launch = project.launch(models=f"two.py:{name}")
    assert list(launch.cells) == ["b"] and "a: left out" in str(assemble(launch.study).notes)


def test_a_change_during_a_launch_yields_no_winner_from_a_mixture(project, any_system):
    project.define("return float(open('x').read()) + trial.config['k']")
    project.write("x", 50)
    values = {"set": {"k": [1, 2, 3]}, "workers": 1}
    launch = project.search(**values)
    with pytest.raises(SearchError, match="x changed during the search"):
        launch.run(lambda request, report: project.write("x", 10) and None)
    assert not launch.study.read().plans[0].winner
    assert project.scores(**values) == [13]


def test_a_checkpoint_from_other_inputs_is_not_continued(project):
    body = """
        total = float(trial.restored or 0)
        for epoch in trial.epochs():
            trial.report(total := total + float(open("x").read()))
            trial.save(b"%f" % total)
    """
    project.define(body)
    project.write("x", 100)

    def interrupt(request, report):
        if len(report.entries) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        project.search(max_epochs=4).run(interrupt)
    project.write("x", 1)
    launch = project.launch(max_epochs=4)
    assert launch.trainings[0].checkpoint and launch.cells["f"]["scores"] == [4]


def test_a_notebooks_function_trains_again_after_an_edit_to_its_module(project):
    project.write("book/__init__.py", "")
    exec("def f(trial):\n    import book.nets\n    return book.nets.X + Y", cell := {})
    for x, y in ((1, 10), (2, 10), (2, 20)):
        project.write("book/nets.py", f"X = {x}")
        cell |= {"__name__": "__main__", "Y": y}
        cell["f"].__module__ = "__main__"
        assert project.scores(models=[cell["f"]]) == [x + y]


def test_a_node_needs_none_of_the_users_modules(project, any_system):
    project.write("lib/m.py", "X = 3")
    project.write("child.py", "from lib.m import X\nprint(X)")
    project.define(f"{CHILD} + m.X", "sys.path.insert(0, os.path.abspath('lib'))\nimport m")
    launch = project.search()
    os.chdir(project.outside)
    shutil.rmtree(project.folder)
    assert launch.run().cells["f"]["scores"] == [6]


def test_unchanged_large_data_is_not_hashed_again(tmp_path, monkeypatch):
    (path := tmp_path / "large").write_bytes(bytes(2**21))
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 60)
    first = hashes.of_file(str(path))
    hashes._remembered.cache_clear()
    monkeypatch.setattr(hashes, "_content", None)
    assert hashes.of_file(str(path)) == first


def test_codes_hash_is_the_same_in_every_python():
    """The value is that of Python 3.11 and of 3.13."""
    text = (
        b"class A:\n def f(self, x=None, *, y): return f'{x!r:>{y}}' + f\"{x['a']}\", {**x, 1: 2}"
    )
    assert code_hash(text, "script") == "b276dd6673ce440da167", sys.version
