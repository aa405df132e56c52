"""Names and views, without MLflow."""

import json
import socket

from tests.tracking.studies import make_plan, make_record
from tracking.mlflow import ui
from tracking.mlflow.layout import RunBuilder
from tracking.mlflow.view import views
from tracking.study import selection


def names(plan):
    return [RunBuilder([plan]).trial(make_record(plan, config, 0)).name for config in plan.configs]


def test_a_name_begins_with_what_tells_its_config_from_the_others():
    plan = make_plan(grid={"bs": [25], "d": [10], "r": [4, 8]})
    assert names(plan) == ["r=4 seed 0 · child-sum · toy", "r=8 seed 0 · child-sum · toy"]


def test_configs_that_read_the_same_have_different_names():
    for values in [0.100001, 0.100002], ["a" * 500 + "b", "a" * 500 + "c"], [1, "1"]:
        first, second = names(make_plan("t" * 300, grid={"key": values}, row="r" * 300))
        assert first != second and len(first) <= 250


def test_parallel_coordinates_have_the_axes_that_vary_and_only_the_rows_that_have_them():
    plain = make_plan(grid={"bs": [25], "d": [10, 20]}, settings={"r": 50, "patience": 5})
    ranked = make_plan(model="cp", grid={"bs": [25], "d": [10, 20], "r": [4, 8]})
    assert views([plain, ranked])[0].parallel == [["d", "r"], ["row", "d"]]
    config = next(iter(plain.configs))
    record = make_record(plain, config, 0)
    group = selection.group(plain, config, {record.id: record})
    params = RunBuilder([plain, ranked]).summary(plain, group).params
    assert "r" not in params and params["patience"] == "5"


def test_the_best_config_comes_first_where_lower_is_better():
    _, saved = views([make_plan(minimize=True)])[0].as_tag()
    assert json.loads(json.loads(saved)["state"])["orderByAsc"]


def test_the_ui_avoids_a_port_that_answers_although_it_can_be_bound(monkeypatch):
    """As on macOS, where AirPlay listens on port 5000."""
    create = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda address: create(address, reuse_port=True))
    with create((ui.HOST, 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        assert ui.free_port(None, usual=port) != port
