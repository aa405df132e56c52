"""The study folder, its records, and which of them win."""
