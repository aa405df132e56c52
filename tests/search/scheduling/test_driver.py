"""The driver with real training and a real study, its workers taking turns in this process."""

import io
import json
from collections import Counter

import pytest
from rich.console import Console
from sklearn.metrics import matthews_corrcoef

from cptree.errors import InputError
from search.backend.simulated import Simulated, Unwritten
from search.cli import execute
from search.experiment.inputs import Inputs
from search.experiment.reading import read_spec
from search.scheduling import planning
from search.scheduling.driver import Driver
from search.scheduling.ledger import Ledger
from search.scheduling.progress import Display
from search.scheduling.reuse import Reuse
from search.scheduling.schedule import Schedule
from tests.search.tiny import tiny_files
from tests.tracking.studies import winner_folder
from tracking.report import export
from tracking.report.assembly import assemble
from tracking.study import selection
from tracking.study.folder import Study
from tracking.study.predictions import Predictions

SET = {"bs": 25, "d": [4, 5], "s": 0, "min_updates": 0, "patience": 2}


class Search:
    """`mishap(request, report)` may return a cause, for which that worker is lost."""

    def __init__(self, folder, terminal=False, **values):
        self.spec = spec = read_spec(values)
        self.study, self.log = Study(folder / "study"), io.StringIO()
        snapshot, self.backend = self.study.read(), Simulated(spec.workers or 2, interval=0)
        ledger = Ledger(self.study, Unwritten(), snapshot, spec)
        rows = Inputs.find(spec).continuing(spec, snapshot.plans).prepared().rows(spec)
        self.reuse = reuse = Reuse(spec, rows, snapshot, self.study.trace)
        clock = self.backend.clock
        self.schedule = Schedule(spec, rows, ledger.records, snapshot.plans, 0, clock, reuse)
        self.display = Display("grid", Console(file=self.log, force_terminal=terminal, width=200))
        self.driver = Driver(self.schedule, ledger, self.display)

    def run(self, mishap=lambda request, report: None):
        self.backend.mishap = lambda job, reports: mishap(job.requests[0], reports[0])
        with self.study.writing():
            self.study.save_config("")
            self.schedule.start()
            self.schedule.require_time()
            self.backend.run(self.driver)
        self.display.close()
        return self

    @property
    def trainings(self):
        return [request for job in self.backend.jobs for request in job.requests]

    @property
    def errors(self):
        return [error for row in self.schedule.searches for error in row.errors]

    @property
    def records(self):
        return self.study.read().records

    @property
    def cells(self):
        """The table, by row."""
        return {cell["row"]: cell for cell in export.document(assemble(self.study))["cells"]}

    @property
    def results(self):
        return {id_: (r.status, r.curve, r.test) for id_, r in self.records.items()}


def Launch(folder, **values):
    """Of a tree model on a tiny task."""
    base = {"models": "child-sum", "seeds": 2, "final_seeds": 2, "max_epochs": 6}
    values = {**tiny_files(folder), **base, **values, "set": SET | values.get("set", {})}
    return Search(folder, **values)


@pytest.fixture(autouse=True)
def checkpoint_every_epoch(monkeypatch):
    monkeypatch.setenv("CPTREE_CHECKPOINT_SECONDS", "0")


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return Launch(tmp_path_factory.mktemp("calm")).run()


@pytest.mark.slow
def test_the_best_mean_wins_and_only_its_fresh_runs_see_the_test_set(calm):
    [plan] = calm.study.read().plans
    means = {group.config_id: group.mean for group in selection.groups(plan, calm.records)}
    assert means[plan.winner] == max(means.values()) and plan.task["own"]
    tested = [record for record in calm.records.values() if record.test is not None]
    assert sorted((r.config_id, r.seed) for r in tested) == [
        (plan.winner, 1000),
        (plan.winner, 1001),
    ]
    sealed = [job.requests[0].seed for job in calm.backend.jobs if "test" in job.data().splits]
    assert sorted(sealed) == [1000, 1001]
    for record in tested:
        files = {path.name for path in calm.study.final_folder(record.id).iterdir()}
        assert files == {"model.json", "weights.safetensors", "predictions.npz"}


@pytest.mark.parametrize(
    ("command", "top"),
    [
        (["train"], "print('noise'); __import__('os').write(1, b'noise')"),
        (["launch", "--dry-run"], "print('noise')"),
    ],
)
@pytest.mark.slow
def test_what_a_cells_file_prints_stays_out_of_json(tmp_path, monkeypatch, capfd, command, top):
    flags = [f"--{key}={value}" for key, value in tiny_files(tmp_path).items()]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loud.py").write_text(f"{top}\n{(tmp_path / 'cells.py').read_text()}")
    flags += ["--models=loud.py:Mean", "--set=d=4", "--max-epochs=1", "--json"]
    assert execute([*command, *flags]) == 0
    out, err = capfd.readouterr()
    assert json.loads(out) and "noise" in err


def test_train_gives_the_trial_of_a_search(calm, tmp_path, capsys):
    flags = [f"--{key}={value}" for key, value in tiny_files(tmp_path).items()]
    record = next(record for record in calm.records.values() if record.final)
    flags += [f"--set={key}={value}" for key, value in record.config.items()]
    flags += ["--models=child-sum", "--max-epochs=6", f"--seed={record.seed}", "--json"]
    for test in ([], ["--test"]):
        assert execute(["train", *flags, *test]) == 0
        result = json.loads(capsys.readouterr().out)
        assert (result["curve"], result.get("test")) == (
            record.curve,
            record.test if test else None,
        )
    assert (result["best_epoch"], result["parameters"]) == (record.best_epoch, record.parameters)


def test_more_seeds_and_a_wider_grid_train_only_what_is_new(tmp_path):
    Launch(tmp_path, final_seeds=0).run()
    wider = Launch(tmp_path, final_seeds=0, seeds=3, set={"d": [4, 5, 6]}).run()
    assert sorted((job.config["d"], job.seed) for job in wider.trainings) == [
        (4, 2), (5, 2), (6, 0), (6, 1), (6, 2)
    ]  # fmt: skip
    assert all(record.test is None for record in wider.records.values())


@pytest.mark.slow
def test_editing_a_cell_trains_that_cell_alone_again(tmp_path):
    first = Launch(tmp_path, models="child-sum", final_seeds=0).run().results
    file = tmp_path / "mine.py"
    source = (tmp_path / "cells.py").read_text()
    for text, expected in [
        (source, 4),
        (source + "# a remark", 0),
        (source.replace("tanh", "sin"), 4),
    ]:
        file.write_text(text)
        launch = Launch(tmp_path, models=f"child-sum,{file}:Mean", final_seeds=0).run()
        assert [job.model().name for job in launch.backend.jobs] == ["Mean"] * expected
    assert first.items() <= launch.results.items()


def test_a_lost_worker_costs_an_epoch_and_changes_nothing(calm, tmp_path):
    def mishap(request, report):
        return len(report.entries) == 3 and not request.checkpoint and "died"

    launch = Launch(tmp_path).run(mishap)
    assert launch.results == calm.results
    assert sum(bool(job.checkpoint) for job in launch.trainings) == len(calm.trainings)
    assert not list((launch.study.folder / "checkpoints").iterdir())


def test_a_damaged_checkpoint_or_record_is_trained_again(calm, tmp_path):
    launch = Launch(tmp_path).run()
    victim = next(iter(launch.records))
    (launch.study.folder / "trials" / f"{victim}.json").write_text('{"format": 1, "id"')
    launch.study.save_checkpoint(victim, b"PK\x03\x04 cut short")
    again = Launch(tmp_path).run()
    assert len(again.trainings) == 1 and again.results == calm.results


@pytest.mark.parametrize(("cause", "recorded"), [("OutOfMemoryError", 2), ("died", 0)])
@pytest.mark.slow
def test_a_trial_that_keeps_killing_its_worker_is_left_behind(tmp_path, cause, recorded):
    launch = Launch(tmp_path)
    launch.run(lambda request, report: request.config["d"] == 5 and cause)
    statuses = Counter(record.status for record in launch.records.values())
    assert (statuses["finished"], statuses["out_of_memory"]) == (4, recorded)
    assert len(launch.errors) == 2 - recorded


def test_a_trial_is_not_blamed_for_the_memory_that_its_neighbour_takes(tmp_path):
    launch = Launch(tmp_path, set={"d": [4, 5, 6]}, seeds=1, final_seeds=0)
    doomed = []

    def kill_all(request, report):
        requests = [job.requests[0] for job, _ in launch.backend.running.values()]
        if any(other.config["d"] == 5 for other in requests):
            doomed.extend(requests)
        return any(request is other for other in doomed) and "OutOfMemoryError"

    outcomes = {r.config["d"]: r.status for r in launch.run(kill_all).records.values()}
    assert outcomes == {4: "finished", 5: "out_of_memory", 6: "finished"}


@pytest.mark.slow
def test_divergence_and_lack_of_memory_are_outcomes_but_a_bug_is_not(tmp_path):
    values = {"models": f"{tmp_path}/cells.py:Fussy", "set": {"d": [4, 6, 7, 8, 13]}}
    launch = Launch(tmp_path, **values).run()
    outcomes = {(r.config["d"], r.status) for r in launch.records.values()}
    assert outcomes == {(4, "finished"), (6, "diverged"), (7, "out_of_memory"), (13, "finished")}
    assert len(launch.errors) == 2 and "a bug" in launch.errors[0]
    assert {job.config["d"] for job in Launch(tmp_path, **values).run().trainings} == {8}


def test_a_bug_in_every_trial_stops_the_search_early(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "cptree.training.trainer.Trainer.finished", property(lambda self: {}["bug"])
    )
    launch = Launch(tmp_path, set={"d": list(range(4, 30))})
    assert "child-sum on tiny keep failing" in launch.run().log.getvalue()
    assert "KeyError: 'bug'" in launch.errors[0]
    assert len(launch.trainings) <= 10 and not launch.records


def test_a_fast_engine_that_disagrees_with_autograd_trains_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("cptree.training.check.TOLERANCE", -1.0)
    launch = Launch(tmp_path).run()
    assert "differ" in launch.errors[0] and not launch.records


@pytest.mark.slow
def test_a_config_that_diverges_in_the_engine_check_is_one_diverged_config(tmp_path):
    launch = Launch(
        tmp_path, set={"optimizer": "adam", "lr": [1e38, 0.01], "d": 4}, workers=1
    ).run()
    outcomes = {(r.config["lr"], r.status) for r in launch.records.values()}
    assert outcomes == {(1e38, "diverged"), (0.01, "finished")} and not launch.errors


@pytest.mark.slow
def test_race_pauses_trials_and_a_grid_completes_them_exactly(tmp_path):
    values = {"set": {"d": list(range(4, 13)), "patience": 12}, "seeds": 1, "final_seeds": 0}
    values["max_epochs"] = 20
    race = Launch(tmp_path, search="race", **values).run()
    stopped = {id_: r.curve for id_, r in race.records.items() if r.status == "stopped"}
    assert stopped and any(job.checkpoint for job in race.trainings)
    (tmp_path / "other").mkdir()
    grid = Launch(tmp_path, **values).run()
    assert len(grid.trainings) == len(stopped)
    assert grid.results == Launch(tmp_path / "other", **values).run().results


def test_a_refused_budget_leaves_the_study_as_it_was(tmp_path):
    before = Launch(tmp_path).run().study.read()
    launch = Launch(tmp_path, budget="1s", seeds=3)
    with pytest.raises(InputError, match="too small"):
        launch.run()
    assert launch.study.read() == before


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_the_running_trials_the_leader_and_the_time(tmp_path, monkeypatch, terminal):
    monkeypatch.setattr("search.scheduling.progress._LIVE_SECONDS", 0)
    monkeypatch.setattr("search.scheduling.progress._LOG_SECONDS", 0)
    log = Launch(tmp_path, terminal=terminal).run().log.getvalue()
    for words in ("s left", "of 4 trials finished", "leading config", "seed 1: 2 epochs done"):
        assert words in log


def test_a_long_search_says_so_before_it_trains(tmp_path, monkeypatch):
    monkeypatch.setattr("search.models.trees.model.epoch_seconds", lambda *arguments: 3600.0)
    launch = Launch(tmp_path)
    planning.probe(launch.schedule)
    log = launch.run().log.getvalue()
    assert " h. --search auto" in log and "--budget" in log


def test_rows_have_their_own_winners_and_share_the_trials_that_they_have_in_common(tmp_path):
    named = {"both": {"model": "child-sum", "d": [4, 5]}}
    launch = Launch(tmp_path, rows="d", row=named, final_seeds=1).run()
    plans = sorted(launch.study.read().plans, key=lambda plan: plan.place)
    assert [plan.row for plan in plans] == ["child-sum d=4", "child-sum d=5", "both"]
    assert [plan.held for plan in plans] == [{"d": 4}, {"d": 5}, {}]
    assert plans[2].winner in (plans[0].winner, plans[1].winner)
    assert len(launch.trainings) == len(launch.records) == 2 * (2 + 1)


def test_the_metric_chooses_the_epoch_and_names_other_trials(calm, tmp_path):
    launch = Launch(tmp_path, metric="mcc", seeds=1, final_seeds=1, set={"d": 4}).run()
    [final] = [record for record in launch.records.values() if record.final]
    answers = Predictions.from_bytes(launch.study.predictions(final.id))
    assert final.test == pytest.approx(
        100 * matthews_corrcoef(answers.targets, answers.predictions)
    )
    assert len(answers.texts) == len(answers.targets)
    assert not launch.records.keys() & calm.records.keys()
    assert Launch(tmp_path, metric="accuracy").run().records.keys() >= calm.records.keys()


def test_folds_test_every_example_once_and_hide_it_from_the_search(tmp_path):
    launch = Launch(tmp_path, folds=3, seeds=1, final_seeds=1, set={"d": 4}).run()
    assert sorted((r.final, r.fold) for r in launch.records.values()) == [
        (final, fold) for final in (False, True) for fold in range(3)
    ]
    tasks = [job.data() for job in launch.backend.jobs]
    assert sum(len(task.splits.get("test", ())) for task in tasks) == 150
    assert sum("test" in task.splits for task in tasks) == 3


def test_the_index_of_winners_does_not_wait_for_the_report(tmp_path):
    study = Launch(tmp_path, seeds=1, final_seeds=1).run().study
    [task] = json.loads((study.folder / "winners.json").read_text())["tasks"].values()
    assert study.folder / task["models"][task["best"]] == winner_folder(study)
