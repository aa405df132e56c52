"""What is decided or refused without a cluster."""

import io
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from cptree.errors import InputError
from search.api import parse_options
from search.cluster.bundle import code_archive
from search.cluster.inputs import with_inputs
from search.cluster.joining import require_joinable
from search.cluster.lasting import with_lasting_study
from search.cluster.order import Order
from search.cluster.survey import Survey
from search.errors import SearchError
from search.options import Options
from search.preflight import Greeting
from tests.search.cluster.loopback import free_ports
from tests.search.test_placement import node
from tests.search.tiny import tiny_files


@pytest.fixture
def in_a_job(tmp_path, monkeypatch):
    copy = tmp_path / "session/runtime_resources/working_dir_files/_ray_pkg_1"
    copy.mkdir(parents=True)
    monkeypatch.chdir(copy)
    monkeypatch.setenv("CPTREE_STUDIES", str(tmp_path / "kept"))


@pytest.mark.usefixtures("in_a_job")
def test_a_study_in_a_job_gets_a_lasting_place(tmp_path):
    def place(out):
        return with_lasting_study(Options(data={}, out=Path(out))).out

    assert place("study") == place(Path.cwd() / "study") == tmp_path / "kept/study"
    assert place(tmp_path / "mine") == tmp_path / "mine"
    for out in ("../study", "../../../study"):
        with pytest.raises(InputError, match="would vanish"):
            place(out)


@pytest.mark.usefixtures("in_a_job")
def test_a_database_in_a_jobs_folder_is_refused():
    with pytest.raises(InputError, match="would vanish"):
        with_lasting_study(Options(data={}, tracking_uri="sqlite:///runs.db"))


def test_the_archive_holds_the_packages_with_their_data_and_nothing_else():
    names = zipfile.ZipFile(io.BytesIO(code_archive())).namelist()
    assert {name.split("/")[0] for name in names} == {"cptree", "search", "tracking"}
    assert "cptree/data/prepare.py" in names
    assert any(name.endswith(".j2") for name in names)
    assert not any("__pycache__" in name for name in names)


def test_an_order_needs_none_of_the_senders_files(tmp_path):
    values = {"models": f"child-sum,{tmp_path}/cells.py:Mean", "budget": "2m", "workers": 3}
    sent = with_inputs(parse_options(tiny_files(tmp_path) | values), False, print)
    content = Order(sent, "cptree submit", False, True, {"PGPASSWORD": "p"}).pack()
    for name in ("tiny.csv", "cells.py"):
        (tmp_path / name).unlink()
    order = Order.unpack(content, tmp_path / "head")
    ((request, task),) = order.options.tasks.items()
    assert (request.name, request.vectors) == ("tiny", "learned")
    assert [task.data_hash] == [task.data_hash for task in sent.tasks.values()]
    assert order.options.cells == sent.cells
    assert (order.options.budget, order.options.workers) == (120, 3)
    assert order.environment == {"PGPASSWORD": "p"}


@pytest.mark.parametrize("values", [{}, {"data_dir": "/only/on/the/head"}])
def test_what_is_not_on_this_machine_is_left_to_the_head(values, tmp_path, monkeypatch):
    monkeypatch.setenv("CPTREE_CACHE", str(tmp_path))
    options = parse_options({"dataset": "listops", **values})
    assert not with_inputs(options, False, print).tasks


@pytest.mark.parametrize(
    ("nodes", "per_gpu", "words"),
    [
        ([node("head"), node("gone", False, CPU=4)], None, "a trial needs a CPU core"),
        ([node("a", CPU=4), node("b", GPU=1)], 2, "both a GPU and a CPU core"),
    ],
)
def test_resources_that_no_node_can_meet(nodes, per_gpu, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(nodes=lambda: nodes))
    with pytest.raises(SearchError, match=words):
        Survey(per_gpu, None).require_resources(print)


def test_a_worker_with_other_code_is_named(monkeypatch):
    monkeypatch.delenv("CPTREE_USER_HOME", raising=False)
    with pytest.raises(SearchError, match="the worker on elder runs other code"):
        Greeting("elder", "0.0.1+abc", "", "").require_same_code()


def test_a_wrong_address_to_join():
    with pytest.raises(SearchError, match="no Ray cluster answers"):
        require_joinable(f"127.0.0.1:{free_ports(1)[0]}")
    for address in ("http://127.0.0.1:8265", "localhost", "me:secret@127.0.0.1:1"):
        with pytest.raises(InputError, match="HOST:PORT") as error:
            require_joinable(address)
        assert "secret" not in str(error.value)
