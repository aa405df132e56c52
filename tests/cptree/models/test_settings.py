import pytest

from cptree import InputError
from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings, parse_value

PLATEAU = [38, 34, 30, 26, 27, 36, 60, 73, 80, 82, 85, 86]


def test_the_plateau_does_not_end_training():
    assert not any(Settings().stops_after(PLATEAU[:n], 4500) for n in range(13))
    assert Settings(min_updates=0).stops_after(PLATEAU[:6], 4500)


def test_training_ends_after_five_epochs_without_a_better_score():
    assert not Settings().stops_after(PLATEAU + [86] * 4, 4500)
    assert Settings().stops_after(PLATEAU + [86] * 5, 4500)
    assert Settings(max_epochs=2).stops_after(PLATEAU[:2], 4500)


def test_identity_holds_only_what_is_read_and_changed():
    settings = Settings(d=200, r=30, lr=0.5, bs=25)
    assert Architecture("child-sum").identity(settings) == {"d": 200}
    assert Architecture("binary-cp").identity(settings) == {"d": 200, "r": 30}
    adam = Settings(optimizer="adam", lr=0.5, adadelta_lr=2)
    assert Architecture("child-sum").identity(adam) == {"optimizer": "adam", "lr": 0.5}


def test_defaults_never_change_because_they_name_stored_trials():
    released = {"bs": 25, "d": 150, "r": 50, "s": 100, "optimizer": "adadelta", "lr": 0.001}
    released |= {"adadelta_lr": 1, "weight_decay": 0, "dropout": 0, "averaging": 0, "patience": 5}
    released |= {"tune_vectors": False, "cp_init": "paper", "min_updates": 2200}
    released |= {"vector_dropout": 0, "pairs": "symmetric", "swap_label": ""}
    released |= {"head_activation": "paper"}
    assert Settings(**released, max_epochs=100, engine="fast") == Settings()


@pytest.mark.parametrize(
    ("key", "value"),
    [("d", "0"), ("d", "1.5"), ("lr", "nan"), ("dropout", 1), ("optimizer", "sgd"), ("depth", 3)],
)
def test_a_bad_value_names_its_key(key, value):
    with pytest.raises(InputError, match=key):
        parse_value(key, value)
