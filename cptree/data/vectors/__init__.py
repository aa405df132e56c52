"""The ways in which a word gets its vector."""
