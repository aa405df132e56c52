"""Trainers, an epoch at a time, in packs that fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from cptree.devices import device_errors
from cptree.errors import DeviceFailed
from cptree.training.packs.pack import Pack
from cptree.training.trainer import TrainedEpoch, Trainer


class Packer:
    """Each epoch has a new pack, so members may join and leave between any two."""

    def __init__(self) -> None:
        self.most: int | None = None  # members, once a larger pack has failed

    def advance(self, members: Sequence[Trainer]) -> dict[Trainer, TrainedEpoch | Exception]:
        """Train some of those that are furthest behind for an epoch, and say how each fared.

        What is raised, such as `DeviceFailed`, ends them all.
        """
        least = min(len(member.history) for member in members)
        due = [member for member in members if len(member.history) == least]
        while len(due := due[: self.most]) > 1:
            try:
                with device_errors():
                    return _together(due)
            except MemoryError:
                self.most = (len(due) + 1) // 2
            except Exception as error:
                if isinstance(error, DeviceFailed) or not due[0].model.source:
                    raise
                self.most = 1  # A user's cell that `vmap` cannot run on this device or tree.
        return {due[0]: _outcome(due[0].run_epoch)}


def _together(members: Sequence[Trainer]) -> dict[Trainer, TrainedEpoch | Exception]:
    pack = Pack(members)
    results = pack.run_epoch()
    pack.hand_back()
    return {
        member: _outcome(partial(member.end_epoch, *result))
        for member, result in zip(members, results, strict=True)
    }


def _outcome(epoch: Callable[[], TrainedEpoch]) -> TrainedEpoch | Exception:
    try:
        with device_errors():
            return epoch()
    except DeviceFailed:
        raise
    except Exception as error:
        return error
