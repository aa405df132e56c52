"""The tree models and their tasks, as one plug-in of the search."""
