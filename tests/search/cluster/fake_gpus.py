"""Real searches on Ray nodes with declared GPUs. Only the kernel that tries a card is replaced.

python -m tests.search.cluster.fake_gpus placement|failures FLAGS…
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from search.backend.internals import local_start
from tests.search.cluster.loopback import wait_for

GPU_TRIALS = 8
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
ASSERT = "CUDA error: device-side assert triggered"
SMALL = {"object_store_memory": 10**8, "memory": 10**10, "include_dashboard": False}


def events(*kinds):
    path = Path(os.environ["TRIAL_EVENTS"])
    lines = path.read_text().splitlines() if path.exists() else []
    return [event for event in map(json.loads, lines) if not kinds or event["kind"] in kinds]


def note(kind, trial=None):
    event = {"kind": kind}
    if trial:
        event |= json.loads(os.environ["RAY_TEST_WORKER"]) | {
            "seed": trial.seed,
            "card": os.environ["CUDA_VISIBLE_DEVICES"] if trial.device == "cuda" else None,
            "visible": os.environ.get("CUDA_VISIBLE_DEVICES"),
        }
    with Path(os.environ["TRIAL_EVENTS"]).open("a") as file:
        file.write(json.dumps(event) + "\n")


def on_the_old_node():
    import ray

    return ray.get_runtime_context().get_node_id() == os.environ.get("OLD_NODE")


def replace_the_kernel():
    from search.backend import gpus

    gpus.check = lambda: [("Fake 100", NO_KERNEL if on_the_old_node() else None)]
    tell_trials_of_their_worker()


def tell_trials_of_their_worker():
    import ray

    from search.models.isolated.runner import Runner

    def start(*arguments, start=Runner.__init__):
        context = ray.get_runtime_context()
        worker = {"pid": os.getpid(), "node": context.get_node_id(), "old": on_the_old_node()}
        worker["share"] = context.get_assigned_resources().get("GPU", 0)
        os.environ["RAY_TEST_WORKER"] = json.dumps(worker)
        start(*arguments)

    Runner.__init__ = start


def on_cores(trial):
    """Its first trial ran with --device cpu, so the others keep off the cards too."""
    return placement(trial) if trial.seed else 0


def placement(trial):
    note("start", trial)
    # These trials take no time, so each holds its place until the node that joins has one too.
    wait_for(lambda: len(events("start")) > GPU_TRIALS + 1)
    note("end", trial)
    return trial.seed


def failures(trial):
    """A fatal error, then a lack of memory, and then the card's node leaves for a while."""
    note("start", trial)
    if trial.seed == 0 and not events("fatal"):
        note("fatal", trial)
        raise RuntimeError(ASSERT)
    if trial.seed == 1 and not events("full"):
        wait_for(lambda: sum(event["seed"] == 0 for event in events("start")) == 2)
        note("full", trial)
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    shared = trial.device == "cuda" and own_share() < 1
    wait_for(lambda: events("full" if shared else "left"))
    return trial.seed


def own_share():
    return json.loads(os.environ["RAY_TEST_WORKER"])["share"]


def main(scenario, *flags):
    import ray
    from ray.cluster_utils import Cluster

    from search.cli import execute

    cluster, placing = Cluster(), scenario == "placement"
    old = cluster.add_node(num_cpus=1, num_gpus=int(placing), **SMALL)
    sizes = [(4, 2), (4, 2)] if placing else [(2, 1)]
    nodes = [cluster.add_node(num_cpus=cpus, num_gpus=gpus, **SMALL) for cpus, gpus in sizes]
    setup = {
        "worker_process_setup_hook": "tests.search.cluster.fake_gpus.replace_the_kernel",
        "env_vars": {"OLD_NODE": old.node_id},
    }
    ray.init(cluster.address, runtime_env=setup, log_to_driver=False)
    if placing:
        first = [flags[0].replace(":train,", ":on_cores,"), *flags[1:-1]]
        assert execute(["launch", *first, "--device=cpu", "--seeds=1"]) == 0
    with ThreadPoolExecutor() as pool:  # Only the main thread can add a node.
        search = pool.submit(execute, ["launch", *flags])
        if placing:
            wait_for(lambda: search.done() or len(events("start")) > GPU_TRIALS)
            cluster.add_node(num_cpus=1, **SMALL)
        else:
            wait_for(lambda: search.done() or any(e["share"] == 1 for e in events("start")))
            cluster.remove_node(nodes[0])
            note("left")
            wait_for(
                lambda: search.done() or "Waiting, since" in Path(os.environ["LOG"]).read_text()
            )
            cluster.add_node(num_cpus=1, num_gpus=1, **SMALL)
        code = search.result()
    ray.shutdown()  # Or this process may die with its node, which ends at exit.
    return code


if __name__ == "__main__":
    with local_start():  # These nodes need no dashboard and no autoscaler either.
        sys.exit(main(*sys.argv[1:]))
