import json
import subprocess
import sys
from collections import Counter

import pytest

from search.training.code import CODE_ROOT
from tests.search.cluster.loopback import ray_environment

pytestmark = pytest.mark.slow
SEARCH = "--seeds=14 --final-seeds=0 --trials-per-gpu=2 --json"


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpus")
    (folder / "quick.py").write_text("def quick(trial):\n    return trial.seed")
    flags = [f"--models={folder}/quick.py:quick"]
    command = [sys.executable, "-m", "tests.search.cluster.fake_gpus", *flags, *SEARCH.split()]
    with ray_environment() as environment, (folder / "log").open("w") as log:
        environment |= {"TRIAL_EVENTS": str(folder / "events"), "PYTHONPATH": str(CODE_ROOT)}
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        command.append(f"--out={folder}/study")
        code = subprocess.call(command, env=environment, stdout=log, stderr=log, timeout=900)
    assert code == 0, (folder / "log").read_text()
    events = map(json.loads, (folder / "events").read_text().splitlines())
    return list(events), (folder / "log").read_text()


def test_all_four_cards_are_in_use_and_none_is_over_its_share(searched):
    running, most = Counter(), Counter()
    for change, node, card in searched[0]:
        if card is not None:
            running[node, card] += change
            most[node, card] = max(most[node, card], running[node, card])
    assert list(most.values()) == [2, 2, 2, 2]
    assert sorted(card for _, card in most) == ["0", "0", "1", "1"]


def test_a_cpu_node_that_joins_gets_work_and_no_trial_runs_twice(searched):
    started = [card for change, _, card in searched[0] if change > 0]
    assert None in started
    assert len(started) == 14


def test_the_concurrency_is_printed_whenever_it_changes(searched):
    assert "8 trials on 4 GPUs, over 2 nodes" in searched[1]
    assert "8 trials on 4 GPUs and 1 CPU core" in searched[1]
