"""A user's own tables and treebanks."""
