import pytest

from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings
from cptree.training import timing
from tests.cptree.tasks import KINDS, tiny_task


@pytest.mark.parametrize("kind", KINDS)
def test_an_epoch_is_timed_on_examples_of_typical_length(kind, monkeypatch):
    task = tiny_task(kind, examples=200)
    whole = task.splits["train"]
    short = timing._typical(whole, 12)
    assert len(short) == 12
    assert short.lengths.mean() == pytest.approx(whole.lengths.mean(), abs=0.1)
    for forest in short.forests.values():
        words = [len(forest.words(k)) for k in range(len(forest))]
        longest = map(max, words[::2], words[1::2]) if task.pair else words
        assert list(longest) == short.lengths.tolist()
    monkeypatch.setattr(timing, "_EXAMPLES", 12)
    assert timing.epoch_seconds(task, Architecture("child-sum"), Settings(d=8, bs=6), "cpu") > 0
