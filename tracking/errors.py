"""The failure that a study or its MLflow copy reports without a traceback."""


class StudyError(Exception):
    """The message is one line and names the cause. Exit code 2 is bad input, 1 a failure."""

    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code
