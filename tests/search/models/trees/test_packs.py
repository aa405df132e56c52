"""Packs and GPUs under the real driver, with workers that take turns in this process."""

import math
import sys
from collections import Counter

import pytest
import torch

from search.backend.simulated import spend
from search.models import gpu_memory
from search.models.job import Job
from search.models.trial import Trial
from search.scheduling.driver import Driver
from search.strategies import STRATEGIES
from tests.search.scheduling.test_driver import Launch, Search
from tests.search.simulation import SPACE, Played, Simulation, epoch_seconds, make_config
from tracking.study import selection

GRID = {"set": {"d": [4, 5, 7], "s": [2, 3], "patience": [1]}, "seeds": 1, "final_seeds": 1}
ASSERT = "CUDA error: device-side assert triggered"


@pytest.fixture(autouse=True)
def checkpoint_every_epoch(monkeypatch):
    monkeypatch.setenv("CPTREE_CHECKPOINT_SECONDS", "0")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return Launch(tmp_path_factory.mktemp("alone"), **GRID).run()


def sizes(search):
    return [len(job.requests) for job in search.backend.jobs]


def test_packed_trials_have_the_records_that_they_have_alone(alone, tmp_path):
    packed = Launch(tmp_path, pack=4, **GRID).run()
    assert sizes(packed) == [4, 2, 1] and sizes(alone) == [1] * 7
    assert packed.results == alone.results
    assert len({len(record.history) for record in packed.records.values()}) > 1, "none was shed"
    for id_, record in packed.records.items():
        assert record.parameters == alone.records[id_].parameters
        losses = ([epoch.loss for epoch in x.history] for x in (record, alone.records[id_]))
        assert next(losses) == pytest.approx(next(losses), rel=1e-4)


@pytest.mark.parametrize("pack", [1, 8])
@pytest.mark.slow
def test_a_search_killed_within_a_pack_ends_as_an_undisturbed_one(alone, tmp_path, pack):
    def kill(request, report):
        if len(report.entries) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Launch(tmp_path, pack=8, **GRID).run(kill)
    resumed = Launch(tmp_path, pack=pack, **GRID).run()
    assert sum(bool(request.checkpoint) for request in resumed.trainings) > 1
    assert resumed.results == alone.results
    assert resumed.study.read().plans[0].winner == alone.study.read().plans[0].winner


def test_a_pack_whose_worker_is_lost_goes_on_in_halves(alone, tmp_path):
    causes = iter(["its node left"])
    search = Launch(tmp_path, pack=8, **GRID).run(lambda _, r: r.entries and next(causes, None))
    assert sizes(search) == [6, 3, 3, 1]
    assert search.results == alone.results and not search.errors
    assert search.log.getvalue().count("Lost the worker") == 1


def test_a_users_cell_fails_alone(tmp_path):
    values = {"models": f"{tmp_path}/cells.py:Fussy", "set": {"d": [4, 6, 7], "s": [2, 3]}}
    search = Launch(tmp_path, pack=8, seeds=1, final_seeds=0, max_epochs=1, **values).run()
    assert sizes(search)[:2] == [2, 2]
    outcomes = Counter((record.config["d"], record.status) for record in search.records.values())
    assert outcomes == {(4, "finished"): 2, (6, "diverged"): 2, (7, "out_of_memory"): 2}


def on_a_gpu(folder, monkeypatch, fail, gpus=4, **values):
    """A function whose trial of x = 2 raises `fail(job)`, if that is an error."""
    jobs, run = [], Job.run

    def run_here(job, *rest):
        job.by_hand = True
        jobs.append(job)
        run(job, *rest)

    monkeypatch.setattr(Job, "run", run_here)
    for name in ("path", "argv"):
        monkeypatch.setattr(sys, name, [*getattr(sys, name)])

    def report(trial, score, report=Trial.report):
        if trial.config["x"] == 2 and (error := fail(jobs[-1])):
            raise error
        report(trial, score)

    def train(trial):
        trial.report(trial.config["x"])

    monkeypatch.setattr(Trial, "report", report)
    values = {"set": {"x": [1, 2, 3]}, "seeds": 1, "final_seeds": 0, "workers": gpus, **values}
    search = Search(folder, models=train, **values)
    search.backend.gpus = gpus
    search.run()
    return search, [job.sharers for job in jobs if job.requests[0].config["x"] == 2]


def outcomes(search):
    return {record.config["x"]: record.status for record in search.records.values()}


def full():
    return torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def test_running_out_of_gpu_memory_beside_others_is_retried_with_fewer(tmp_path, monkeypatch):
    search, sharers = on_a_gpu(tmp_path, monkeypatch, lambda job: job.sharers > 2 and full())
    assert sharers == [4, 2] and search.schedule.packing.per_gpu == 2
    assert set(outcomes(search).values()) == {"finished"} and not search.errors


def test_a_config_is_blamed_only_with_the_card_to_itself(tmp_path, monkeypatch):
    search, sharers = on_a_gpu(tmp_path, monkeypatch, lambda job: full())
    assert sharers == [4, 2, 1] and outcomes(search)[2] == "out_of_memory"
    assert search.schedule.packing.per_gpu is None, "the others may share the card again"


def test_a_config_is_not_blamed_for_a_strangers_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_memory, "_has_used_a_gpu", lambda: True)
    monkeypatch.setattr(gpu_memory, "memory", lambda device: (1, 10))
    search, _ = on_a_gpu(tmp_path, monkeypatch, lambda job: full(), gpus=1)
    assert 2 not in outcomes(search) and "other processes hold 90%" in search.errors[0]


@pytest.mark.parametrize("times", [1, 99])
def test_a_fatal_cuda_error_ends_the_worker_and_records_nothing(tmp_path, monkeypatch, times):
    errors = iter([RuntimeError(ASSERT)] * times)
    search, tries = on_a_gpu(tmp_path, monkeypatch, lambda job: next(errors, None))
    assert f"(RuntimeError: {ASSERT}" in search.log.getvalue()
    if times == 1:
        assert len(tries) == 2 and outcomes(search)[2] == "finished" and not search.errors
    else:
        assert len(tries) == 5 and 2 not in outcomes(search) and ASSERT in search.errors[0]


@pytest.mark.parametrize("stranger", [False, True])
def test_a_card_in_exclusive_mode_gets_one_worker(tmp_path, monkeypatch, stranger):
    busy = RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")
    search, sharers = on_a_gpu(
        tmp_path, monkeypatch, lambda job: (stranger or job.sharers > 1) and busy
    )
    assert search.log.getvalue().count("exclusive mode") == 1
    if stranger:
        assert sharers == [4, *[1] * 5] and "busy or unavailable" in search.errors[0]
    else:
        assert sharers == [4, 1] and outcomes(search)[2] == "finished" and not search.errors


def play_together(model, job):
    """A pack's epoch takes a card as long as its largest member's, and a core far longer."""
    due = {}
    for trial in map(job.begin, job.requests):
        config = make_config(trial.config)
        due[trial] = trial.epochs(), config, model.curves(config, trial.seed).scores
    while due:
        epochs = {trial: next(own, None) for trial, (own, _, _) in due.items()}
        members = sum(map(bool, epochs.values()))
        largest = max(epoch_seconds(config) for _, config, _ in due.values())
        spend(largest * (members if job.device == "cpu" else min(members, 1)))
        for trial, epoch in epochs.items():
            scores = due[trial][2]
            if epoch:
                trial.report(scores[epoch - 1])
                trial.save(b"")
            if epoch in (None, len(scores)):
                trial._run(lambda trial: trial.report_test(80) if trial.final else None)
                del due[trial]


def simulated(strategy, fewest=1, gpus=2, **options):
    simulation = Simulation(strategy, spaces=(SPACE,), **options)
    [search] = simulation.searches
    simulation.backend.gpus = gpus
    simulation.schedule.packing.fewest[search.row] = fewest
    return simulation.run()


@pytest.fixture
def together(monkeypatch):
    monkeypatch.setattr(Played, "run", play_together)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_gains(strategy, together):
    cap = {"trials": 30} if strategy == "auto" else {}
    single, packed = simulated(strategy, pack=1, **cap), simulated(strategy, **cap)
    for job in packed.backend.jobs:
        assert len({(request.seed, request.config["bs"]) for request in job.requests}) == 1
    assert packed.searches[0].winner and packed.now < 0.85 * single.now
    if strategy in ("grid", "race"):
        assert {k: r.curve for k, r in packed.records.items()} == {
            k: r.curve for k, r in single.records.items()
        }
    if strategy == "grid":
        assert sizes(packed) == [27] * 9 + [1] * 2


def test_a_packs_members_share_its_seconds(together):
    packed = simulated("grid", workers=1, gpus=1, seeds=(0,))
    assert sum(record.seconds for record in packed.records.values()) == pytest.approx(packed.now)


@pytest.mark.slow
def test_a_budget_is_kept_and_buys_more_with_packs(together):
    single, packed = (simulated("grid", budget=200, pack=pack) for pack in (1, None))
    assert packed.now <= 200 * 1.03 and packed.searches[0].winner
    assert "timed_out" not in {record.status for record in packed.records.values()}
    [plan], [other] = packed.plans.values(), single.plans.values()
    whole = [
        sum(g.whole for g in selection.groups(p, x.records))
        for p, x in ((plan, packed), (other, single))
    ]
    assert whole[0] > 5 * whole[1]


@pytest.mark.parametrize("strategy", ["grid", "race"])
@pytest.mark.slow
def test_a_budget_is_kept_with_packs_that_are_slower_than_single_trials(strategy, together):
    packed = simulated(strategy, gpus=0, budget=200, pack=8)
    assert 8 in sizes(packed) or strategy == "race"
    assert packed.now <= 200 * 1.03 and packed.searches[0].winner
    assert "timed_out" not in {record.status for record in packed.records.values()}


@pytest.mark.parametrize(("fewest", "used"), [(1, {1, 27}), (3, {27}), (math.inf, set())])
@pytest.mark.slow
def test_a_card_takes_only_the_jobs_for_which_it_is_faster(fewest, used, together, monkeypatch):
    on_gpus, assign = set(), Driver.assign

    def watched(driver, *arguments):
        if (new := assign(driver, *arguments)) and new[0].device == "cuda":
            on_gpus.add(new[0].members)
        return new

    monkeypatch.setattr(Driver, "assign", watched)
    simulation = simulated("grid", fewest, workers=1, gpus=1, seeds=(0,))
    assert on_gpus == used and len(simulation.records) == 81 + 2
