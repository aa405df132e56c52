"""What a worker runs: the `Trial` that a function sees, and the two kinds of model."""
