"""The paper's parser: the English PCFG of a running CoreNLP server, through its HTTP protocol."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

import requests

from cptree.data.brackets import read_tree
from cptree.data.messages import quoted
from cptree.data.parsers.known import with_tokens
from cptree.data.request import without_password
from cptree.data.tokens import fixed_tokens
from cptree.errors import InputError
from cptree.trees.tree import Tree

MODEL = "edu/stanford/nlp/models/lexparser/englishPCFG.ser.gz"
MAX_CHARACTERS = 100_000  # the server's limit for one request
_SECONDS = 600  # Its default of 15 is less than the model may take to load.
_FAILED = re.compile(r"\s*(\(ROOT\s*)?\(X(\s*\([^\s()]+ [^\s()]+\))+[\s)]*")


class CoreNLPParser:
    def __init__(self, url: str, tokenized: bool) -> None:
        self._url = url
        self._tokenized = tokenized
        # The server remembers nothing between requests, so each carries all of these.
        self._properties = {
            "annotators": "tokenize,ssplit,parse",
            "parse.model": MODEL,
            "ssplit.eolonly": "true",
            "timeout": str(1000 * _SECONDS),
            "outputFormat": "json",
        }
        if tokenized:
            self._properties["tokenize.whitespace"] = "true"
        else:
            self._properties["tokenize.options"] = "splitHyphenated=false"

    def __call__(self, texts: Sequence[str]) -> list[Tree | None]:
        body = "\n".join(map(self._line, texts))
        # Java counts a character beyond the basic plane twice.
        fits = len(body.encode("utf-16-le")) <= 2 * MAX_CHARACTERS
        parses = self._ask(body) if fits else []
        if len(parses) == len(texts):
            return [self._tree(parse, text) for parse, text in zip(parses, texts, strict=True)]
        # A line without tokens gets no sentence, which would shift all that follow.
        half = len(texts) // 2
        return self(texts[:half]) + self(texts[half:]) if half else [None]

    def _line(self, text: str) -> str:
        if not self._tokenized:
            return text
        tokens = (re.sub(r"\s", "_", token) for token in fixed_tokens(text))
        return " ".join(tokens).replace("(", "-LRB-").replace(")", "-RRB-")

    def _tree(self, parse: str, text: str) -> Tree | None:
        if _FAILED.fullmatch(parse):  # A failure comes back as a flat X, with no error.
            return None
        try:
            tree = read_tree(parse)
            return with_tokens(tree, text) if self._tokenized else tree
        except InputError:
            return None

    def _ask(self, body: str) -> list[str]:
        try:
            response = requests.post(
                self._url,
                params={"properties": json.dumps(self._properties)},
                data=body.encode(),
                headers={"Content-Type": "text/plain; charset=utf-8"},
                timeout=(5, _SECONDS + 10),
            )
        except requests.RequestException:
            raise self._error("does not answer; is it running?") from None
        if not response.ok:
            raise self._error(f"answered HTTP {response.status_code}: {quoted(response.text, 150)}")
        try:
            sentences = json.loads(response.content, strict=False)["sentences"]
            return [str(sentence.get("parse", "")) for sentence in sentences]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise self._error(f"did not answer with parses: {quoted(response.text)}") from None

    def _error(self, what: str) -> InputError:
        return InputError(f"the CoreNLP server at {without_password(self._url)} {what}")
