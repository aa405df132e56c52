"""What a model is made of, how it is named and set, and how it is saved."""
