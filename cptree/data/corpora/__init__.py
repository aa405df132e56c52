"""The built-in tasks, each read from the files of its publishers or generated."""
