"""A job that comes from another system, or from other versions of Python and the libraries."""

import io
import pickle
import sys
import zlib
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import pytest

from search.backend import internals
from search.cli import execute
from search.cluster import portable, submission
from search.cluster.order import Order, inputs_here
from search.commands import job
from search.experiment.reading import read_spec
from search.models.function.model import Function
from search.models.job import Job
from search.models.messages import Request
from tests.search.tiny import tiny_files

PYTHON = "{}.{}".format(*sys.version_info)


def order_of(**values):
    spec = read_spec(values)
    return Order(spec, inputs_here(spec, False, print), "cptree submit", True, False, {})


def test_an_order_holds_only_plain_data_arrays_and_our_own_classes(tmp_path):
    (tmp_path / "f.py").write_text("def f(trial): return 1")
    models, named = f"child-sum,{tmp_path}/cells.py:Mean,{tmp_path}/f.py:f", set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module.partition(".")[0])
            return super().find_class(module, name)

    content = order_of(**tiny_files(tmp_path), models=models, data_dir=tmp_path).pack()
    order = Reader(io.BytesIO(zlib.decompress(content))).load()
    assert named - {"builtins"} == {"cptree", "search", "numpy"}
    assert order.inputs.datasets[0].request.data_dir == tmp_path


@pytest.mark.parametrize("drive", ["C:", r"\\server\share"])
@pytest.mark.slow
def test_a_function_from_windows_runs_with_its_modules(tmp_path, monkeypatch, drive):
    def windows(path):
        return path.replace(str(tmp_path), rf"{drive}\Users\ann").replace("/", "\\")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [])
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/far.py").write_bytes(b"SCORE = 7\r\n")
    (tmp_path / "f.py").write_text("from lib.far import SCORE\ndef f(trial): return SCORE")
    [(*_, model)] = order_of(models="f.py:f").inputs.models
    monkeypatch.undo()
    home, sources = windows(str(tmp_path)), model.project.sources
    sources = {windows(path): text for path, text in sources.items()}
    model = Function(
        replace(model._program, path=[home], file=windows(model._program.file)),
        replace(model.project, folder=home, home=home, sources=sources),
    )
    model, folder = pickle.loads(portable.dumps((model, PureWindowsPath(home, "data"))))
    trial = Job(lambda: model, lambda: None, (Request("0" * 20, "task", {}),))
    trial.run("cpu", lambda: False)
    [report] = trial.reports()
    assert report.status == "finished", report.error
    assert report.entries[0]["validation"] == 7 and folder == Path("/Users/ann/data")


@pytest.mark.parametrize(
    ("error", "python", "cause"),
    [
        (ModuleNotFoundError("", name="numba"), PYTHON, "lacks the module numba: install"),
        (ModuleNotFoundError("no core", name="numpy.core"), "3.99", "another version of a library"),
        (ImportError("cannot import name"), "3.99", "another version of a library"),
        (job.SearchError("invalid syntax"), "3.99", "invalid syntax"),
    ],
)
def test_a_job_that_fails_names_the_versions_that_differ(monkeypatch, capsys, error, python, cause):
    class Client:
        def upload(self, name, content):
            return name

        def submit(self, name, entrypoint, *_):
            self.arguments = entrypoint.replace(f"Python={PYTHON}", f"Python={python}").split()[3:]

    def fail(*_):
        raise error

    submission.send(client := Client(), "name", Order(None, None, "", False, False, {}))
    monkeypatch.setenv("RAY_ADDRESS", "unused")
    monkeypatch.setattr(internals, "take_upload", fail)
    assert execute(client.arguments, job.command) == 1
    *notes, last = capsys.readouterr().err.splitlines()
    assert cause in last and ("install" in last) == ("install" in cause)
    named = [note.endswith(f"has Python {PYTHON} (not 3.99).") for note in notes]
    assert named == [True] * (python != PYTHON)
