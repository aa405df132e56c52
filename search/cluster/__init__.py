"""Running a search on a Ray cluster or under Slurm: submitting it, and what it finds there."""

OUTPUT_MARK = "\x02"
"""A job's log has both its streams. This invisible character opens each line of standard output."""
