import json
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.tracking.studies import make_plan, make_record
from tracking.errors import StudyError
from tracking.redaction import redact
from tracking.study import records, selection
from tracking.study.records import Plan, TrialRecord

PARTS = (1, "data", "child-sum", "", {"d": 10, "s": 0}, 0, False)


def trial_id(*parts):
    return records.trial_id_of(records.config_id(*parts[:5]), *parts[5:])


def test_a_trial_keeps_its_name_from_release_to_release():
    assert trial_id(*PARTS) == "4e350f78b372a32e8675"
    assert trial_id(*PARTS[:4], {"s": 0, "d": 10}, 0, False) == trial_id(*PARTS)


@pytest.mark.parametrize(
    ("place", "other"), list(enumerate([2, "other", "treenet", "edited", {"d": 10}, 1, True]))
)
def test_every_part_renames_a_trial(place, other):
    changed = (*PARTS[:place], other, *PARTS[place + 1 :])
    assert trial_id(*changed) != trial_id(*PARTS)


def test_records_and_plans_survive_json_and_unknown_fields():
    plan = make_plan()
    for kind, stored in (Plan, plan), (TrialRecord, make_record(plan, next(iter(plan.configs)), 0)):
        data = json.loads(json.dumps(stored.to_json()))
        assert kind.from_json({**data, "added_later": 1}) == stored
        with pytest.raises(StudyError, match="upgrade"):
            kind.from_json({**data, "format": records.FORMAT + 1})


@pytest.mark.parametrize("function", [False, True])
@pytest.mark.parametrize("strategy", ["grid", "race", "tpe", "auto"])
def test_an_earlier_plan_gets_what_its_model_and_strategy_would_say_now(function, strategy):
    details = {"recipe": "tuned", "overridden": ["d"], "max_parameters": 9}
    plan = make_plan(function=function, strategy=strategy, details=details)
    added = "details size saves_model standard_metric standard_protocol lists_grid stops_early"
    earlier = {key: value for key, value in plan.to_json().items() if key not in added.split()}
    assert Plan.from_json(earlier | details) == plan


def test_the_best_epoch_is_the_first_with_the_best_score():
    plan = make_plan()
    history = [(1.0, score) for score in (50, 70, 70, 60)]
    record = make_record(plan, next(iter(plan.configs)), 0, history=history)
    assert (record.best_epoch, record.validation) == (2, 70)


def scored(plan, *groups):
    """Records whose configs have these validation scores, one for each seed."""
    found = [
        make_record(plan, config, seed, history=[(1.0, score)])
        for config, scores in zip(plan.configs, groups, strict=False)
        for seed, score in zip(plan.seeds, scores, strict=False)
    ]
    return {record.id: record for record in found}


def test_the_best_mean_wins_and_not_the_best_seed():
    plan = make_plan()
    leader = selection.chosen(plan, scored(plan, (90, 60), (80, 80)))[0]
    assert (leader.config_id, leader.mean) == (list(plan.configs)[1], 80)


@pytest.mark.parametrize("status", ["diverged", "out_of_memory", "timed_out", "stopped", "absent"])
def test_a_config_with_a_missing_seed_cannot_win(status):
    plan = make_plan()
    found = scored(plan, (99, 99), (50, 50))
    lost = found.pop(next(iter(found)))
    if status != "absent":
        found[lost.id] = replace(lost, status=status)
    assert selection.chosen(plan, found)[0].mean == 50


def test_seeds_beyond_the_plan_do_not_count():
    plan = make_plan(seeds=(0, 1, 2))
    found = scored(plan, (80, 80, 0), (70, 70, 70))
    assert selection.chosen(replace(plan, seeds=(0, 1)), found)[0].mean == 80


def test_the_saved_winner_is_chosen_on_validation():
    plan = make_plan()
    plan = replace(plan, winner=next(iter(plan.configs)))
    finals = [
        make_record(plan, plan.winner, seed, True, history=[(1.0, validation)], test=test)
        for seed, validation, test in [(100, 70, 99.0), (101, 80, 10.0)]
    ]
    assert selection.best_final_run(plan, {run.id: run for run in finals}).seed == 101


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://ann:hunter2@127.0.0.1/mlflow",
        "postgresql://ann:x@hunter2@127.0.0.1/mlflow",
        "postgresql://ann:x/hunter2@127.0.0.1/mlflow",
        "postgresql://127.0.0.1/mlflow?user=ann&password=hunter2",
        "http://hunter2@127.0.0.1:5000",
        "http://127.0.0.1:5000/?access_token=hunter2",
    ],
)
def test_credentials_are_hidden_and_the_host_is_not(uri):
    hidden = redact(f"cptree launch --tracking-uri {uri} --seeds 2")
    assert "hunter2" not in hidden
    assert "127.0.0.1" in hidden and hidden.endswith("--seeds 2")


def test_a_password_is_hidden_outside_its_uri_too(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "abc123")
    assert redact("bad a/b, abc123", "http://ann:a%2Fb@127.0.0.1") == "bad ***, ***"
    assert redact("sqlite:////data/a@b/mlflow.db") == "sqlite:////data/a@b/mlflow.db"


@pytest.mark.slow
def test_tracking_loads_no_training_library_and_mlflow_only_on_demand():
    script = (
        "import importlib, pkgutil, sys, tracking\n"
        "for module in pkgutil.walk_packages(tracking.__path__, 'tracking.'):\n"
        "    importlib.import_module(module.name)\n"
        "print(*{'torch', 'ray', 'cptree', 'search', 'mlflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
