"""The failure that a study or its MLflow copy reports without a traceback."""


class StudyError(Exception):
    """The message is one line and names the cause. Exit code 2 is bad input, 1 a failure."""

    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class NewerFormat(StudyError):
    """Something stored by a later release, which this one must neither read nor replace."""

    def __init__(self, what: str, found: int, known: int) -> None:
        super().__init__(
            f"{what} has format {found} and this release reads up to {known}: upgrade cptree-search"
        )
