import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cptree.data import cache as cache_module
from cptree.data.corpora import trec
from cptree.data.download import Mirror, Published
from cptree.data.prepare import prepare, prepared, prepared_with
from cptree.data.request import PAPER_TASKS, DataRequest, data_requests
from cptree.data.store import data_hash, load_task, save_task, task_arrays, task_folder
from cptree.data.summary import summarise
from tests.cptree.data.samples import EXAMPLES, own, refusal, trec_dir, trec_files, write
from tests.cptree.data.shapes import ROWS, saved

REVIEWS = (EXAMPLES / "reviews.csv").read_text("utf-8")
TREC = DataRequest("trec", parser="balanced", vectors="learned")


@pytest.fixture
def publisher(server, monkeypatch):
    files = []
    for name, content in trec_files().items():
        server.routes[f"/{name}"] = content
        mirror = Mirror(f"{server.url}/{name}")
        files.append(Published(f"trec/{name}", hashlib.sha256(content).hexdigest(), (mirror,)))
    monkeypatch.setattr(trec, "FILES", tuple(files))
    return server


def test_a_first_run_downloads_and_later_ones_work_offline(publisher, tmp_path):
    assert prepared(TREC) is None
    assert not publisher.requests
    task = prepare(TREC)
    assert len(publisher.requests) == 2
    publisher.routes.clear()
    assert prepared(TREC).data_hash == prepare(TREC).data_hash == task.data_hash
    assert prepared(replace(TREC, data_dir=trec_dir(tmp_path))).data_hash == task.data_hash


def test_commands_that_start_together_prepare_once(publisher, capsys):
    with ThreadPoolExecutor(3) as pool:
        assert len({task.data_hash for task in pool.map(prepare, [TREC] * 3)}) == 1
    assert capsys.readouterr().err.count("Preparing trec") == 1


def test_the_data_folder_is_only_read(tmp_path):
    folder = trec_dir(tmp_path / "data")
    before = sorted(folder.rglob("*"))
    prepare(replace(TREC, data_dir=folder))
    assert sorted(folder.rglob("*")) == before


def edit(path, old, new):
    """A change that keeps the file's size and date."""
    stat = path.stat()
    write(path, path.read_bytes().replace(old, new))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.mark.parametrize("large", [False, True])
def test_a_changed_file_is_never_served_stale(tmp_path, monkeypatch, large):
    if large:
        monkeypatch.setattr(cache_module, "LARGE_FILE", 1)
    table = write(
        tmp_path / "set/train.csv",
        "text,label\n" + "".join(f"a b w{k},c{k % 2}\n" for k in range(9)),
    )
    parses = write(
        tmp_path / "set/parses.tsv", "".join(f"a b w{k}\t(S (X a b) w{k})\n" for k in range(9))
    )
    vectors = write(tmp_path / "v.txt", "a 1 2\nb 3 4\n")
    request = DataRequest(str(table.parent), vectors=str(vectors))
    hashes = {prepare(request).data_hash}
    for change in (
        (table, b"0,c0", b"0,c1"),
        (vectors, b"4", b"5"),
        (parses, b"(X a b) w1", b"a (X b w1)"),
    ):
        edit(*change)
        assert prepared(request) is None
        hashes.add(prepare(request).data_hash)
    assert len(hashes) == 4


def test_the_hash_is_of_the_content_alone(tmp_path):
    first, second = (own(write(tmp_path / name, REVIEWS)) for name in ("a.csv", "deep/b.txt"))
    assert (first.name, second.name) == ("a", "b")
    assert first.data_hash == second.data_hash


def test_a_task_is_found_by_its_hash():
    tasks = [own(EXAMPLES / name) for name in ("reviews.csv", "similarity.tsv")]
    assert [prepared_with(task.data_hash).words for task in tasks] == [task.words for task in tasks]
    assert prepared_with("soup") is None


@pytest.mark.parametrize("name", ["arrays.npz", "task.json"])
def test_a_damaged_cache_is_made_again(cache, name):
    task = own(EXAMPLES / "reviews.csv")
    (path,) = cache.glob(f"tasks/*/{name}")
    write(path, path.read_bytes()[:500])
    assert "is damaged" in refusal(load_task, path.parent)
    assert own(EXAMPLES / "reviews.csv").data_hash == task.data_hash


@pytest.mark.parametrize("name", ["phrases.txt", "similarity.tsv"])
def test_a_stored_task_comes_back_the_same(tmp_path, name):
    task = own(EXAMPLES / name)
    save_task(task, tmp_path / "stored")
    loaded = load_task(tmp_path / "stored")
    assert replace(loaded, vectors=None, splits=None) == replace(task, vectors=None, splits=None)
    np.testing.assert_equal(task_arrays(loaded), task_arrays(task))


def test_a_newer_format_is_refused(tmp_path):
    write(tmp_path / "task.json", json.dumps({"format": 99}))
    assert "has format 99" in refusal(load_task, tmp_path)


@pytest.mark.parametrize(
    "change",
    [{"words": None}, {"labels": []}, {"splits": ["extra"]}, {"source": None}, {"pair": "many"}]
    + [{"source": {key: None}} for key in ("notes", "coverage", "vectors", "overlap")],
    ids=str,
)
@pytest.mark.slow
def test_a_description_of_the_wrong_shape_is_named_and_made_again(cache, tmp_path, change):
    task = own(table := saved(tmp_path, "csv", ROWS))
    (path,) = cache.glob("tasks/*/task.json")
    described = json.loads(path.read_text())
    inner = {"source": described["source"] | change["source"]} if change.get("source") else {}
    write(path, json.dumps(described | change | inner))
    assert "task.json is damaged at" in refusal(load_task, path.parent)
    assert summarise(own(table)) == summarise(task)


@pytest.mark.parametrize("earlier", ["the same", "lost words", "kept a mark", "test's range"])
def test_an_earlier_releases_task_is_used_only_if_it_was_read_rightly(tmp_path, capsys, earlier):
    rows = [[f"(so ({text}))", k % 5 + 0.5] for k, (text, _) in enumerate(ROWS)]
    misread = {"lost words": [[f"({t[5:]}"[:-1], y] for t, y in rows], "kept a mark": rows[1:]}
    old = own(saved(tmp_path, "csv", misread.get(earlier, rows), "old"))
    if earlier == "test's range":
        old = replace(old, score_range=(0.5, 500))
        old = replace(old, data_hash=data_hash(old))
    file = saved(tmp_path, "csv", rows)
    request = DataRequest(str(file), None, "balanced", "learned", score_column="2", header="no")
    files = {"all": [file.name, cache_module.digest(file)]}
    key = {"corpus": [None, None, None, "2", files, ["header", "no"]], "parses": None}
    save_task(old, task_folder(6, key | {"parser": "balanced", "vectors": ["learned"]}))
    capsys.readouterr()
    right = earlier == "the same"
    assert (prepared(request) is not None) == right
    assert (prepare(request).data_hash == old.data_hash) == right
    assert ("Preparing" not in capsys.readouterr().err) == right


def test_the_examples_keep_their_hashes_and_so_their_trials():
    hashes = [own(EXAMPLES / name).data_hash for name in ("similarity.tsv", "phrases.txt")]
    assert hashes == ["fc8856871bdf5192", "8a9a1314bcbe6d46"]


def test_datasets_expand(tmp_path):
    def expand_datasets(given):
        return [request.dataset for request in data_requests(given)]

    odd = str(write(tmp_path / "a,b.csv", ""))
    assert expand_datasets("trec, all") == ["trec", *PAPER_TASKS[:4]]
    assert expand_datasets(odd) == [odd]
    assert "did you mean sick-e?" in refusal(expand_datasets, "trec,sick_e")
    assert "unknown task" in refusal(expand_datasets, "x" * 5000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"parser": "spacy"}, "--parser must be"),
        ({"parser": "corenlp:"}, "--parser must be"),
        ({"vectors": "absent.txt"}, "--vectors must be"),
        ({"vectors": "hf:"}, "--vectors must be"),
        ({"data_dir": "absent"}, "is not a folder"),
        ({"label_column": "a", "score_column": "b"}, "one target"),
    ],
)
def test_bad_requests(options, cause):
    assert cause in refusal(lambda: prepare(DataRequest("listops", **options)))
