"""The failures that the library expects, and reports without a traceback."""

_NO_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "ALLOC_FAILED")
_FATAL = ("CUDA error", "CUDA driver error", "CUBLAS_STATUS_", "CUDNN_STATUS_")
BUSY = "busy or unavailable"
"""What a GPU in exclusive mode answers to all processes but one."""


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


def meaning(error: BaseException) -> BaseException:
    """Torch, CUDA and its libraries report all their failures as a `RuntimeError`."""
    if isinstance(error, RuntimeError):
        if any(sign in str(error) for sign in _NO_MEMORY):
            return MemoryError(reason(error))
        if any(sign in str(error) for sign in _FATAL):
            return DeviceFailed(reason(error))
    return error


def reason(error: BaseException) -> str:
    """In one line, never empty. NVRTC's stands after the source that it could not compile."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if line.startswith("nvrtc:")), lines[0])
