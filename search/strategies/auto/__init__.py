"""`--search auto`: a model of the scores decides between a new config, more epochs and a seed.

strategy.py     the course of a search, from its first configs to its end
decision.py     what each stretch of training is worth, and the worthiest
guard.py        how much goes to whole trainings, which find configs that start late
forecast.py     each config's final score, and how much of it a stretch would reveal
feasibility.py  the chance that a config is not skipped, and meets the bounds
process.py      the Gaussian processes behind that
candidates.py   new configs to choose among
history.py      the trials so far, and the record that a later launch resumes from
allowance.py    what is left to spend, in trainings and in seconds
evenness.py     whether the configs differ by more than seeds do
"""

from search.strategies.auto.strategy import Auto

__all__ = ["Auto"]
