"""From a corpus to a task: parse its sentences, give its words vectors, index its trees."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path
from typing import Any

from cptree.data.corpus import LONGEST_PHRASE, SPLITS, Corpus, score_range
from cptree.data.parsers.known import keep_parses
from cptree.data.parsers.run import parse_corpus
from cptree.data.request import DataRequest, without_password
from cptree.data.store import data_hash
from cptree.data.task import Split, Task
from cptree.data.vectors.sources import task_vectors
from cptree.trees.forest import UNLABELLED, NodeLabeller
from cptree.trees.tree import Tree


def build_task(request: DataRequest, corpus: Corpus, parses: Path | None) -> Task:
    trees, parsing = _trees(request, corpus, parses)
    spellings = spellings_of(chain.from_iterable(trees.values()))
    vectors, description, covered = task_vectors(request, spellings, spellings_of(trees["train"]))
    vocabulary = {word: index for index, word in enumerate(spellings)}
    splits = {name: _split(corpus, name, trees[name], vocabulary) for name in SPLITS}
    scores = (splits[name].targets.tolist() for name in ("train", "validation"))
    task = Task(
        name=request.name,
        data_hash="",
        pair=len(corpus.splits["train"][0].sentences) == 2,
        labels=corpus.labels,
        score_range=None if corpus.labels else score_range(*scores),
        words=tuple(spellings),
        vectors=vectors,
        splits=splits,
        source={
            **parsing,
            "tokenized": corpus.tokenized,
            "vectors": description,
            "coverage": len(covered) / len(spellings),
            "node_labels": corpus.phrases is not None,
            "overlap": _overlap(corpus),
            "notes": list(corpus.notes),
        },
    )
    return replace(task, data_hash=data_hash(task))


def spellings_of(trees: Iterable[Tree]) -> dict[str, list[str]]:
    """The lower-cased words in alphabetical order, each with its spellings, commonest first."""
    counts = Counter(word for tree in trees for word in tree.words)
    spellings = defaultdict(list)
    for word in sorted(counts, key=lambda word: (word.lower(), -counts[word], word)):
        spellings[word.lower()].append(word)
    return dict(spellings)


def _trees(
    request: DataRequest, corpus: Corpus, parses: Path | None
) -> tuple[dict[str, list[Tree]], dict[str, Any]]:
    """Each split's trees, and how new text can be parsed in the same way."""
    sentences = {name: [s for e in corpus.splits[name] for s in e.sentences] for name in SPLITS}
    texts = [s for s in chain.from_iterable(sentences.values()) if isinstance(s, str)]
    parsed, given = parse_corpus(texts, request.parser, corpus.tokenized, parses)
    parser = without_password(request.parser)
    origins = ["parses.tsv"] if given else []
    if given < len(parsed):
        origins.append(parser)
    parsing = {
        "parser": "listops" if request.dataset == "listops" else parser,
        "corpus": parses.parent.name if parses else "",
        "trees": " and ".join(origins) or "given",
        "tags": {True: "yes", False: "no", None: None}[request.has_tags],
        "parses": keep_parses(parses) if parses and given else None,
    }
    return {
        name: [parsed[s] if isinstance(s, str) else s for s in sentences[name]] for name in SPLITS
    }, parsing


def _split(
    corpus: Corpus, name: str, trees: Sequence[Tree], vocabulary: Mapping[str, int]
) -> Split:
    index: dict[Any, int] = {label: k for k, label in enumerate(corpus.labels)}
    targets = [index[e.target] if index else float(e.target) for e in corpus.splits[name]]
    return Split.build(trees, targets, vocabulary, _labeller(corpus, name, trees, index))


def _labeller(
    corpus: Corpus, name: str, trees: Sequence[Tree], index: Mapping[Any, int]
) -> NodeLabeller | None:
    """A node has the label of its words: in its own sentence, or else in the same split."""
    if corpus.phrases is None:
        return None
    examples, phrases = corpus.splits[name], corpus.phrases[name]

    def label(sentence: int, start: int, end: int) -> int:
        example, words = examples[sentence], trees[sentence].words
        own = example.target if end - start == len(words) else example.spans.get((start, end))
        if own is None and end - start <= LONGEST_PHRASE:
            own = phrases.get(words[start:end])
        return index.get(own, UNLABELLED)

    return label


def _overlap(corpus: Corpus) -> list[dict[str, Any]]:
    """For two splits, the rows of the later whose words also stand in the earlier."""
    keys = {name: [example.key for example in corpus.splits[name]] for name in SPLITS}
    overlap = []
    for earlier, later in combinations(SPLITS, 2):
        seen = set(keys[earlier])
        if shared := [key for key in keys[later] if key in seen]:
            overlap.append(
                {"splits": [earlier, later], "rows": len(shared), "example": shared[0][:200]}
            )
    return overlap
