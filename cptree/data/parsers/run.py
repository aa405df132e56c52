"""Give sentences their trees, parsing only those that have none yet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path

from cptree import devices
from cptree.data.cache import locked
from cptree.data.messages import notice, progress, quoted
from cptree.data.parsers.known import ParseJournal, read_parses
from cptree.data.parsers.stanza_parser import StanzaParser, models_folder
from cptree.data.request import without_password
from cptree.data.tokens import fixed_tokens, tokenize
from cptree.trees.controls import control
from cptree.trees.tree import Tree

Parse = Callable[[Sequence[str]], list[Tree | None]]
"""Sentences -> a tree for each, or None where the parser failed."""

BATCH = 100


def parse_corpus(
    texts: Iterable[str], parser: str, tokenized: bool, parses: Path | None
) -> tuple[dict[str, Tree], int]:
    """Return every sentence's tree, and how many of them came from `parses`."""
    wanted = dict.fromkeys(texts)
    trees = read_parses(parses, wanted, tokenized) if parses else {}
    given = len(trees)
    missing = dict.fromkeys(text for text in wanted if text not in trees)
    if missing and parses:
        example = quoted(next(iter(missing)))
        notice(f"{parses} lacks {len(missing):,} sentences, such as {example}")
    if missing:
        trees |= _parse_resumably(missing, parser, tokenized)
        _stanza.cache_clear()  # A search that follows needs the memory.
    return trees, given


def _parse_resumably(texts: dict[str, None], parser: str, tokenized: bool) -> dict[str, Tree]:
    journal, name = ParseJournal(parser, tokenized), without_password(parser)
    with locked(journal.path, f"parsing with {name}"), ExitStack() as stack:
        trees = journal.read(texts)
        if missing := [text for text in texts if text not in trees]:
            on_gpu = parser == "stanza" and devices.visible()
            parse = stack.enter_context(_apart(tokenized)) if on_gpu else _open(parser, tokenized)
            with progress(f"Parsing {len(missing):,} sentences with {name}", len(texts)) as report:
                for batch in _batches(parse, missing, tokenized):
                    journal.add(batch)
                    trees |= batch
                    report(len(trees))
    return trees


def parse_new(texts: Sequence[str], parser: str, tokenized: bool) -> dict[str, Tree]:
    """For prediction, whose text is kept in no journal."""
    batches = _batches(_open(parser, tokenized), texts, tokenized)
    return {text: tree for batch in batches for text, tree in batch.items()}


def _batches(parse: Parse, texts: Sequence[str], tokenized: bool) -> Iterator[dict[str, Tree]]:
    for start in range(0, len(texts), BATCH):
        batch, trees = texts[start : start + BATCH], {}
        for text, tree in zip(batch, parse(batch), strict=True):
            if tree is None:
                notice(f"Warning: the parser failed on {quoted(text)}, which gets a balanced tree")
            trees[text] = tree or _balanced(text, tokenized)
        yield trees


def _balanced(text: str, tokenized: bool) -> Tree:
    return control(tuple(fixed_tokens(text) if tokenized else tokenize(text)), "balanced")


def _open(parser: str, tokenized: bool) -> Parse:
    if parser == "balanced":
        return lambda texts: [_balanced(text, tokenized) for text in texts]
    if parser == "stanza":
        return _stanza(models_folder(), tokenized)
    from cptree.data.parsers.corenlp import CoreNLPParser

    return CoreNLPParser(parser.removeprefix("corenlp:"), tokenized)


@contextmanager
def _apart(tokenized: bool) -> Iterator[Parse]:
    """Stanza in a process of its own, since one that has used a GPU holds it until it ends."""
    # Unlike Python's own pool, this one does not run the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    # The time-out ends an idle process whose parent was killed.
    with ProcessPoolExecutor(1, timeout=60) as pool:

        def parse(texts: Sequence[str]) -> list[Tree | None]:
            return pool.submit(_by_stanza, texts, tokenized).result()

        parse([])  # It may download its models.
        yield parse


def _by_stanza(texts: Sequence[str], tokenized: bool) -> list[Tree | None]:
    parse = _open("stanza", tokenized)
    return parse(texts) if texts else []


@lru_cache(maxsize=1)
def _stanza(folder: Path, tokenized: bool) -> Parse:
    """Loading takes seconds, which a program that predicts in a loop should pay once."""
    return StanzaParser(folder, tokenized)
