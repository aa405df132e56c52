"""Users' code as a model, be it a function or a command. Each trial has a process of its own.

    worker ── keeper ── host ── trial
    runner.py keeper.py host.py

The keeper watches the others from outside. The host runs the function's top-level code once, and
then forks for each trial, or becomes the trial where a fork would be unsafe.
"""
