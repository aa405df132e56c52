"""What a model would answer at each node of a tree: the paper's Fig. 4."""
