"""Finding out whether a GPU works and whether it pays, with its answers made up."""

import json
import math
import os
import sys
from types import SimpleNamespace

import pytest
import torch

from cptree import devices
from cptree.errors import DeviceFailed, InputError
from cptree.training.packs import speed
from cptree.training.packs.speed import Speeds
from search.backend import gpus, runtime
from search.backend.gpu_check import GpuCheck, Verdict, _typical
from search.cli import execute
from search.cluster import client
from search.errors import SearchError
from search.models.model import Speedup
from search.spec.options import Spec
from tests.search.scheduling.test_driver import Launch
from tests.search.tiny import tiny_files

TORCH, ANY = (
    [SimpleNamespace(needs_torch=True)],
    [SimpleNamespace(needs_torch=False, imports_here=True)],
)
OLD = "CUDA error: no kernel image is available"


@pytest.fixture
def machine(monkeypatch):
    """Gives this machine cards with these problems."""

    def install(*problems, visible=None):
        monkeypatch.setattr(gpus.shutil, "which", lambda name: name)
        monkeypatch.setattr(
            gpus, "_CHECK", ["-c", f"print({json.dumps([['', p] for p in problems])!r})"]
        )
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        if visible:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    return install


@pytest.mark.parametrize(
    ("problems", "visible", "left"),
    [
        ((OLD,), None, ""),
        ((OLD, None), None, "1"),
        ((None, OLD), "3,5", "3"),
        ((None,), None, None),
    ],
)
def test_auto_hides_the_cards_that_run_no_kernel_and_says_why(machine, problems, visible, left):
    machine(*problems, visible=visible)
    said = []
    with gpus.usable_gpus(Spec(), TORCH, said.append):
        assert os.environ.get("CUDA_VISIBLE_DEVICES") == left
    assert [OLD in line for line in said] == [True] * problems.count(OLD)
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == visible


def test_device_cuda_is_refused_before_any_download(machine, tmp_path, monkeypatch, capsys):
    machine(OLD)
    monkeypatch.setattr(
        "cptree.data.prepare.prepare", lambda request: pytest.fail("it began to download")
    )
    assert execute(["launch", "--dataset=trec", "--device=cuda", f"--out={tmp_path}"]) == 1
    assert f"--device cuda needs a GPU that torch can use: {OLD}" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["launch", "train", "submit"])
@pytest.mark.parametrize(("flags", "parsed_on"), [(["--device=cpu"], "cpu"), ([], "cuda:0")])
@pytest.mark.slow
def test_device_cpu_keeps_the_parser_off_the_card(
    machine, tmp_path, monkeypatch, capsys, command, flags, parsed_on
):
    def prepare(request):
        raise InputError(f"parsed on {devices.best_device()}")

    machine(None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "problem", lambda device: None)
    monkeypatch.setattr(client, "JobsClient", lambda address: None)
    monkeypatch.setattr("cptree.data.prepare.prepare", prepare)
    dataset = tiny_files(tmp_path)["dataset"]
    assert execute([command, f"--dataset={dataset}", "--models=child-sum", *flags]) == 2
    assert f"parsed on {parsed_on}" in capsys.readouterr().err
    assert devices.best_device() == "cuda:0"


@pytest.mark.parametrize(("system", "gpus", "gib"), [("darwin", 0, 2), ("linux", None, 6.5)])
def test_on_macos_ray_gets_no_gpu_and_a_store_that_it_accepts(monkeypatch, system, gpus, gib):
    given = {}
    monkeypatch.setattr(runtime, "_init", given.update)
    monkeypatch.setattr(sys, "platform", system)
    runtime._start("unused", 1, 3 * 2**30)
    assert (given["num_gpus"], given["object_store_memory"]) == (gpus, gib * 2**30)


def test_a_function_gets_the_card_that_its_user_insists_on(machine):
    machine(OLD)
    with gpus.usable_gpus(Spec(device="cuda"), ANY, pytest.fail):
        assert "CUDA_VISIBLE_DEVICES" not in os.environ


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_the_real_check_says_what_torch_says():
    refusal = pytest.raises(SearchError, match=r"torch can use: .*(CUDA|NVIDIA)")
    with refusal, gpus.usable_gpus(Spec(device="cuda"), TORCH, print):
        pass


@pytest.mark.parametrize(
    ("speeds", "fewest", "words"),
    [
        (Speeds(8, 4, 6, 27), 1, "packs and single trials on the GPU"),
        (Speeds(2, 5, 9, 27), 3, "packs of 3 or more on the GPU, the rest on cores"),
        (Speeds(2, 5, 60, 27), math.inf, "on cores (one trial is 0.4 times as fast, a pack of 27"),
        (Speeds(8, 4), 1, "single trials on the GPU (one trial is 2.0 times as fast)"),
        (Speeds(8, problem="it is full"), math.inf, "on cores, since it is full"),
    ],
)
def test_timings_decide_between_packs_single_trials_and_cores(speeds, fewest, words):
    assert speeds.fewest == fewest and str(speeds).startswith(words)


@pytest.fixture
def launch(tmp_path):
    return Launch(tmp_path, set={"d": [4, 5, 6], "bs": [10, 25]})


def test_the_probe_times_a_real_pack_of_the_row(launch):
    row = launch.schedule.searches[0].row
    configs = _typical(row, 32)
    assert len(configs) == 3 and len({config.shown["bs"] for config in configs}) == 1
    speedup = row.model.speedup(row.dataset.part(None, None, False), configs, "cpu")
    assert "a pack of 3 " in speedup.words and speedup.fewest >= 1


def test_a_model_that_fails_on_the_card_keeps_to_the_cores(launch, monkeypatch):
    def timed(task, model, members, device):
        if device == "cuda":
            raise next(errors)
        return 1.0

    errors = iter([RuntimeError("\nExpected all tensors on the same device"), DeviceFailed(OLD)])
    monkeypatch.setattr(speed, "step_seconds", timed)
    model = launch.schedule.searches[0].row.model.model
    assert "same device" in str(Speeds.measure(None, model, [model.settings({})], "cuda"))
    with pytest.raises(DeviceFailed):
        Speeds.measure(None, model, [model.settings({})], "cuda")


def test_the_choice_is_printed_and_a_card_that_never_pays_is_left_out(launch):
    rows, gpu_check = [launch.schedule.searches[0].row], GpuCheck(Spec())
    found = {"fast": Speeds(8, 4, 6, 27), "slow": Speeds(2, 5, 9, 27), "useless": Speeds(1, 2)}
    used = [
        gpu_check._judge(Verdict(k, None, [Speedup(x.fewest, str(x))]), k, rows, launch.driver)
        for k, x in found.items()
    ]
    assert used == [True, True, False]
    assert launch.schedule.packing.fewest == {rows[0]: 3}
    assert "child-sum on tiny: packs of 3 or more on the GPU" in launch.log.getvalue()
