"""Stanza's English constituency parser."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cptree.data.cache import cache_dir, locked
from cptree.data.download import reachable
from cptree.data.messages import cause, notice
from cptree.data.parsers.tokens import fixed_tokens
from cptree.errors import InputError
from cptree.trees import WORD, Tree

PROCESSORS = "tokenize,pos,constituency"
_INDEX = "https://raw.githubusercontent.com/stanfordnlp/stanza-resources/main"


class StanzaParser:
    def __init__(self, folder: Path, tokenized: bool) -> None:
        self._tokenized = tokenized
        self._pipeline = _open_pipeline(folder, tokenized)

    def __call__(self, texts: Sequence[str]) -> list[Tree | None]:
        try:
            return self._parse(texts)
        except AssertionError:  # One stuck sentence fails the whole call: halve until it is alone.
            half = len(texts) // 2
            return self(texts[:half]) + self(texts[half:]) if half else [None]

    def _parse(self, texts: Sequence[str]) -> list[Tree | None]:
        if self._tokenized:
            tokens = [fixed_tokens(text) for text in texts]
            sentences = self._pipeline(tokens).sentences
            return [_tree([s], words) for s, words in zip(sentences, tokens, strict=True)]
        # As documents, since a plain list loses blank items and so shifts the labels.
        documents = self._pipeline.bulk_process(list(texts))
        return [
            _tree(document.sentences, [word.text for word in document.iter_words()])
            for document in documents
        ]


def _tree(sentences: Sequence[Any], words: Sequence[str]) -> Tree | None:
    """One tree over a row's sentences, with these words at its leaves."""
    arity = [len(sentences)] if len(sentences) > 1 else []
    pending = [sentence.constituency for sentence in sentences]
    while pending:
        children = pending.pop().children
        if len(children) != 1:
            arity.append(len(children))
        pending.extend(children)
    if not words or arity.count(WORD) != len(words):
        return None
    return Tree(tuple(words), tuple(reversed(arity)))


def models_folder() -> Path:
    """Each release of stanza has an index and models of its own."""
    chosen = os.environ.get("STANZA_RESOURCES_DIR")
    return Path(chosen) if chosen else cache_dir() / "stanza" / version("stanza")


def _open_pipeline(folder: Path, tokenized: bool) -> Any:
    state = "missing"
    if (folder / "resources.json").exists():
        try:
            return _pipeline(folder, tokenized, download=None)
        except Exception as error:  # A damaged model raises all sorts, which a download mends.
            state = f"not usable ({cause(error)})"
    with locked(cache_dir() / "stanza" / "download", "downloading stanza's models"):
        if not reachable(os.environ.get("STANZA_RESOURCES_URL", _INDEX)):
            raise _unavailable(folder, state, "no connection")
        notice(f"Downloading stanza's English models, about 300 MB, to {folder}")
        try:
            return _pipeline(folder, tokenized, download="reuse_resources")
        except Exception as error:
            raise _unavailable(folder, state, cause(error)) from None


def _pipeline(folder: Path, tokenized: bool, download: str | None) -> Any:
    import stanza  # Slow, and it loads GPL packages.

    return stanza.Pipeline(
        "en",
        dir=str(folder),
        processors=PROCESSORS,
        download_method=download,
        logging_level="ERROR",
        tokenize_pretokenized=tokenized,
        tokenize_no_ssplit=True,
    )


def _unavailable(folder: Path, state: str, reason: str) -> InputError:
    return InputError(
        f"stanza's English models are {state} and could not be downloaded ({reason}). "
        f"Get them elsewhere with stanza.download('en', 'DIR', processors='{PROCESSORS}') and "
        f"put the content of DIR in {folder}; or give a parses.tsv, or --parser balanced"
    )
