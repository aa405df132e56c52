"""Trees and vectors for new text, made as they were for the task that a model was trained on."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cptree.data.brackets import looks_like_tree
from cptree.data.corpora import listops
from cptree.data.corpus import single_spaced
from cptree.data.limits import check_size
from cptree.data.messages import at, counted, notice, quoted
from cptree.data.own.names import Wanted
from cptree.data.parsers.known import ParseJournal, kept_parses, read_parses
from cptree.data.parsers.run import parse_new
from cptree.data.request import check_parser
from cptree.data.tags import are_trees, is_one_bracket, opened, style_among
from cptree.data.tokens import checked_text, treebank_text
from cptree.data.vectors.lookup import UNKNOWN_RANGE, Spellings, Vector, stacked
from cptree.data.vectors.sources import found_again
from cptree.errors import InputError
from cptree.trees.tree import Tree


def parse_texts(
    texts: Sequence[str],
    source: Mapping[str, Any],
    parser: str | None = None,
    data_dir: Path | None = None,
    needs_syntax: bool = True,
    labels: Sequence[str] = (),
) -> list[Tree]:
    """A tree for each sentence or bracketed tree. `parser` replaces the one in `source`.

    A sentence that preparation has seen gets the same tree again, without a parser. The model's
    `labels` may stand as tags in a tree.
    """
    if parser:
        check_parser(parser)
    written = _written_trees(list(dict.fromkeys(texts)), source, labels)
    forms: dict[str, tuple[str, str]] = {}
    for text in dict.fromkeys(text for text in texts if text not in written):
        with at(quoted(text)):
            forms[text] = _forms(text, source["tokenized"])
    given = source.get("trees") == "given"
    if forms and given and needs_syntax and not parser:
        _warn_of_other_trees(len(forms), source["parser"])
    trees = written | (_parsed(forms, source, parser, data_dir) if forms else {})
    return [trees[text] for text in texts]


def _written_trees(
    texts: Sequence[str], source: Mapping[str, Any], labels: Sequence[str]
) -> dict[str, Tree]:
    """Those of the texts that are trees already."""
    # Among the trees for a model of given trees, "(a b)" and a lone word are trees too.
    all_trees = source.get("trees") == "given" and are_trees([text.strip() for text in texts])
    bracketed = {
        text: bare
        for text in texts
        if looks_like_tree(bare := text.strip())
        or (all_trees and (is_one_bracket(bare) or re.fullmatch(r"[^ (]+", bare)))
    }
    style = style_among(list(bracketed.values()), Wanted(tags=source.get("tags")).has_tags, labels)
    roots = [opened(bare) for bare in bracketed.values()]
    if not style.tagged and len(roots) > 3 and all(head in labels for head, _ in roots):
        # A file of trees has its targets on their roots, even where no other bracket has a tag.
        bracketed = {text: f"( {body} )" for text, (_, body) in zip(bracketed, roots, strict=True)}
    trees = {}
    for text in texts:
        with at(quoted(text)):
            check_size(text)
            if source["parser"] == "listops" and (
                listops.is_expression(text) or not looks_like_tree(text)
            ):
                trees[text] = listops.read_expression(text)
            elif text in bracketed:
                trees[text] = style.read(bracketed[text])
    return trees


def _warn_of_other_trees(count: int, parser: str) -> None:
    made = "balanced trees, which ignore syntax" if parser == "balanced" else f"trees from {parser}"
    notice(
        f"Warning: this model was trained on given trees, and plain text gets {made} "
        f"({counted(count, 'sentence')}), so its answers may be much worse. Give bracketed trees "
        "like those of training, or choose with --parser: stanza for English syntax, or balanced"
    )


def _forms(text: str, tokenized: bool) -> tuple[str, str]:
    """The text as the corpus may have held it, and as a parser should get it."""
    clean = checked_text(text)
    return (single_spaced(text.strip()), treebank_text(clean)) if tokenized else (clean, clean)


def _parsed(
    forms: Mapping[str, tuple[str, str]],
    source: Mapping[str, Any],
    parser: str | None,
    data_dir: Path | None,
) -> dict[str, Tree]:
    chosen, tokenized = parser or source["parser"], source["tokenized"]
    wanted = {form for both in forms.values() for form in both}
    known = ParseJournal(chosen, tokenized).read(wanted)
    # A balanced model never saw syntax; any other is best served by the parses it was trained on.
    if source["parser"] != "balanced":
        for path in _parse_files(source, data_dir):
            known |= read_parses(path, wanted, tokenized)
    new = dict.fromkeys(both[1] for both in forms.values() if known.keys().isdisjoint(both))
    if new:
        known |= parse_new(list(new), chosen, tokenized)
    return {text: known.get(held) or known[clean] for text, (held, clean) in forms.items()}


def _parse_files(source: Mapping[str, Any], data_dir: Path | None) -> list[Path]:
    """In rising order of authority."""
    folders = [Path(data_dir), Path(data_dir) / source.get("corpus", "")] if data_dir else []
    paths = [folder / "parses.tsv" for folder in dict.fromkeys(folders)]
    paths += [kept_parses(source["parses"])] if source.get("parses") else []
    return [path for path in paths if path.is_file()]


def vectors_for(spellings: Spellings, source: Mapping[str, Any], dimension: int) -> Vector:
    """A row for each lower-cased word, as preparation would have given it."""
    description = source["vectors"]
    if description["kind"] == "learned" or not spellings:
        return stacked(spellings, {}, dimension, description.get("range", UNKNOWN_RANGE))
    try:
        found = found_again(spellings, description)
    except InputError as error:
        notice(f"Warning: new words are treated as unknown ({len(spellings):,} of them): {error}")
        found = {}
    return stacked(spellings, found, dimension)
