"""A user's training function as a model: from a file, or as an object from a notebook."""
