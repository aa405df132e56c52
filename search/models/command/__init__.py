"""Any program as a model: a command line goes in, and scores are read from what it prints."""
