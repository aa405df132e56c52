"""The failures that the library expects, and reports without a traceback."""


class InputError(ValueError):
    """A file, name or setting cannot be used. The message is one line and names the cause."""

    def __str__(self) -> str:
        return "\n".join(map(printable, super().__str__().split("\n")))


class Diverged(ArithmeticError):
    """Training produced a loss or a score that is not finite."""


class DeviceFailed(Exception):
    """A CUDA error after which every later CUDA call in this process fails too."""


def printable(text: str) -> str:
    """Users' text must not move a terminal's cursor."""
    return "".join(c if c.isprintable() else " " for c in text)
