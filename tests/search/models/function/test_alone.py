"""Each trial has its own process and its own files."""

import contextlib
import random
import signal
import sqlite3

import numpy as np
import psutil
import pytest

import search
from cptree.errors import InputError
from search.errors import SearchError
from tracking.study.folder import LARGEST_LOG, Study

pytestmark = pytest.mark.slow
THREE = {"seeds": 3}


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("import numpy\nX = numpy.ones(3)", "X[:] *= 2\nreturn X[0] / 2"),
        ("file = open('one.txt')", "return float(file.read())"),
        ("import mmap\nX = mmap.mmap(-1, 1)", "X[0] += 1\nreturn X[0]"),
        (
            "from concurrent.futures import ThreadPoolExecutor as P\npool = P()\npool.submit(int)",
            "return pool.submit(int, 1).result(60)",
        ),
        (
            "import tempfile\nT = tempfile.TemporaryDirectory()",
            "Path(T.name, str(trial.seed)).touch()\nreturn len(os.listdir(T.name))",
        ),
        ("", "os.environ['N'] = os.environ.get('N', '') + 'x'\nreturn len(os.environ['N'])"),
        ("", "import signal\nsignal.signal(signal.SIGTERM, print)\ntrial.report(1)\nsys.exit(0)"),
        ("", "trial.report(1)\nos._exit(0)"),
        ("", "print('x', file=open('n.txt', 'a'), end='')\nreturn len(open('n.txt').read())"),
        (
            "open('n.txt', 'w').write('')",
            "open('n.txt', 'a').write('x')\nreturn os.stat('n.txt')[6]",
        ),
        ("log = open('n.txt', 'w')", "log.write('x'), log.flush()\nreturn os.stat('n.txt')[6]"),
        ("os.remove('one.txt')", "return 1 - os.path.exists('one.txt')"),
        ("os.makedirs('a/b')\nos.chdir('a/b')", "os.mkdir('c')\nreturn len(os.listdir())"),
    ],
)
def test_no_trial_sees_what_another_did(project, top, body):
    project.write("one.txt", 1)
    project.define(body, top)
    assert project.scores(**THREE) == [1, 1, 1]
    assert set(files(project.folder)) == {"f.py", "one.txt"}


@pytest.mark.parametrize(
    "load", ["", "import pandas\ntable = pandas.read_parquet('t.parquet')", "import torch, sklearn"]
)
def test_top_level_code_runs_once_for_many_trials(project, watched, load):
    import pandas

    pandas.DataFrame({"a": [1]}).to_parquet("t.parquet")
    log = project.outside / "loads"
    project.define("return os.getpid()", f"{load}\nprint('x', file=open({str(log)!r}, 'a'))")
    assert len(set(project.scores(**THREE))) == 3 and log.read_text() == "x\n"


def test_the_global_generators_start_from_the_seed(project, any_system):
    import torch

    top = "import random, numpy\nSPLIT = numpy.random.rand() + hash('a') % 7"
    draws = "random.random() + numpy.random.rand() + torch.rand(1).item()"
    project.define(f"import torch\ntrial.report({draws}, split=SPLIT)", top)
    records = project.launch(seeds=2).records.values()
    for record in records:
        drawn = torch.rand(1, generator=torch.Generator().manual_seed(record.seed)).item()
        own = random.Random(record.seed).random() + np.random.RandomState(record.seed).rand()
        assert record.validation == own + drawn
    assert len({record.logged["split"] for record in records}) == 1


@pytest.mark.parametrize(
    ("body", "cause"), [("os.abort()", "signal 6"), ("os._exit(3)", "exit code 3")]
)
def test_a_crash_fails_one_trial(project, body, cause):
    project.define(f"if trial.seed == 1:\n    {body}\nreturn 1")
    launch = project.search(**THREE).run()
    assert sorted(record.seed for record in launch.records.values()) == [0, 2]
    assert cause in launch.errors[0] and len(launch.trainings) == 3


def test_a_trial_that_is_killed_from_outside_runs_again(project):
    log = str(project.outside / "tries")
    body = f"with open({log!r}, 'a') as log:\n    first = not log.tell()\n    log.write('x')\n"
    project.define(f"{body}first and os.kill(os.getpid(), {signal.SIGKILL:d})\nreturn 1")
    assert len(project.launch().trainings) == 2


def test_its_children_end_with_it(project):
    project.define("return subprocess.Popen(['sleep', '600'], start_new_session=True).pid")
    assert not any(psutil.pid_exists(int(pid)) for pid in project.scores(seeds=2))


def test_its_own_mlflow_run_ends_with_it(project):
    project.define("mlflow.log_param('x', trial.seed)\nreturn 1", "import mlflow")
    assert project.scores(seeds=2) == [1, 1] and not (project.folder / "mlflow.db").exists()


SAVE_AND_LOAD = {
    "text": "open(P, 'w').write(str(trial.seed))\nreturn int(open(P).read())",
    "torch": "import torch\ntorch.save(trial.seed, P)\nreturn torch.load(P)",
    "parquet": "import pyarrow as a, pyarrow.parquet as q\n"
    "q.write_table(a.table({'s': [trial.seed]}), P)\nreturn q.read_table(P)['s'][0].as_py()",
    "child": "os.system(f'echo {trial.seed} > {P}')\nreturn int(open(P).read())",
    "tried first": "os.close(os.open(P, os.O_RDWR))\nopen(P, 'w+').write(str(trial.seed))\n"
    "return int(open(P).read())",
    "renamed": "open(P + '~', 'w').write(str(trial.seed))\nos.replace(P + '~', P)\n"
    "return int(open(P).read())",
}


@pytest.mark.parametrize(
    ("how", "path"),
    [("text", "best.pt"), ("child", "../best.pt"), ("renamed", "linked/best.pt")]
    + [(how, "checkpoints/best.pt") for how in ("torch", "parquet", "tried first")],
)
def test_a_file_from_a_run_by_hand_is_neither_shared_nor_harmed(project, any_system, how, path):
    (project.outside / "disk").mkdir()
    (project.folder / "linked").symlink_to(project.outside / "disk")
    left = project.write(path, 99)
    project.define(SAVE_AND_LOAD[how], f"P = {path!r}")
    assert project.scores(seeds=2) == [0, 1] and left.read_text() == "99"


@pytest.mark.parametrize(
    "body",
    [
        "import shutil\nshutil.rmtree('out')\nos.mkdir('out')\nreturn 7 + len(os.listdir('out'))",
        "os.rename('out', 'o')\nreturn int(open('o/deep/a.txt').read()) + os.path.exists('out')",
        "p = Path('out/deep/a.txt').resolve()\np.write_text(p.read_text() + ' ')\n"
        "return 5 + len(p.read_text())",
        "os.chdir(Path(__file__).parent)\nopen('out/deep/a.txt', 'w')\nreturn 7",
        "subprocess.run('rm -r out', shell=True, cwd=Path(__file__).parent, check=True)\nreturn 7",
        "open('new', 'w').write('7')\nreturn int(Path(__file__).with_name('new').read_text())",
        "return sum(int(p.read_text()) for p in Path().rglob('*.txt'))",
        "return int(subprocess.check_output('find . -type f -name *.txt | xargs cat', shell=True))",
        "subprocess.run(['cp', '-r', 'out', 'copy'])\nreturn int(open('copy/deep/a.txt').read())",
        "os.rename('out/deep/a.txt', a := trial.folder / 'a')\nreturn int(a.read_text())",
        "return int(subprocess.check_output(['./seven.sh']))",
        "open('seven.sh', 'w').write('7')\nos.rename(HERE / 'seven.sh', a := trial.folder / 'a')\n"
        "return int(a.read_text())",
        "open('out/z', 'w').write('7')\nreturn int(max((HERE / 'out').glob('*')).read_text())",
        "os.mkdir('new')\n(HERE / 'new/a').write_text('7')\nreturn int(open('new/a').read())",
    ],
)
def test_the_working_folder_behaves_as_the_real_one(project, watched, body):
    project.write("out/deep/a.txt", 7)
    project.write("seven.sh", "#!/bin/sh\necho 7").chmod(0o755)
    project.define(body, "HERE = Path(__file__).parent")
    before = files(project.folder)
    assert project.scores(seeds=2) == [7, 7] and files(project.folder) == before


def test_a_large_checkpoint_and_a_neighbouring_folder_are_not_harmed(project, any_system):
    (project.folder / "best.pt").write_bytes(large := bytes(17 * 2**20))
    kept = project.write("../out/deep/kept.txt", "mine")
    project.define(f"open('../out/deep/kept.txt', 'w')\n{SAVE_AND_LOAD['torch']}", "P = 'best.pt'")
    assert project.scores() == [0]
    assert (project.folder / "best.pt").read_bytes() == large and kept.read_text() == "mine"


def test_a_database_is_copied_once_and_changed_for_one_trial_alone(project, watched):
    with contextlib.closing(sqlite3.connect("d.db")) as database:
        database.execute("create table t(a)")
    body = """
        with sqlite3.connect("d.db") as database:
            trial.seed == 2 and database.execute("insert into t values (1)")
            [rows] = database.execute("select count(*) from t").fetchone()
        trial.report(rows, made=os.stat("d.db").st_ino)
    """
    project.define(body, "import sqlite3")
    records = sorted(project.launch(seeds=4).records.values(), key=lambda record: record.seed)
    assert [record.validation for record in records] == [0, 0, 1, 0]
    assert len({record.logged["made"] for record in records[:3]}) == 1


def test_a_log_that_top_level_code_opens_gets_every_line_once(project):
    log = project.outside / "all.txt"
    top = f"LOG = open({str(log)!r}, 'a')\nprint('top', file=LOG)"
    project.define("print(trial.seed, file=LOG)\nreturn 1", top)
    project.launch(seeds=2)
    assert log.read_text() == "top\n0\n1\n"


def test_a_killed_keeper_leaves_no_child(project, watched):
    body = """
        with open(LOG, "a") as log:
            if not log.tell():
                print(subprocess.Popen(["sleep", "600"]).pid, file=log, flush=True)
                os.kill(KEEPER, 9), time.sleep(600)
        return 1
    """
    log = project.outside / "log"
    project.define(body, f"import time\nKEEPER, LOG = os.getppid(), {str(log)!r}")
    assert project.scores() == [1] and not psutil.pid_exists(int(log.read_text()))


def test_large_data_is_not_copied(project, any_system):
    np.save(project.outside / "project" / "x.npy", np.ones(2**22))
    body = "with open('x.npy') as file:\n    return os.fstat(file.fileno()).st_ino"
    project.define(body)
    assert project.scores() == [(project.folder / "x.npy").stat().st_ino]


@pytest.mark.parametrize("how", ["text", "torch", "renamed"])
def test_a_file_that_trials_share_stops_the_launch_and_leaves_no_score(project, watched, how):
    project.define(SAVE_AND_LOAD[how], "P = str(Path(__file__).with_name('best.pt'))")
    for _ in range(2):
        launch = project.search(**THREE)
        with pytest.raises(SearchError, match=f"{project.folder}/best.pt"):
            launch.run()
        assert not any(record.history for record in launch.records.values())


def test_a_model_that_is_kept_for_later_trials_is_no_cache(project, watched):
    body = """
        if not P.exists():
            trial.report(0)
            P.write_text("1")
        trial.report(len(P.read_text()))
    """
    project.define(body, "P = Path(__file__).with_name('model')")
    with pytest.raises(SearchError, match="several trials write and read"):
        project.search(**THREE).run()


def test_trials_may_share_a_log_and_a_cache_and_name_files_by_their_id(project, any_system):
    body = """
        print(trial.seed, file=open(OUT / "log.csv", "a"))
        if not (OUT / "weights").exists():
            (OUT / "weights.part").write_text("5")
            (OUT / "weights.part").rename(OUT / "weights")
        (OUT / trial.id).write_text(str(trial.seed))
        return int((OUT / "weights").read_text()) + int((OUT / trial.id).read_text())
    """
    project.define(body, f"OUT = Path({str(project.outside)!r})")
    assert project.scores(**THREE) == [5, 6, 7] and project.trains(**THREE) == 0
    assert (project.outside / "log.csv").read_text() == "0\n1\n2\n"


@pytest.mark.parametrize(
    "body",
    [
        "n = int(open('ck/epoch9.pt').read())\nopen('ck/epoch9.pt', 'w').write('4')\nreturn n",
        "open('ck/epoch1.pt', 'w').write('4')\nreturn int(max(Path('ck').iterdir()).read_text())",
    ],
)
def test_a_checkpoint_from_a_run_by_hand_is_not_scored(project, any_system, body):
    project.write("ck/epoch9.pt", 3)
    project.define(body)
    launch = project.search()
    with pytest.raises(InputError, match=r"f reads ck/epoch9\.pt"):
        launch.run()
    assert not launch.records


KEEPS = """
    os.makedirs("out", exist_ok=True)
    open("out/model.json", "w").write(str(trial.seed))
    (trial.folder / "predictions.npz").write_text(trial.id)
    open("data.txt").read()
    if trial.final:
        trial.report_test(1, [1], targets=[1])
    return 1
"""


@pytest.mark.parametrize("keep", ["finals", "all"])
def test_the_study_keeps_what_a_final_run_wrote(project, any_system, keep):
    project.write("data.txt", "")
    project.define(KEEPS)
    launch = project.launch(final_seeds=2, keep=keep)
    for seed, folder in enumerate(map(type(project.folder), launch.cells["f"]["folders"]), 1000):
        kept = files(folder)
        assert kept.pop("predictions.npz").startswith(b"PK")
        assert kept == {"out/model.json": b"%d" % seed, "own-predictions.npz": folder.name.encode()}
    reports = (search.report(launch.study.folder, kind) for kind in ("text", "html", "latex"))
    assert ["out/model.json" in report for report in reports] == [True, True, False]
    models = sorted(path.read_text() for path in launch.study.folder.rglob("model.json"))
    assert models == ["0"] * (keep == "all") + ["1000", "1001"]


def test_large_and_many_files_arrive_whole(project, monkeypatch):
    monkeypatch.setattr("search.models.isolated.runner._PART_BYTES", 1000)
    monkeypatch.setattr("search.models.isolated.runner._MOST_PARTS", 4)
    body = "for k in range(9):\n    open(str(k), 'wb').write(bytes(range(250)) * k * k)\n"
    project.define(body + "trial.final and trial.report_test(1)\nreturn 1")
    [folder] = project.launch(final_seeds=1).cells["f"]["folders"]
    assert files(project.folder / folder) == {str(k): bytes(range(250)) * k * k for k in range(9)}


def test_a_trial_that_goes_on_has_its_files_and_its_random_numbers(project, any_system):
    body = """
        import random
        for epoch in trial.epochs():
            if epoch == 1:
                open("best.pt", "w").write("10"), (trial.folder / "a").write_text("20")
            kept = int(open("best.pt").read()) + int((trial.folder / "a").read_text())
            trial.report(kept + random.random())
            trial.save(b"state")
    """
    project.define(body)
    launch = project.search(max_epochs=4)
    launch.run(lambda request, report: len(report.entries) == 3 and not request.checkpoint and "x")
    [record], draw = launch.records.values(), random.Random(0).random
    assert launch.trainings[-1].checkpoint and record.curve == [30 + draw() for _ in range(4)]


def test_a_log_keeps_its_start_and_its_end(tmp_path):
    study = Study(tmp_path)
    with study.writing():
        for line in range(3000):
            study.append_log("a", b"%d %b\n" % (line, b"." * 2000))
    log = study.log_path("a").read_bytes()
    assert len(log) <= LARGEST_LOG and log.count(b"left out") == 1
    assert log.startswith(b"0 .") and log.splitlines()[-1].startswith(b"2999 ")
