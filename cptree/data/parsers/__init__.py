"""The ways in which a sentence gets its tree."""
