"""A study's copy in MLflow: how it is laid out, written and read back."""
