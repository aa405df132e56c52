import hashlib
import os
import shutil
import subprocess
import sys
from functools import lru_cache, partial

import psutil
import pytest

from cptree import devices
from cptree.data.new_text import parse_texts
from cptree.data.parsers import run, stanza_parser
from cptree.data.parsers.run import parse_corpus
from tests.cptree.data import tiny_stanza
from tests.cptree.data.samples import nested, own, refusal, write
from tests.cptree.data.server import Handler, dead_address

pytestmark = pytest.mark.slow

SHORT = "((The cat) (sees (a dog)) .)"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stanza")
    tiny_stanza.build(tmp_path_factory.mktemp("treebank"), folder)
    return folder


@pytest.fixture(autouse=True)
def offline(models, monkeypatch):
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(models))
    with dead_address() as url:
        monkeypatch.setenv("STANZA_RESOURCES_URL", url)
        yield


def parsed(texts, tokenized=False):
    trees, _ = parse_corpus(texts, "stanza", tokenized, None)
    return [trees[text] for text in texts]


def test_raw_text_gets_one_tree_a_row():
    texts = ["The dog cannot see a bird (today).", "The cat sees a dog. The dog sees a cat."]
    aside, two, short = parsed([*texts, "The cat sees a dog."])
    assert " ".join(aside.words) == "The dog can not see a bird ( today ) ."
    assert "".join(two.words) == texts[1].replace(" ", "")
    assert nested(short) == SHORT


def test_fixed_tokens_stay_as_they_are():
    odd, short = parsed(["The 8\xa01\\/2 cannot -LRB- a.b -RRB-", "The cat sees a dog ."], True)
    assert odd.words == ("The", "8\xa01/2", "cannot", "(", "a.b", ")")
    assert nested(short) == SHORT


def test_a_stuck_sentence_fails_alone(monkeypatch, capsys):
    from stanza.pipeline.constituency_processor import ConstituencyProcessor

    def process(self, document, real=ConstituencyProcessor.process):
        assert all(word.text != "stuck" for word in document.iter_words())
        return real(self, document)

    monkeypatch.setattr(ConstituencyProcessor, "process", process)
    trees = parsed(["The bird likes a cat .", "a stuck one", "The cat sees a dog ."], True)
    assert list(map(nested, trees[1:])) == ["((a stuck) one)", SHORT]
    assert capsys.readouterr().err.count("the parser failed") == 1


def reviews(folder):
    rows = [f"The {a} sees a {b}.,{a}" for a in tiny_stanza.NOUNS for b in tiny_stanza.NOUNS]
    return write(folder / "pets.csv", "\n".join(["text,label", *rows]))


def test_a_table_is_parsed_and_so_is_new_text(tmp_path):
    task = own(reviews(tmp_path), parser="stanza")
    assert task.source["trees"] == "stanza"
    assert nested(parse_texts(["The cat likes a dog."], task.source)[0]) == SHORT.replace(
        "sees", "likes"
    )


@pytest.mark.parametrize("damaged", [False, True])
def test_offline_without_models_it_says_what_to_do(models, tmp_path, monkeypatch, damaged):
    folder = tmp_path / "models"
    if damaged:
        write(shutil.copytree(models, folder) / "en/pos/tiny.pt", "cut")
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(folder))
    message = refusal(run.parse_new, ["Hi"], "stanza", False)
    assert "stanza.download" in message
    assert str(folder) in message


def test_a_first_run_downloads_the_models_and_keeps_one_copy(models, server, tmp_path):
    """In a process of its own, since stanza reads these addresses when it is imported."""
    for path in models.rglob("*.pt"):
        content = path.read_bytes()
        headers = {"X-Repo-Commit": "c" * 40, "ETag": hashlib.sha256(content).hexdigest()}
        for revision in ("v1", "c" * 40):
            route = f"/org/tiny/resolve/{revision}/{path.relative_to(models).as_posix()}"
            server.routes[route] = partial(Handler.reply, body=content, headers=headers)
    server.routes["/resources_tiny.json"] = (models / "resources.json").read_bytes()
    kept = {k: v for k, v in os.environ.items() if "STANZA" not in k and not k.startswith("HF_")}
    environment = kept | {
        "STANZA_RESOURCES_URL": server.url,
        "STANZA_RESOURCES_VERSION": "tiny",
        "STANZA_MODEL_URL": server.url + "/org/tiny/resolve/v1/{lang}/{filename}",
        "HF_ENDPOINT": server.url,
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "XDG_CACHE_HOME": str(tmp_path / "caches"),
    }
    flags = ["prepare", "--dataset", str(reviews(tmp_path)), "--vectors", "learned"]
    # Stanza hands the hub's addresses to the hub's client, and our server stands in for the hub.
    script = (
        "from stanza.resources import common; from search.cli import main;"
        "common._parse_hf_url = lambda url: "
        "('org/tiny', 'v1', url.partition('/v1/')[2]) if '/v1/' in url else None; main()"
    )
    command = [sys.executable, "-c", script, *flags]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "from stanza" in done.stdout
    assert len(list((tmp_path / "cache/stanza").rglob("tiny.pt"))) == 5
    assert len(list(tmp_path.rglob("tiny.pt"))) == 5


def test_models_that_stanza_itself_has_fetched_are_used(tmp_path, monkeypatch):
    monkeypatch.delenv("STANZA_RESOURCES_DIR")
    monkeypatch.setattr(stanza_parser, "user_cache_path", lambda *names: tmp_path)
    assert stanza_parser.models_folder().is_relative_to(tmp_path / "cache")
    from stanza._version import __resources_version__

    (tmp_path / __resources_version__ / "resources/en/constituency").mkdir(parents=True)
    assert stanza_parser.models_folder() == tmp_path / __resources_version__ / "resources"


@pytest.mark.parametrize("when", ["loading", "parsing"])
@pytest.mark.parametrize("error", ["CUDA error: no kernel image", "CUDA out of memory"])
def test_a_gpu_that_fails_is_named_and_the_cpu_takes_over(monkeypatch, capsys, when, error):
    def fail(*_):
        raise RuntimeError(error)

    def pipeline(folder, tokenized, device, download, real=stanza_parser._pipeline):
        if device == "cpu":
            return real(folder, tokenized, device, download)
        return fail() if when == "loading" else fail

    monkeypatch.setattr(stanza_parser, "best_device", lambda: "cuda:0")
    monkeypatch.setattr(stanza_parser, "_pipeline", pipeline)
    assert nested(parsed(["The cat sees a dog ."], True)[0]) == SHORT
    said = capsys.readouterr().err
    assert f"stanza failed on cuda:0 ({error})" in said
    assert "models" not in said


def test_beside_a_gpu_a_corpus_is_parsed_in_a_process_that_ends(monkeypatch):
    def at_work():
        return [child for child in psutil.Process().children() if "Loky" in str(child.cmdline())]

    monkeypatch.setattr(devices, "visible", lambda: ["cuda:0"])
    monkeypatch.setattr(run, "_stanza", lru_cache(lambda *_: pytest.fail("this process parsed")))
    assert nested(parsed(["The cat sees a dog ."], True)[0]) == SHORT
    assert not at_work()
