"""The ways in which a search ends early, each with its exit code."""


class SearchError(RuntimeError):
    """The search cannot go on. The message is one line and names the cause."""

    exit_code = 1


class Interrupted(KeyboardInterrupt):
    """A signal stopped the search. The message says how to continue."""
