"""Trials of several cores and GPUs, on a real Ray with four of each declared."""

import json
import shlex
import subprocess
import sys

import pytest

from search.source import CODE_ROOT
from tests.search.cluster.loopback import ray_environment

pytestmark = pytest.mark.slow

# Each trial waits for a second one, so two must run at once. Others may read this folder.
MEETING = """
import os, time
from pathlib import Path

def meet(kind, seed):
    folder = Path(os.environ["MEETINGS"])
    (folder / f"{kind}-{seed}").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    while not (folder / f"{kind}-{seed ^ 1}").exists():
        time.sleep(0.05)

def cores(trial):
    meet("cores", trial.seed)
    return trial.cpus * 10 + int(os.environ["OMP_NUM_THREADS"])
"""
RANK = """
import os, sys, torch, torch.distributed as group
from meeting import meet

group.init_process_group("gloo")
group.all_reduce(total := torch.ones(1))
if group.get_rank() == 0:
    meet("gpus", int(sys.argv[1]))
    print(f"validation={total.item()}")
group.destroy_process_group()
"""
PROGRAM = """
import json, sys, ray, search
from search.backend.internals import local_start

with local_start():
    ray.init(num_cpus=4, num_gpus=4, include_dashboard=False, object_store_memory=10**8)
found = {}
for name, options in json.loads(sys.argv[1]).items():
    try:
        found[name] = list(search.run(out=name, final_seeds=0, **options)["mean"])
    except RuntimeError as error:
        found[name] = str(error)
print(json.dumps(found))
ray.shutdown()
"""


def test_two_wide_trials_run_at_a_time_and_a_wider_one_is_refused(tmp_path):
    (tmp_path / "meeting.py").write_text(MEETING)
    (tmp_path / "rank.py").write_text(RANK)
    (meetings := tmp_path / "__pycache__").mkdir()
    torchrun = f"{shlex.quote(sys.executable)} -m torch.distributed.run --nproc-per-node {{gpus}}"
    rows = {
        "cores": {"model": "meeting.py:cores", "cpus-per-trial": 2, "gpus-per-trial": 0},
        "gpus": {"command": f"{torchrun} rank.py {{seed}}", "gpus-per-trial": 2},
    }
    searches = {
        "both": {"row": rows, "seeds": 2},
        "wide": {"models": "meeting.py:cores", "gpus_per_trial": 5},
    }
    with ray_environment() as environment:
        environment |= {"MEETINGS": str(meetings), "PYTHONPATH": str(CODE_ROOT)}
        environment |= {"GLOO_SOCKET_IFNAME": "lo"}
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        command = [sys.executable, "-c", PROGRAM, json.dumps(searches)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400
        )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["both"] == [22, 2]
    assert "needs 1 core and 5 GPUs on one node" in found["wide"]
    seen = [(meetings / f"gpus-{seed}").read_text().split(",") for seed in (0, 1)]
    assert sorted(seen[0] + seen[1]) == ["0", "1", "2", "3"]
