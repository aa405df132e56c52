"""Packs: trials that read the same batches, trained as one model with an axis of members.

A step of one trial is some 400 calls on small arrays, and a GPU waits for the host between them.
A pack makes the same calls once for all its members. The idea is that of HFTA (Wang et al.,
MLSys 2021).

Each member stays an ordinary `Trainer`, which owns its weights, history and checkpoint. A pack
borrows their state for one epoch, and hands it back.
"""
