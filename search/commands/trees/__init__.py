"""The commands that concern the tree models alone."""
