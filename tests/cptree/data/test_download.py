import hashlib
from concurrent.futures import ThreadPoolExecutor
from random import Random
from types import SimpleNamespace

import pytest

from cptree.data import download
from cptree.data.corpora import sick, sst, trec
from cptree.data.download import Mirror, Published
from tests.cptree.data.samples import refusal, write, zipped
from tests.cptree.data.server import Handler, dead_address

CONTENT = Random(0).randbytes(300_000)


def published(*mirrors):
    mirrors = tuple(m if isinstance(m, Mirror) else Mirror(m) for m in mirrors)
    return Published("set/a.txt", hashlib.sha256(CONTENT).hexdigest(), mirrors)


def test_a_file_is_downloaded_once(server):
    server.routes["/a"] = CONTENT
    file = published(f"{server.url}/a")
    assert file.fetch(None).read_bytes() == file.fetch(None).read_bytes() == CONTENT
    assert len(server.requests) == 1


def test_commands_that_start_together_share_one_download(server):
    server.routes["/a"] = CONTENT
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(published(f"{server.url}/a").fetch, [None] * 4))
    assert {path.read_bytes() for path in paths} == {CONTENT}
    assert len(server.requests) == 1


def test_dead_missing_and_corrupt_mirrors_give_way_to_a_good_one(server):
    server.routes |= {"/bad": CONTENT[::-1], "/a.zip": zipped({"readme": "", "a.txt": CONTENT})}
    with dead_address() as dead:
        good = Mirror(f"{server.url}/a.zip", zipped=True)
        file = published(dead, f"{server.url}/gone", f"{server.url}/bad", good)
        assert file.fetch(None).read_bytes() == CONTENT


@pytest.mark.parametrize("form", [{}, {"zipped": True}, {"checksum_known": False}])
def test_a_corrupt_download_is_named_and_not_kept(server, form):
    server.routes["/a"] = b"<html>Please log in</html>"
    file = published(Mirror(f"{server.url}/a", **form))
    assert "the download is corrupt" in refusal(file.fetch, None)
    assert not [path for path in file.cached.parent.iterdir() if path.suffix != ".lock"]


def test_a_file_that_rots_in_the_cache_is_named():
    file = published()
    write(file.cached, CONTENT[:-1])
    assert f"{file.cached} is corrupt" in refusal(file.fetch, None)


@pytest.mark.parametrize("silent", [False, True])
def test_offline_it_says_what_to_get_and_where_to_put_it(monkeypatch, silent):
    monkeypatch.setattr(download, "ANSWER_SECONDS", 0.3)
    with dead_address(silent) as url:
        file = published(f"{url}/a.txt")
        message = refusal(file.fetch, None)
    for part in ("a.txt is missing", f"{url}/a.txt", str(file.cached), "DIR/set/a.txt"):
        assert part in message
    assert write(file.cached, CONTENT) == file.fetch(None)


def test_a_broken_connection_goes_on_where_it_was(server):
    server.routes["/a"] = lambda request: request.send_file(CONTENT, at_most=140_000)
    assert published(f"{server.url}/a").fetch(None).read_bytes() == CONTENT
    assert [bool(part) for _, part in server.requests] == [False, True, True]


def test_a_long_download_survives_more_breaks_than_there_are_attempts(server, monkeypatch):
    monkeypatch.setattr(download, "ATTEMPTS", 2)
    server.routes["/a"] = lambda request: request.send_file(CONTENT, at_most=70_000)
    assert published(f"{server.url}/a").fetch(None).read_bytes() == CONTENT


@pytest.mark.parametrize("answer", [Handler.send_file, Handler.reply], ids=["ranges", "no ranges"])
def test_an_interrupted_command_is_continued_by_the_next(server, monkeypatch, answer):
    server.routes["/a"] = lambda request: answer(request, CONTENT)
    file = published(f"{server.url}/a")

    def interrupt(done):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("cptree.data.messages._lines", lambda title, total: interrupt)
        file.fetch(None)
    assert not file.cached.exists()
    assert file.fetch(None).read_bytes() == CONTENT
    assert server.requests[1][1] == "bytes=65536-"


def test_a_busy_server_is_asked_again_ever_later(server, monkeypatch):
    answers = [(503, {}), (502, {}), (429, {"Retry-After": "7"}), (500, {})]
    waits = []

    def answer(request):
        request.reply(*((b"", *answers.pop(0)) if answers else (CONTENT,)))

    server.routes["/a"] = answer
    monkeypatch.setattr(download, "FIRST_WAIT", 0.5)
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=waits.append))
    assert published(f"{server.url}/a").fetch(None).read_bytes() == CONTENT
    assert waits == [0.5, 1, 7, 4]


@pytest.mark.parametrize(("status", "attempts"), [(503, download.ATTEMPTS), (404, 1)])
def test_asking_ends(server, status, attempts):
    server.routes["/a"] = lambda request: request.reply(b"", status)
    assert f"HTTP {status}" in refusal(published(f"{server.url}/a").fetch, None)
    assert len(server.requests) == attempts


@pytest.mark.parametrize("stale", [b"of another file", CONTENT * 2], ids=["short", "long"])
def test_stale_parts_are_cleared(server, stale):
    server.routes["/a"] = lambda request: request.send_file(CONTENT, at_most=0)
    file = published(f"{server.url}/a")
    refusal(file.fetch, None)
    (part,) = file.cached.parent.glob("*.part")
    write(part, stale)
    write(part.with_name("a.txt.0ther.part"), stale)
    server.routes["/a"] = CONTENT
    assert file.fetch(None).read_bytes() == CONTENT
    assert {path.name for path in part.parent.iterdir()} <= {"a.txt", "a.txt.lock"}


def test_an_unwritable_cache_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CPTREE_CACHE", str(write(tmp_path / "file", "")))
    assert "CPTREE_CACHE" in refusal(published().fetch, None)


def test_the_checksums_are_those_of_the_published_files(data_dir):
    for file in (*sst.FILES, *sick.FILES, *trec.FILES):
        assert file.at_hand(data_dir)
        assert file.identity(data_dir) == file.sha256
