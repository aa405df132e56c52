import json
from urllib.parse import parse_qs, urlsplit

import pytest

from cptree.data.parsers import corenlp, run
from cptree.data.parsers.known import ParseJournal
from cptree.data.parsers.run import parse_corpus
from cptree.data.tokens import tokenize, treebank_text
from tests.cptree.data.samples import EXAMPLES, nested, own, refusal, write
from tests.cptree.data.server import dead_address


def parsed(texts, parser, tokenized=False, parses=None):
    trees, _ = parse_corpus(texts, parser, tokenized, parses)
    return [nested(trees[text]) for text in texts]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It isn’t Mr. O'Neil's (well-known) car.", "It is n't Mr. O'Neil 's ( well-known ) car ."),
        ("U.S. prices rose 1,000.5%... why?!", "U.S. prices rose 1,000.5 % ... why ? !"),
        ("Café नमस्ते good👍", "Café नमस्ते good 👍"),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokenize(tokens) == tokens.split()


def test_quotes_become_a_treebanks():
    assert treebank_text('Who wrote "Emma"?') == "Who wrote `` Emma '' ?"


def test_balanced_trees():
    assert parsed(["a b c d e", "a"], "balanced") == ["(((a b) c) (d e))", "a"]


def test_a_parses_file_spares_the_parser_what_it_has(tmp_path, capsys):
    parses = write(tmp_path / "parses.tsv", "a  b c \t(S (X a) (Y b c))\ta note\r\n\r\n")
    assert parsed(["a b c", "d e f"], "balanced", parses=parses) == ["(a (b c))", "((d e) f)"]
    assert "lacks 1 sentences, such as 'd e f'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a b", "a tab"),
        ("a b\t(S a b", "brackets"),
        ("a b\t(S a b c)", "3 words and its sentence 2"),
    ],
)
def test_a_bad_parses_file_is_named_with_its_line(tmp_path, line, cause):
    message = refusal(parsed, ["a b"], "balanced", True, write(tmp_path / "p.tsv", f"\n{line}"))
    assert "p.tsv, line 2" in message
    assert cause in message


def test_parsing_goes_on_after_an_interruption(monkeypatch):
    texts, seen, real = [f"sentence {k}" for k in range(6)], [], run._open("balanced", False)

    def parse(batch):
        seen.append(batch)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return real(batch)

    monkeypatch.setattr(run, "BATCH", 2)
    monkeypatch.setattr(run, "_open", lambda *_: parse)
    with pytest.raises(KeyboardInterrupt):
        parsed(texts, "balanced")
    journal = ParseJournal("balanced", False)
    write(journal.path, journal.path.read_bytes()[:-5])  # as a kill would leave it
    assert parsed(texts, "balanced") == [f"({text})" for text in texts]
    assert seen[3:] == [texts[3:5], texts[5:]]
    assert len(journal.read(texts)) == 6


@pytest.fixture
def nlp(server):
    """CoreNLP's protocol, with right-branching trees and its three ways to fail."""

    def parse(words):
        if "flat" in words:
            return {"parse": "(ROOT (X" + "".join(f" (XX {word})" for word in words) + "))"}
        tree = "".join(f"(S (W {word})\n " for word in words) + ")" * len(words)
        return {} if "skipped" in words else {"parse": f"(ROOT\n {tree})"}

    def answer(request):
        text = request.rfile.read(int(request.headers["Content-Length"])).decode()
        properties = json.loads(parse_qs(urlsplit(request.path).query)["properties"][0])
        server.asked.append((text, properties))
        sentences = [parse(line.split()) for line in text.split("\n") if line != "nothing"]
        request.reply(json.dumps({"sentences": sentences}).encode())

    server.routes["/"], server.asked, server.parser = answer, [], f"corenlp:{server.url}"
    return server


def test_corenlp_is_asked_for_the_papers_model_with_every_request(nlp, monkeypatch):
    monkeypatch.setattr(corenlp, "MAX_CHARACTERS", 12)
    assert parsed(["a b café", "d e f g"], nlp.parser) == ["(a (b café))", "(d (e (f g)))"]
    assert len(nlp.asked) == 2
    for _, properties in nlp.asked:
        assert properties["parse.model"].endswith("englishPCFG.ser.gz")
        assert properties["ssplit.eolonly"] == "true"
        assert int(properties["timeout"]) > 15_000
        assert "tokenize.whitespace" not in properties


def test_corenlp_keeps_fixed_tokens(nlp):
    assert parsed(["8\xa01\\/2 ( -RRB-"], nlp.parser, True) == ["(8\xa01/2 (( )))"]
    assert nlp.asked[0][0] == "8_1/2 -LRB- -RRB-"
    assert nlp.asked[0][1]["tokenize.whitespace"] == "true"


def test_corenlps_failures_shift_no_tree(nlp, capsys):
    texts = ["a flat one", "nothing", "x y z", "a skipped one"]
    assert parsed(texts, nlp.parser) == [
        "((a flat) one)",
        "nothing",
        "(x (y z))",
        "((a skipped) one)",
    ]
    assert capsys.readouterr().err.count("the parser failed") == 3


def test_a_server_that_is_down_or_no_parser_is_named(server):
    server.routes |= {"/page": b"<html>\n</html>", "/old": lambda r: r.reply(b"No model\n", 500)}
    with dead_address() as url:
        assert f"{url} does not answer" in refusal(parsed, ["a"], f"corenlp:{url}")
    assert "did not answer with parses" in refusal(parsed, ["a"], f"corenlp:{server.url}/page")
    assert "HTTP 500: 'No model" in refusal(parsed, ["a"], f"corenlp:{server.url}/old")


def test_a_servers_password_is_neither_shown_nor_stored(nlp, capsys):
    task = own(EXAMPLES / "similarity.tsv", parser=nlp.parser.replace("//", "//me:hunter2@"))
    assert task.source["parser"] == nlp.parser
    assert "hunter2" not in json.dumps(task.source) + capsys.readouterr().err
