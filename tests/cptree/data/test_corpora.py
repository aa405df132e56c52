from collections import Counter

import numpy as np
import pytest

from cptree.data.corpora import listops, sst, trec
from cptree.data.prepare import prepare
from cptree.data.request import DataRequest
from cptree.data.summary import summarise
from tests.cptree.data.samples import nested, refusal, trec_dir, write, zipped


def at_hand(name, folder, **options):
    return prepare(DataRequest(name, folder, vectors="learned", **options))


@pytest.mark.slow
def test_sick(data_dir):
    summary = summarise(prepare(DataRequest("sick-e", data_dir)))
    assert summary["splits"] == {"train": 4500, "validation": 500, "test": 4927}
    assert summary["labels"] == {"CONTRADICTION": 1459, "ENTAILMENT": 2857, "NEUTRAL": 5611}
    assert (summary["words"], summary["vectors"]["dimension"]) == (2312, 300)
    assert summary["coverage"] > 99


def test_trec_validation_is_stratified_and_shares_nothing_with_training(data_dir):
    splits = trec.read("trec", [data_dir / file.place for file in trec.FILES]).splits
    assert [len(split) for split in splits.values()] == [4952, 500, 500]
    assert not {e.key for e in splits["train"]} & {e.key for e in splits["validation"]}
    train, held = (Counter(e.target for e in splits[name]) for name in ("train", "validation"))
    assert all(abs(held[label] - 500 * train[label] / 4952) < 3 for label in trec.LABELS)


@pytest.mark.slow
def test_sst5_and_its_labelled_nodes(data_dir):
    summary = summarise(at_hand("sst5", data_dir))
    assert summary["splits"] == {"train": 8544, "validation": 1101, "test": 2210}
    nodes = summary["trees"]["inner_training_nodes"]
    assert nodes["nary"] == {"labelled": 101_750, "all": 102_208}
    assert nodes["binary"] == {"labelled": 132_955, "all": 155_019}


@pytest.mark.slow
def test_sst2_drops_neutral_roots(data_dir):
    splits = sst.read("sst2", [data_dir / sst.FILES[0].place]).splits
    assert [len(split) for split in splits.values()] == [6920, 872, 1821]


@pytest.fixture
def tiny_sst(tmp_path):
    train = "(3 (2 A) (4 (3 (2 very) (3 fine)) (2 film)))\n(2 (1 (2 A) (2 very)) (2 8\xa01\\/2))\n"
    test = "(0 (1 (1 fine) (2 film)) (2 -LRB-))\n"
    members = {"trees/train.txt": train, "trees/dev.txt": test, "trees/test.txt": test}
    write(tmp_path / "sst/trainDevTestTrees_PTB.zip", zipped(members))
    parses = (
        "A very fine film\t(ROOT (NP (X (DT A) (RB very)) (X (JJ fine) (NN film))))\n"
        "A very 8\xa01\\/2\t(ROOT (NP (DT A) (RB very) (CD 8\xa01\\/2)))\n"
        "fine film -LRB-\t(ROOT (NP (JJ fine) (NN film) (-LRB- -LRB-)))\n"
    )
    write(tmp_path / "sst/parses.tsv", parses)
    return tmp_path


def test_a_node_takes_its_phrases_label_from_the_same_split_only(tiny_sst):
    task = at_hand("sst5", tiny_sst)
    # "A very" is labelled in another training tree; "fine film" in the test split alone.
    assert task.splits["train"].forests["nary"].labels[:7].tolist() == [2, 2, 1, 3, 2, -1, 3]
    assert task.splits["test"].forests["chain"].labels.tolist() == [1, 1, 2, 1, 2, 0, 0]
    assert {"8\xa01/2", "("} < set(task.words)


def test_sst2_leaves_neutral_nodes_unlabelled(tiny_sst):
    train = at_hand("sst2", tiny_sst).splits["train"]
    assert train.forests["nary"].labels.tolist() == [-1, -1, 0, 1, -1, -1, 1]


def test_sick_r_reads_crlf_and_stray_spaces(tmp_path):
    rows = "id\tA\tB\ts\tj\r\n1\t A  cat \tA dog\t4.5\tNEUTRAL\r\n"
    rows += "2\tA cat\tNo cat\t1\tCONTRADICTION\r\n"
    for part in ("train", "trial", "test_annotated"):
        write(tmp_path / f"sick/SICK_{part}.txt", rows)
    task = at_hand("sick-r", tmp_path, parser="balanced")
    assert (task.pair, task.score_range, task.words) == (True, (1, 4.5), ("a", "cat", "dog", "no"))
    write(tmp_path / "sick/SICK_train.txt", rows[:-12])
    assert "line 3 is corrupt" in refusal(at_hand, "sick-r", tmp_path, parser="balanced")


def test_a_file_that_is_not_the_published_one_is_read_with_a_warning(tmp_path, capsys):
    task = at_hand("trec", trec_dir(tmp_path), parser="balanced")
    assert {"twin", "town"} < set(task.words)
    assert "train_5500.label is not the published file" in capsys.readouterr().err


def test_corrupt_files_are_named(tmp_path):
    write(trec_dir(tmp_path) / "trec/TREC_10.label", "<html>")
    write(tmp_path / "sst/trainDevTestTrees_PTB.zip", "<html>")
    assert "TREC_10.label, line 1 is corrupt" in refusal(
        at_hand, "trec", tmp_path, parser="balanced"
    )
    assert "PTB.zip is corrupt" in refusal(at_hand, "sst5", tmp_path, parser="balanced")


def evaluate(tree):
    values = []
    for children, (start, _) in tree.nodes():
        if not children:
            values.append(tree.words[start])
            continue
        operator, *arguments = (values[k] for k in children)
        digits = sorted(map(int, arguments))
        assert 2 <= len(digits) <= 5
        middle = (digits[(len(digits) - 1) // 2] + digits[len(digits) // 2]) // 2
        values.append(
            {"MIN": digits[0], "MAX": digits[-1], "MED": middle, "SM": sum(digits) % 10}[operator]
        )
    return str(values[-1])


def test_listops_is_right_and_disjoint():
    splits = listops.read("listops", []).splits
    examples = [example for split in splits.values() for example in split]
    assert [len(split) for split in splits.values()] == [6000, 1000, 1000]
    assert len({example.sentences for example in examples}) == 8000
    assert all(evaluate(example.sentences[0]) == example.target for example in examples)


@pytest.mark.slow
def test_listops_never_changes():
    """Another hash would rename every trial that a study holds."""
    task = prepare(DataRequest("listops"))
    assert task.data_hash == "16ee08d5f42eeb8c"
    assert np.max(task.splits["train"].forests["nary"].height) == 3


def test_an_expression_is_read_with_its_operator_as_first_child():
    assert nested(listops.read_expression("[max 2 (MIN 4, 7) 0 ]")) == "(MAX 2 (MIN 4 7) 0)"
    for text in (
        "",
        "7",
        "MAX",
        "[MAX 2",
        "[MAX]",
        "[2 3]",
        "[MAX 12 3]",
        "[MAX 1 2] 3",
        "]",
        "[[MAX 1 2] 3]",
    ):
        assert "expected an expression" in refusal(listops.read_expression, text)
