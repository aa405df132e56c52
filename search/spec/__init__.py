"""What to search. Flags, `study.toml` and `search.run` each build the same `Spec`."""
