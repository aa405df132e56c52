"""Running a search on a Ray cluster: submitting it, and what it finds there."""
