"""Which trial runs next, and what its outcome means. Nothing here knows of Ray or of trees."""
