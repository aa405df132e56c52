"""Training a model, alone or in a pack."""
