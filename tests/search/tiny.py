"""A task and some cells of a user's own, small enough to train in milliseconds."""

import random

CELLS = '''
import torch
from cptree import Cell


class Mean(Cell):
    def __init__(self, d):
        super().__init__()
        self.mix = torch.nn.Linear(d, d)

    def forward(self, h, c):
        return self.mix(h.mean(dim=1)).tanh(), c.mean(dim=1)


class Fussy(Mean):
    """Sound at the size on which a cell is first tried, and with d = 4."""

    def forward(self, h, c):
        d = h.shape[-1]
        if d == 7:
            raise MemoryError("no room")
        if d in (8, 9, 10, 11):
            raise KeyError("a bug")
        h, c = super().forward(h, c)
        return (h * float("nan") if d == 6 else h), c
'''


def tiny_files(folder):
    """Write them, and return the options that name the task."""
    chance, filler = random.Random(0), "the a film plot was is very rather quite so".split()  # noqa: SIM905
    rows = ["text,label"]
    for _ in range(150):
        label, words = chance.choice(["good", "bad"]), chance.choices(filler, k=5)
        words.insert(chance.randrange(6), label if chance.random() < 0.8 else "okay")
        rows.append(f"{' '.join(words)},{label}")
    (folder / "tiny.csv").write_text("\n".join(rows))
    (folder / "cells.py").write_text(CELLS)
    return {"dataset": str(folder / "tiny.csv"), "parser": "balanced", "vectors": "learned"}
