"""From what a user wrote to the rows of a table."""
