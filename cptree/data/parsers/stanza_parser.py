"""Stanza's English constituency parser."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from cptree.data.cache import cache_dir, locked
from cptree.data.download import reachable
from cptree.data.messages import cause, notice
from cptree.data.tokens import fixed_tokens
from cptree.devices import best_device
from cptree.errors import InputError, meaning
from cptree.trees.tree import WORD, Tree

PROCESSORS = "tokenize,pos,constituency"
_INDEX = "https://raw.githubusercontent.com/stanfordnlp/stanza-resources/main"


class StanzaParser:
    def __init__(self, folder: Path, tokenized: bool) -> None:
        self._folder, self._tokenized, self._device = folder, tokenized, best_device()
        try:
            self._pipeline = _open_pipeline(folder, tokenized, self._device)
        except RuntimeError as error:
            self._leave_gpu(error)

    def __call__(self, texts: Sequence[str]) -> list[Tree | None]:
        try:
            return self._parse(texts)
        except AssertionError:  # One stuck sentence fails the whole call: halve until it is alone.
            half = len(texts) // 2
            return self(texts[:half]) + self(texts[half:]) if half else [None]
        except RuntimeError as error:
            self._leave_gpu(error)
            return self(texts)

    def _leave_gpu(self, error: RuntimeError) -> None:
        if not _is_of_device(error):
            raise error
        if self._device == "cpu":
            raise InputError(f"stanza cannot run here: {cause(error)}") from None
        notice(f"Warning: stanza failed on {self._device} ({cause(error)}); parsing on the CPU")
        self._device = "cpu"
        self._pipeline = _open_pipeline(self._folder, self._tokenized, self._device)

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
    """Each release of stanza has models of its own. Those that it has already fetched are used."""
    if chosen := os.environ.get("STANZA_RESOURCES_DIR"):
        return Path(chosen)
    ours = cache_dir() / "stanza" / version("stanza")
    # Its folder goes by the version of its models, which a patch release shares.
    series = ".".join(version("stanza").split(".")[:2])
    theirs = user_cache_path("stanza", "StanfordNLP").glob(f"{series}.*/resources/en/constituency")
    return ours if ours.exists() else max((path.parents[1] for path in theirs), default=ours)


def _is_of_device(error: Exception) -> bool:
    """Whether a GPU or the memory failed, which says nothing about the models."""
    return meaning(error) is not error


def _open_pipeline(folder: Path, tokenized: bool, device: str) -> Any:
    state = "missing"
    if (folder / "resources.json").exists():
        try:
            return _pipeline(folder, tokenized, device, download=None)
        except Exception as error:  # A damaged model raises all sorts, which a download mends.
            if _is_of_device(error):
                raise
            state = f"not usable ({cause(error)})"
    with locked(cache_dir() / "stanza" / "download", "downloading stanza's models"):
        if not reachable(os.environ.get("STANZA_RESOURCES_URL", _INDEX)):
            raise _unavailable(folder, state, "no connection")
        notice(f"Downloading stanza's English models, about 300 MB, to {folder}")
        try:
            with _passing_hub_cache():
                # On the CPU, so that a failure here is the download's.
                pipeline = _pipeline(folder, tokenized, "cpu", download="reuse_resources")
        except Exception as error:
            if _is_of_device(error):
                raise
            raise _unavailable(folder, state, cause(error)) from None
    return pipeline if device == "cpu" else _pipeline(folder, tokenized, device, download=None)


@contextmanager
def _passing_hub_cache() -> Iterator[None]:
    """Stanza copies its models out of the Hugging Face cache, and would leave them there too.

    After a failure the folder stays, so that the next download goes on from it.
    """
    from huggingface_hub import constants

    usual, passing = constants.HF_HUB_CACHE, cache_dir() / "stanza" / "incoming"
    constants.HF_HUB_CACHE = str(passing)
    try:
        yield
    finally:
        constants.HF_HUB_CACHE = usual
    shutil.rmtree(passing, ignore_errors=True)


def _pipeline(folder: Path, tokenized: bool, device: str, download: str | None) -> Any:
    import stanza  # Slow, and it loads GPL packages.

    return stanza.Pipeline(
        "en",
        dir=str(folder),
        processors=PROCESSORS,
        device=device,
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
