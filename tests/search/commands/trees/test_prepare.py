import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from cptree.data.request import data_requests
from search.commands.trees.prepare import command
from tests.cptree.data.samples import EXAMPLES, refusal, write

OFFLINE = ["--parser", "balanced", "--vectors", "learned"]


def run(*names, flags=()):
    datasets = ",".join(str(EXAMPLES / name) for name in names)
    result = CliRunner().invoke(command, ["--dataset", datasets, *OFFLINE, *flags])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_json_of_a_labelled_task():
    document = json.loads(run("reviews.csv", flags=["--json"]))
    assert document["splits"] == {"train": 240, "validation": 30, "test": 30}
    assert document["labels"] == {"negative": 150, "positive": 150}
    assert document["words"] == 189


def test_json_of_several_tasks_is_one_document():
    tasks = json.loads(run("similarity.tsv", "phrases.txt", flags=["--json"]))["tasks"]
    assert tasks["similarity"]["score_range"] == [0, 5]
    assert "labels" not in tasks["similarity"]
    assert tasks["phrases"]["trees"]["from"] == "given"


def test_the_text_says_what_was_understood():
    text = run("similarity.tsv", flags=["--text-column", "sentence2", "--second-column", "1"])
    for part in (
        "regression of sentence pairs",
        "train: 16, validation: 2, test: 2",
        "from 0 to 5",
        "sentences from column 'sentence2' and column 'sentence1'",
        "no row stands in more than one split",
    ):
        assert part in text


def test_a_dataset_is_needed_and_names_must_differ(tmp_path):
    assert "--dataset is needed" in refusal(data_requests, dataset=None)
    assert "both be 'trec'" in refusal(data_requests, f"trec,{write(tmp_path / 'trec.csv', '')}")


@pytest.mark.slow
def test_bad_input_is_one_line_and_loads_nothing_heavy(tmp_path):
    script = (
        "import atexit, sys; from search.cli import main;"
        "heavy = {'torch', 'nltk', 'stanza', 'ray'};"
        "atexit.register(lambda: print(*heavy & {*sys.modules})); main()"
    )
    path = write(tmp_path / "bad.csv", "text,label\nNo label here\n")
    flags = ["prepare", "--dataset", str(path), *OFFLINE]
    done = subprocess.run([sys.executable, "-c", script, *flags], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (2, "")
    assert "line 2: a row without a label" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
