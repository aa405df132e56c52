"""Grids, strategies, the Ray Tune driver, cluster jobs and the command."""
