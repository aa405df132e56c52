import json
import subprocess
import sys
from collections import Counter

import pytest

from search.source import CODE_ROOT
from tests.search.cluster.fake_gpus import ASSERT, NO_KERNEL
from tests.search.cluster.loopback import ray_environment
from tracking.study.folder import Study

pytestmark = pytest.mark.slow
SEEDS = 14
FUNCTIONS = """
from tests.search.cluster import fake_gpus
def train(trial): return fake_gpus.{}(trial)
def on_cores(trial): return fake_gpus.on_cores(trial)
"""


def search(folder, scenario, *names):
    (folder / "train.py").write_text(FUNCTIONS.format(scenario))
    models = ",".join(f"{folder}/train.py:{name}" for name in names)
    flags = [f"--models={models}", f"--out={folder}/study", f"--seeds={SEEDS}"]
    flags += ["--final-seeds=0", "--trials-per-gpu=2"]
    command = [sys.executable, "-m", "tests.search.cluster.fake_gpus", scenario, *flags]
    # Trials that read each other's events would be stopped, except in such a folder.
    (noted := folder / "__pycache__").mkdir()
    with ray_environment() as environment, (folder / "log").open("w") as log:
        environment |= {"TRIAL_EVENTS": str(noted / "events"), "PYTHONPATH": str(CODE_ROOT)}
        environment["LOG"] = log.name
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        code = subprocess.call(command, env=environment, stdout=log, stderr=log, timeout=550)
    assert code == 0, (folder / "log").read_text()
    records = Study(folder / "study").read().records.values()
    assert [record.status for record in records] == ["finished"] * SEEDS * len(names)
    devices = {(record.model, record.device) for record in records}
    assert devices == set(zip(names, ("cuda", "cpu"), strict=False))
    events = map(json.loads, (noted / "events").read_text().splitlines())
    return [event for event in events if "seed" in event], (folder / "log").read_text()


@pytest.fixture(scope="module")
def placed(tmp_path_factory):
    """On two nodes with two cards each, one with a card that is too old, and one that joins."""
    return search(tmp_path_factory.mktemp("placement"), "placement", "train", "on_cores")


def test_all_four_cards_are_in_use_and_none_is_over_its_share(placed):
    running, most = Counter(), Counter()
    for event in placed[0]:
        if event["card"] is not None:
            running[place := (event["node"], event["card"])] += (
                1 if event["kind"] == "start" else -1
            )
            most[place] = max(most[place], running[place])
    assert list(most.values()) == [2, 2, 2, 2]
    assert sorted(gpu for _, gpu in most) == ["0", "0", "1", "1"]


def test_spare_cores_train_too_and_no_trial_runs_twice(placed):
    started = [event for event in placed[0] if event["kind"] == "start"]
    assert len({event["node"] for event in started if not event["share"]}) == 2
    assert len(started) == 2 * SEEDS - 1
    assert {event["visible"] for event in started if not event["share"]} == {""}


def test_a_node_whose_card_runs_no_kernel_lends_only_its_core(placed):
    assert {event["card"] for event in placed[0] if event["old"]} == {None}
    assert NO_KERNEL in placed[1]


def test_the_workers_are_printed_whenever_they_change(placed):
    assert "4 GPUs (8 workers) and 1 CPU core" in placed[1]
    assert "4 GPUs (8 workers) and 2 CPU cores" in placed[1]


def test_a_search_outlives_a_fatal_error_a_full_card_and_the_last_card(tmp_path):
    events, log = search(tmp_path, "failures", "train")
    [fatal] = [k for k, event in enumerate(events) if event["kind"] == "fatal"]
    assert events[fatal]["pid"] not in {event["pid"] for event in events[fatal + 1 :]}
    assert ASSERT in log
    assert "1 GPU (2 workers)" in log and "1 GPU (1 worker) and 2 CPU cores" in log
    assert {event["share"] for event in events if event["card"]} == {0.5, 1}
    assert events[-1]["node"] != events[0]["node"] and "Trial Worker" not in log
