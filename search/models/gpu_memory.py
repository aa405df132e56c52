"""The memory of the GPU that this process has used through torch, if it has."""

import sys
from contextlib import suppress


def memory(device: str) -> tuple[int, int]:
    """The bytes that no other process holds, and all that it has."""
    cuda = sys.modules["torch"].cuda
    free, total = cuda.mem_get_info(device)
    return free + cuda.memory_reserved(device), total


def held_by_others() -> float:
    """As a share."""
    if not _has_used_a_gpu():
        return 0.0
    try:
        available, total = memory("cuda")
    except RuntimeError:  # There was no room even for CUDA's own context.
        return 1.0
    return 1 - available / total


def release() -> None:
    """Torch keeps what it has freed, which other processes on the GPU then lack."""
    if _has_used_a_gpu():
        with suppress(RuntimeError):  # After a fatal error.
            sys.modules["torch"].cuda.empty_cache()


def _has_used_a_gpu() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
