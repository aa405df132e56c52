import os
import shutil
import subprocess
import sys

import pytest

from cptree.data.new_text import parse_texts
from cptree.data.parsers import run
from cptree.data.parsers.run import parse_corpus
from tests.cptree.data import tiny_stanza
from tests.cptree.data.samples import nested, own, refusal, write
from tests.cptree.data.server import dead_address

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
    message = refusal(run.parse_batches, ["Hi"], "stanza", False)
    assert "stanza.download" in message
    assert str(folder) in message


def test_a_first_run_downloads_the_models(models, server, tmp_path):
    """In a process of its own, since stanza reads these addresses when it is imported."""
    server.routes = {
        f"/{p.relative_to(models).as_posix()}": p.read_bytes() for p in models.rglob("*.pt")
    }
    server.routes["/resources_tiny.json"] = (models / "resources.json").read_bytes()
    environment = {key: value for key, value in os.environ.items() if "STANZA" not in key} | {
        "STANZA_RESOURCES_URL": server.url,
        "STANZA_RESOURCES_VERSION": "tiny",
        "STANZA_MODEL_URL": server.url + "/{lang}/{filename}",
    }
    flags = ["prepare", "--dataset", str(reviews(tmp_path)), "--vectors", "learned"]
    command = [sys.executable, "-c", "from search.cli import main; main()", *flags]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "from stanza" in done.stdout
    assert len(list((tmp_path / "cache/stanza").rglob("tiny.pt"))) == 5
