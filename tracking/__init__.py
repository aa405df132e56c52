"""Trial records, MLflow, selection, statistics and reports."""
