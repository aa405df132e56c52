"""A loop that a framework owns, and that only calls `trial.report`."""

import contextlib

import pytest

from search.models.failures import failure
from search.models.messages import Request
from search.models.trial import Trial


def ran(train, **fields):
    trial = Trial(Request("id", "task", {}, **fields))
    trial._run(train)
    return trial._poll()


def fit(trial, epochs=10):
    for epoch in range(int(trial.restored or 0), epochs):
        try:
            trial.report(validation=epoch)
        except Exception:
            continue
    if trial.final:
        trial.report_test(-epoch)


def saving(trial):
    for epoch in range(int(trial.restored or 0), 10):
        trial.report(validation=epoch)
        trial.save(b"%d" % (epoch + 1))


@pytest.mark.parametrize(
    ("fields", "status", "epochs"),
    [
        ({"until": 3, "longest": 10}, "stopped", 3),
        ({"until": 3}, "stopped", 4),
        ({"until": 10, "longest": 10}, "finished", 10),
        ({"max_epochs": 4, "held": True}, "finished", 4),
        ({"max_epochs": 4}, "finished", 10),
    ],
)
def test_it_is_stopped_when_the_search_says_so(fields, status, epochs):
    report = ran(fit, **fields)
    assert (report.status, len(report.entries)) == (status, epochs)


def test_a_single_score_is_never_cut_off():
    assert ran(lambda trial: fit(trial, 1), until=1).status == "finished"
    assert ran(lambda trial: 0.5, until=1, longest=5).status == "finished"


def test_it_goes_on_from_what_it_saved_after_its_last_score():
    paused = ran(saving, until=3, longest=10)
    assert [entry["validation"] for entry in paused.entries] == [0, 1, 2]
    resumed = ran(saving, checkpoint=paused.checkpoint)
    assert [entry["validation"] for entry in resumed.entries] == list(range(10))


def test_a_final_run_that_heeds_the_limit_gets_to_its_test():
    heeding = ran(lambda t: fit(t, t.max_epochs), final=True, max_epochs=4, held=True)
    assert (heeding.test, heeding.warning) == (-3, "")
    assert "past --max-epochs" in ran(fit, final=True, max_epochs=4, held=True).warning


@pytest.mark.parametrize(("returned", "told"), [(9, False), (None, False), ({}, False), (7, True)])
def test_a_returned_score_that_does_not_count_is_pointed_out(returned, told):
    assert bool(ran(lambda trial: fit(trial) or returned).warning) == told


def test_a_value_that_is_reported_after_the_loop_is_kept():
    assert ran(lambda trial: fit(trial) or trial.report(latency=3)).logged["latency"][-1] == 3


@pytest.mark.parametrize(
    ("kind", "message", "status"),
    [
        (
            "XlaRuntimeError",
            "RESOURCE_EXHAUSTED: Out of memory allocating 4 bytes",
            "out_of_memory",
        ),
        ("ResourceExhaustedError", "OOM when allocating tensor with shape[9]", "out_of_memory"),
        ("XGBoostError", "Memory allocation error: std::bad_alloc", "out_of_memory"),
        ("ClientError", "429 RESOURCE_EXHAUSTED: quota", "crashed"),
    ],
)
def test_other_libraries_lack_of_memory_counts_as_such(kind, message, status):
    with pytest.raises(Exception, match=message[:9]) as raised:
        raise type(kind, (Exception,), {})(message)
    fields = failure(raised.value)
    assert fields["status"] == status and kind in fields["traceback"]


def test_a_stop_that_is_swallowed_is_still_a_stop():
    def careless(trial):
        with contextlib.suppress(BaseException):
            fit(trial)

    assert ran(careless, until=3, longest=10).status == "stopped"


def test_a_loop_that_heeds_the_limit_may_validate_twice_in_an_epoch():
    assert len(ran(lambda t: fit(t, 2 * t.max_epochs), max_epochs=4, held=True).entries) == 8
