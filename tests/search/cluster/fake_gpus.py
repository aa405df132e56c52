"""A real search on two nodes with two fake GPUs each, which a CPU node joins on the way.

Only the device is replaced: a worker that Ray gave a card computes on its CPU.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.search.cluster.loopback import wait_for

GPU_TRIALS = 8


def events():
    path = Path(os.environ["TRIAL_EVENTS"])
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def note(change, device):
    import ray

    node = ray.get_runtime_context().get_node_id()
    card = os.environ["CUDA_VISIBLE_DEVICES"] if device == "cuda" else None
    with Path(os.environ["TRIAL_EVENTS"]).open("a") as file:
        file.write(json.dumps([change, node, card]) + "\n")


def replace_the_device():
    from search.training.job import Job

    run = Job.run

    def watched(job, device, pausing):
        note(+1, device)
        # These trials take milliseconds, so each holds its place until every place is taken.
        wait_for(lambda: len(events()) > GPU_TRIALS)
        note(-1, device)
        run(job, "cpu", pausing)

    Job.run = watched


def main():
    import ray
    from ray.cluster_utils import Cluster

    from search.cli import execute

    small = {"object_store_memory": 10**8, "memory": 10**10, "include_dashboard": False}
    cluster = Cluster()
    for _ in range(2):
        cluster.add_node(num_cpus=4, num_gpus=2, **small)
    hook = "tests.search.cluster.fake_gpus.replace_the_device"
    ray.init(cluster.address, runtime_env={"worker_process_setup_hook": hook}, log_to_driver=False)
    with ThreadPoolExecutor() as pool:  # Only the main thread can add a node.
        search = pool.submit(execute, ["launch", *sys.argv[1:]])
        wait_for(lambda: search.done() or len(events()) >= GPU_TRIALS)
        cluster.add_node(num_cpus=1, **small)
        return search.result()


if __name__ == "__main__":
    sys.exit(main())
