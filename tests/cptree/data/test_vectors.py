import gzip
import hashlib
import json
import struct
from contextlib import suppress
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from safetensors.numpy import save

from cptree.data import cache as cache_module
from cptree.data.download import Mirror
from cptree.data.limits import MAX_LINE
from cptree.data.new_text import vectors_for
from cptree.data.vectors import extracts, sources
from cptree.data.vectors.files import read_vectors
from cptree.data.vectors.lookup import look_up, own_vector, tokens_needed
from cptree.errors import InputError
from tests.cptree.data.samples import EXAMPLES, own, refusal, write, zipped
from tests.cptree.data.server import dead_address

REVIEWS = EXAMPLES / "reviews.csv"
TABLE = {
    "the": [0.5, -1, 2],
    "café": [1, 2, 3],
    "NA": [4, 0, 0],
    "7": [7, 7, 7],
    "zebra": [9, 8, 7],
}
TEXT = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in TABLE.items()).encode()
PHRASES = b"the end 9 9 9\n. . . 1 1 1\nthe 66 8 8 8\n"


def binary(end):
    rows = (word.encode() + b" " + struct.pack("<3f", *row) + end for word, row in TABLE.items())
    return b"5 3\n" + b"".join(rows)


FORMS = {
    "glove": TEXT,
    "gz": gzip.compress(TEXT),
    "zip": zipped({"README": "", "v.txt": TEXT, "__MACOSX/v.txt": ""}),
    "tokens with spaces": PHRASES + TEXT,
    "a number ends the first token": PHRASES[-13:] + TEXT,
    "a later repeat": TEXT + b"the 0 0 0",
    "word2vec": b"5 3\n" + TEXT,
    "fasttext": b"5 3\n" + TEXT.replace(b"\n", b" \n"),
    "binary": binary(b"\n"),
    "binary without newlines": binary(b""),
    "binary gz": gzip.compress(binary(b"\n")),
    "windows": b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n\r\n"),
    "utf-16": TEXT.decode().encode("utf-16"),
    "cr": TEXT.replace(b"\n", b"\r"),
    "tabs": TEXT.replace(b" ", b"\t"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_file(tmp_path, form):
    table, dimension = read_vectors(write(tmp_path / "v", FORMS[form]), [*TABLE, "absent"])
    assert ({word: row.tolist() for word, row in table.items()}, dimension) == (TABLE, 3)


@pytest.mark.parametrize("dimension", [1, 2, 1000])
def test_any_dimension(tmp_path, dimension):
    path = write(tmp_path / "v", "".join(word + " 2" * dimension + "\n" for word in "abc"))
    assert read_vectors(path, ["b"])[0]["b"].tolist() == [2] * dimension


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "line 1: expected a word"),
        (b"text,label\n", "line 1: expected a word"),
        (TEXT.replace(b"4 0 0", b"4 nan 0"), "line 3: expected a word and 3 finite numbers"),
        (TEXT[:-5], "line 5"),
        (b"9 3\n" + TEXT, "5 of its 9"),
        (binary(b"")[:-3], "4 of its 5"),
        (gzip.compress(TEXT)[:-9], "corrupt"),
        (zipped({"a.txt": TEXT})[:-30], "corrupt"),
        (zipped({"50d.txt": TEXT, "100d.txt": TEXT}), "holds 2 files"),
        (b"\xba\x16\x4f\x2f", "give its .vec"),
        (b"a" * 2 * MAX_LINE, "longer than the limit"),
    ],
    ids=range(11),
)
def test_refusals(tmp_path, content, cause):
    assert cause in refusal(read_vectors, write(tmp_path / "v", content), TABLE)


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_file_gives_sound_rows_or_is_refused(tmp_path, form):
    random = Random(form)
    for _ in range(60):
        content = bytearray(FORMS[form])
        start = random.randrange(len(content))
        content[start : start + random.randrange(4)] = random.randbytes(random.randrange(4))
        with suppress(InputError):
            table, dimension = read_vectors(write(tmp_path / "v", bytes(content)), TABLE)
            assert all(
                row.shape == (dimension,) and np.isfinite(row).all() for row in table.values()
            )


def test_the_word_then_its_spelling_then_its_pieces():
    table = {"the": 1, "The": 2, "Paris": 3, "blue": 5, "red": 8, "red-hot": 4}
    spellings = {"the": ["The"], "paris": ["PARIS", "Paris"], "red-hot": [], "x": ["X"], "-": []}
    spellings["paris/blue-ish"] = ["Paris/Blue-ish"]
    rows = {token: np.float32([table[token]]) for token in tokens_needed(spellings) & set(table)}
    found = {word: row.item() for word, row in look_up(spellings, rows).items()}
    assert found == {"the": 1, "paris": 3, "red-hot": 4, "paris/blue-ish": 4}


def test_an_unknown_words_vector_is_small_and_its_own():
    cat, dog = own_vector("cat", 300, 0.05), own_vector("dog", 300, 0.05)
    assert 0.045 < max(cat.max(), -cat.min()) <= 0.05
    assert abs(np.corrcoef(cat, dog)[0, 1]) < 0.2


def row(task, word):
    return task.vectors[task.words.index(word)].tolist()


def test_poor_coverage_is_warned_of_also_from_the_cache(tmp_path, capsys):
    for _ in range(2):
        task = own(REVIEWS, vectors=str(write(tmp_path / "v.txt", TEXT)))
        assert "poor vector coverage" in capsys.readouterr().err
    assert task.source["coverage"] == 2 / len(task.words)
    assert row(task, "café") == TABLE["café"]


@pytest.fixture
def glove(server, monkeypatch):
    content = server.routes["/glove.zip"] = zipped({"glove.840B.300d.txt": PHRASES + TEXT})
    checksum, mirror = hashlib.sha256(content).hexdigest(), Mirror(f"{server.url}/glove.zip")
    monkeypatch.setattr(
        sources, "GLOVE", replace(sources.GLOVE, sha256=checksum, mirrors=(mirror,))
    )
    monkeypatch.setattr(cache_module, "LARGE_FILE", 100)
    return sources.GLOVE


def test_glove_is_downloaded_once_and_read_from_its_zip(glove, server):
    task = own(REVIEWS, vectors=None)
    assert row(task, "the") == TABLE["the"]
    assert vectors_for({"zebra": ["Zebra"]}, task.source, 3).tolist() == [TABLE["zebra"]]
    glove.cached.unlink()
    assert own(REVIEWS, vectors=None).data_hash == task.data_hash
    assert len(server.requests) == 1


def test_a_large_file_is_read_again_only_for_new_words(glove, monkeypatch):
    task = own(REVIEWS, vectors=None)
    monkeypatch.setattr(extracts, "read_vectors", None)
    again = own(write(glove.cached.with_name("copy.csv"), REVIEWS.read_bytes()), vectors=None)
    assert again.data_hash == task.data_hash


def test_glove_at_hand_needs_no_download(glove, server, tmp_path):
    write(tmp_path / "vectors/glove.840B.300d.small.txt.gz", FORMS["gz"])
    assert row(own(REVIEWS, vectors="glove", data_dir=tmp_path), "the") == TABLE["the"]
    assert not server.requests


def hub_files(dtype="F32"):
    pieces = ["[UNK]", "the", "soup", "bread", "##s", "cold", "zebra"]
    model = {"type": "WordPiece", "vocab": {piece: k for k, piece in enumerate(pieces)}}
    model |= {
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 99,
    }
    padding = {
        "strategy": {"Fixed": 8},
        "direction": "Right",
        "pad_id": 1,
        "pad_type_id": 0,
        "pad_token": "the",
    }
    tokenizer = {"version": "1.0", "model": model, "padding": padding, "added_tokens": []}
    table = np.arange(28, dtype=np.float32).reshape(7, 4) ** 2 % 17
    name = "embeddings.word_embeddings.weight"
    weights = save({name: table})
    if dtype == "BF16":
        header = json.dumps(
            {name: {"dtype": dtype, "shape": [7, 4], "data_offsets": [0, 56]}}
        ).encode()
        weights = struct.pack("<Q", len(header)) + header + table.view("<u2")[:, 1::2].tobytes()
    return {"tokenizer.json": json.dumps(tokenizer).encode(), "model.safetensors": weights}, table


@pytest.mark.parametrize("dtype", ["F32", "BF16"])
def test_hub_vectors_are_piece_means_centred_on_training_words(tmp_path, dtype):
    files, table = hub_files(dtype)
    for name, content in files.items():
        write(tmp_path / "model" / name, content)
    write(tmp_path / "set/train.csv", "text,label\nthe soup,a\nbreads qqq,b\n")
    for name in ("dev", "test"):
        write(tmp_path / f"set/{name}.csv", "text,label\ncold soup,a\n")
    task = own(tmp_path / "set", vectors=f"hf:{tmp_path / 'model'}")
    training = np.array([table[1], table[2], table[3:5].mean(axis=0)])
    centred = np.vstack([training, table[5:]]) - training.mean(axis=0)
    expected = centred * 0.38 / centred[:3].std()
    new = vectors_for({"zebra": []}, json.loads(json.dumps(task.source)), 4)
    found = [*(row(task, word) for word in ("the", "soup", "breads", "cold")), *new]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert task.source["coverage"] == 4 / 5


@pytest.fixture
def hub(server, monkeypatch):
    from huggingface_hub import constants

    for name, content in hub_files()[0].items():
        headers = {"X-Repo-Commit": "c" * 40, "ETag": hashlib.sha256(content).hexdigest()}
        for revision in ("main", "c" * 40):
            server.routes[f"/org/tiny/resolve/{revision}/{name}"] = (
                lambda request, content=content, headers=headers: request.reply(
                    content, 200, headers
                )
            )
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    return server


@pytest.mark.slow
def test_a_hub_model_is_downloaded_once_and_pinned(hub):
    task = own(REVIEWS, vectors="hf:org/tiny")
    assert task.source["vectors"]["revision"] == "c" * 40
    hub.requests.clear()
    assert vectors_for({"soup": []}, task.source, 4).tolist() == [row(task, "soup")]
    own(EXAMPLES / "phrases.txt", vectors="hf:org/tiny")
    assert not hub.requests


def test_hub_failures_are_one_line(hub, monkeypatch, tmp_path):
    assert "cannot download tokenizer.json" in refusal(own, REVIEWS, vectors="hf:org/absent")
    assert "neither a folder nor" in refusal(own, REVIEWS, vectors="hf:not/a/name")
    assert "has no tokenizer.json" in refusal(own, REVIEWS, vectors=f"hf:{tmp_path}")
    with dead_address() as url:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        assert "hf:FOLDER" in refusal(own, REVIEWS, vectors="hf:org/tiny")
