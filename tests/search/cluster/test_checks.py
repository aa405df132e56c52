"""What is decided or refused without a cluster."""

import io
import zipfile
from pathlib import Path

import pytest

from cptree.errors import InputError
from search.backend.joining import require_joinable
from search.cluster.lasting import with_lasting_study
from search.cluster.order import Order, inputs_here
from search.errors import SearchError
from search.experiment.reading import read_spec
from search.source import code_archive
from search.spec.options import Spec
from tests.search.cluster.loopback import free_ports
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
        return Path(with_lasting_study(Spec(out=str(out))).out)

    assert place("study") == place(Path.cwd() / "study") == tmp_path / "kept/study"
    assert place(tmp_path / "mine") == tmp_path / "mine"
    for out in ("../study", "../../../study"):
        with pytest.raises(InputError, match="would vanish"):
            place(out)


@pytest.mark.usefixtures("in_a_job")
def test_a_database_in_a_jobs_folder_is_refused():
    with pytest.raises(InputError, match="would vanish"):
        with_lasting_study(Spec(tracking_uri="sqlite:///runs.db"))


def test_the_archive_holds_the_packages_with_their_data_and_nothing_else():
    names = zipfile.ZipFile(io.BytesIO(code_archive())).namelist()
    assert {name.split("/")[0] for name in names} == {"cptree", "search", "tracking"}
    assert "cptree/data/prepare.py" in names
    assert any(name.endswith(".j2") for name in names)
    assert not any("__pycache__" in name for name in names)


def test_an_order_needs_none_of_the_senders_files(tmp_path):
    values = {"models": f"child-sum,{tmp_path}/cells.py:Mean", "budget": "2m", "workers": 3}
    spec = read_spec(tiny_files(tmp_path) | values)
    sent = inputs_here(spec, False, print)
    expected = [row.config_id(row.space.grid[0]) for row in sent.rows(spec)]
    content = Order(spec, sent, "cptree submit", False, True, {"PGPASSWORD": "p"}).pack()
    for name in ("tiny.csv", "cells.py"):
        (tmp_path / name).unlink()
    order = Order.unpack(content)
    rows = order.inputs.rows(order.spec)
    assert [row.config_id(row.space.grid[0]) for row in rows] == expected
    assert [row.key for row in rows] == [("tiny", "child-sum"), ("tiny", "Mean")]
    assert order.spec == spec and order.environment == {"PGPASSWORD": "p"}


@pytest.mark.parametrize("values", [{}, {"data_dir": "/only/on/the/head"}])
def test_what_is_not_on_this_machine_is_left_to_the_head(values, tmp_path, monkeypatch):
    monkeypatch.setenv("CPTREE_CACHE", str(tmp_path))
    inputs = inputs_here(read_spec({"dataset": "listops", **values}), False, print)
    assert not any(dataset.task for dataset in inputs.datasets)


@pytest.mark.slow
def test_a_worker_with_other_code_is_named(monkeypatch):
    from search.backend.worker import _refusal

    monkeypatch.delenv("CPTREE_USER_HOME", raising=False)
    assert "runs other code" in _refusal("0.0.1+abc")


def test_a_wrong_address_to_join():
    with pytest.raises(SearchError, match="no Ray cluster answers"):
        require_joinable(f"127.0.0.1:{free_ports(1)[0]}")
    for address in ("http://127.0.0.1:8265", "localhost", "me:secret@127.0.0.1:1"):
        with pytest.raises(InputError, match="HOST:PORT") as error:
            require_joinable(address)
        assert "secret" not in str(error.value)
