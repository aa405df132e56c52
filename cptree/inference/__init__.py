"""Using a saved model: predicting, scoring and explaining."""
