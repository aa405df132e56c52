"""Writing a SQLite file's tables directly, against MLflow's client doing the same."""

import contextlib
import itertools
import math
import sqlite3
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.tracking.studies import (
    assert_mirrored,
    copy_to_mlflow,
    give_database,
    make_plan,
    make_record,
    open_copier,
    runs_of,
    search,
)
from tracking.errors import StudyError
from tracking.mlflow import experiment
from tracking.mlflow.calls import Calls, Change
from tracking.mlflow.connection import connect
from tracking.mlflow.internals import Tables
from tracking.mlflow.layout import KEY_TAG, LINEAGE_TAG
from tracking.study.folder import Study
from tracking.study.records import Plan

pytestmark = pytest.mark.slow

SMALL = {"grid": {"d": [10]}, "final_seeds": (100,)}


def contents(study):
    """Every row of every table, what the client reads, and the artifacts, less ids and paths."""
    client = connect(give_database(study))
    runs = client.search_runs(["0", "1"], run_view_type=3)
    names = {
        run.info.run_id: f"{run.data.tags[KEY_TAG]} {run.data.tags.get(LINEAGE_TAG)}"
        for run in runs
    }
    names[study.folder.as_uri()] = "folder"

    def plain(found):
        text = repr(found)
        for old, new in names.items():
            text = text.replace(old, new)
        return text

    found = {}
    with contextlib.closing(sqlite3.connect(study.folder / "mlflow.db")) as connection:
        # MLflow takes these from the clock. The changes are never committed.
        connection.execute("UPDATE runs SET deleted_time = 0, end_time = 0 WHERE deleted_time")
        connection.execute("UPDATE experiments SET creation_time = 0, last_update_time = 0")
        for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            found[table] = sorted(map(plain, connection.execute(f"SELECT * FROM {table}")))
    found["read"] = sorted(plain(as_read(client, run)) for run in runs)
    return found


def as_read(client, run):
    run_id, data = run.info.run_id, run.data
    points = [point for key in data.metrics for point in client.get_metric_history(run_id, key)]
    return (
        dict(run.info) | ({"end_time": 0} if run.info.lifecycle_stage == "deleted" else {}),
        [sorted(values.items()) for values in (data.tags, data.params, data.metrics)],
        sorted(repr(dict(point)) for point in points),
        [(file.path, file.file_size) for file in client.list_artifacts(run_id)],
    )


def test_a_study_leaves_the_same_rows_as_through_mlflows_client(study, tmp_path, monkeypatch):
    other, clock = Study(tmp_path / "other"), SimpleNamespace(time=lambda: 1000.0)
    monkeypatch.setattr(experiment, "time", clock)
    # A plan says where its study lies, which is all that sets these two apart.
    monkeypatch.setattr(Study, "_plan", lambda self, data: Plan.from_json(data))
    other.folder.mkdir()
    (other.folder / "study.json").write_bytes((study.folder / "study.json").read_bytes())
    # With its driver's name, the file counts as any other database.
    uri = give_database(other).replace("sqlite:", "sqlite+pysqlite:")
    copiers = open_copier(study, experiment="e"), open_copier(other, uri=uri, experiment="e")
    used = set()
    for kind in Tables, Calls:

        def change(self, *arguments, write=kind.change):
            used.add(type(self))
            write(self, *arguments)

        monkeypatch.setattr(kind, "change", change)

    def step(plan, ended=(), running=(), last=False):
        now = clock.time() + 1
        clock.time = lambda: now
        for each, copier, kind in zip((study, other), copiers, (Tables, Calls), strict=True):
            each.save_plan(plan)
            for record in ended:
                each.save_record(record)
                each.append_log(record.id, b"printed")
            copier.note_plans()
            copier.note_records(record.id for record in ended)
            copier.note_running([record.id for record in running], running)
            used.clear()
            list(copier.records())
            list(copier.last_steps() if last else copier.progress())
            assert used == {kind}
        assert contents(study) == contents(other)

    plan = make_plan(grid={"d": [10], "λ's (a)": ["x\0" * 9000]}, final_seeds=(100,))
    [config] = plan.configs
    odd = {"train/f1": (None, 0.5), "spike": (math.inf, -math.inf, math.nan)}

    def record(seed, **changes):
        return make_record(plan, config, seed, **changes)

    step(plan, running=[record(seed, epochs=1, status="stopped") for seed in (0, 7)])
    step(plan, [record(0, epochs=2, status="stopped"), record(5, epochs=0, status="diverged")])
    step(plan, running=[record(0, epochs=3, status="stopped")])
    step(plan, [record(0, epochs=450), record(1, logged=odd)])
    # A second axis varies now, which renames the runs, and a third seed replaces the summary.
    wider = make_plan(grid={"d": [20], "λ's (a)": ["y"]}).configs
    plan = replace(plan, configs={**plan.configs, **wider}, seeds=(0, 1, 2), winner=config)
    step(plan, [record(2), record(100, final=True, test=50.0)], last=True)
    kinds = {run.data.tags["kind"] for run in runs_of(give_database(study))}
    assert kinds == {"trial", "final", "summary", "winner", "study"}


def test_odd_and_repeated_values_are_stored_as_mlflows_client_stores_them(study, tmp_path):
    values = [math.nan, math.inf, -math.inf, 0.0, -1.5, 3, 2**70]
    points = [(f"m{n}", value, 5, 0) for n, value in enumerate(values)]
    points += [("tie", value, 5, 0) for value in values]
    later = [*points, ("m0", 1.0, 6, 0), ("m1", 1.0, 4, 0), ("m2", math.nan, 4, 1)]
    fields = {"name": None, "params": {"p": "1"}, "tags": {"t": ""}, "status": None}
    with Study(tmp_path / "other").writing() as other:
        give_database(study)
        client = connect(give_database(other))
    for writes in Tables(study.folder / "mlflow.db", "0"), Calls(client, "0"):
        with writes.together():
            run_id = writes.create("name", 1, {KEY_TAG: "key"})
            for added in points, later:
                writes.change(run_id, Change(points=added, ended_at=None, **fields))
    assert contents(study) == contents(other)


def test_a_writer_that_dies_at_any_step_of_a_batch_doubles_nothing(study, monkeypatch):
    search(study, make_plan(**SMALL))
    uri, together, change = give_database(study), Tables.together, Tables.change
    empty = (study.folder / "mlflow.db").read_bytes()

    def step():
        if not next(steps_left):
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def dying_together(self):
        with together(self):
            yield
            step()
        step()

    def dying_change(*arguments):
        change(*arguments)
        step()

    for steps in itertools.count():
        (study.folder / "mlflow.db").write_bytes(empty)
        steps_left = itertools.count(steps, -1)
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(Tables, "together", dying_together)
            patch.setattr(Tables, "change", dying_change)
            copy_to_mlflow(study)
            break
        copy_to_mlflow(study)
        assert_mirrored(study, uri)
        assert len(connect(uri).search_runs(["1"], run_view_type=3)) == 6  # deleted ones too
        for run in runs_of(uri, "trial"):
            assert len(connect(uri).get_metric_history(run.info.run_id, "seconds")) == 1
        [final] = runs_of(uri, "final")
        assert connect(uri).list_artifacts(final.info.run_id)
    assert steps > 6


def commits(study):
    """SQLite counts them in the file's header."""
    return int.from_bytes((study.folder / "mlflow.db").read_bytes()[24:28])


def test_many_runs_share_a_commit_and_none_is_written_again(study):
    study.save_plan(plan := make_plan(grid={"d": range(10, 110)}))
    for config, seed in itertools.product(plan.configs, plan.seeds):
        study.save_record(make_record(plan, config, seed))
    copier, before = open_copier(study), commits(study)
    list(copier.records())
    assert [run.info.status for run in runs_of(give_database(study))] == ["FINISHED"] * 300
    assert 2 < commits(study) - before < 10  # but not all in one, which would keep readers out
    list(copier.last_steps())
    assert_mirrored(study, give_database(study))
    copier, before = open_copier(study), commits(study)
    list(copier.records())
    assert commits(study) == before


def test_what_a_user_deletes_meanwhile_gets_no_more_writes(study):
    study.save_plan(plan := make_plan(**SMALL))
    [config], uri = plan.configs, give_database(study)
    study.save_record(make_record(plan, config, 0, epochs=2, status="stopped"))
    copier = open_copier(study)
    list(copier.records())
    connect(uri).delete_run(runs_of(uri, "trial")[0].info.run_id)
    study.save_record(record := make_record(plan, config, 0))
    copier.note_records([record.id])
    with pytest.raises(StudyError, match=r"the run \w+ was deleted"):
        list(copier.records())
    list((copier := open_copier(study)).last_steps())
    assert_mirrored(study, uri)
    connect(uri).delete_experiment("1")
    study.save_record(record := make_record(plan, config, 1))
    copier.note_records([record.id])
    with pytest.raises(StudyError, match="the experiment 1 was deleted"):
        list(copier.records())


def test_a_database_that_is_gone_is_not_made_again_empty(tmp_path):
    with pytest.raises(sqlite3.OperationalError), Tables(tmp_path / "mlflow.db", "0").together():
        pass
    assert not list(tmp_path.iterdir())
