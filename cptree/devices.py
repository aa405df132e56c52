"""Whether a GPU works, and what its errors mean. Importing this does not import torch."""

from __future__ import annotations

import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cptree.errors import DeviceFailed

_NO_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "ALLOC_FAILED")
_FATAL = ("CUDA error", "CUDA driver error", "CUBLAS_STATUS_", "CUDNN_STATUS_")


def meaning(error: BaseException) -> BaseException:
    """Torch, CUDA and its libraries report all their failures as a `RuntimeError`."""
    if isinstance(error, RuntimeError):
        if any(sign in str(error) for sign in _NO_MEMORY):
            return MemoryError(_first_line(error))
        if any(sign in str(error) for sign in _FATAL):
            return DeviceFailed(_first_line(error))
    return error


@contextmanager
def device_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if meaning(error) is error:
            raise
        raise meaning(error) from error  # In a variable, it would keep the failed tensors alive.


def use_full_precision() -> None:
    """The environment can switch TF32 on, and products then differ from a CPU's by about 1e-3."""
    import torch

    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False


def cards() -> dict[str, str | None]:
    """Each GPU that torch sees, with the reason why it cannot be used, or None if it can."""
    import torch

    devices = (f"cuda:{index}" for index in range(torch.cuda.device_count()))
    return {device: problem(device) for device in devices}


def best_device() -> str:
    """The first card that works, or else the CPU."""
    for device, reason in cards().items():
        if not reason:
            return device
        print(f"Not using {device}: {reason}", file=sys.stderr)
    return "cpu"


def problem(device: str) -> str | None:
    """Run a kernel and a product: `is_available` is true with an old driver or architecture too."""
    import torch

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            twos = torch.ones(8, 8, device=device) + 1
            if (total := float((twos @ twos).sum())) != 2048:
                return f"a test product gave {total}, not 2048"
        except (RuntimeError, AssertionError) as error:  # A CPU build of torch asserts.
            # An error says that no kernel fits. Only the warning says which cards do.
            advice = [" ".join(str(warning.message).split()) for warning in caught[:1]]
            return "; ".join([_first_line(error), *advice])
    return None


def memory(device: str) -> tuple[int, int]:
    """The bytes of a card that no other process holds, and all that it has."""
    import torch

    free, total = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device), total


def held_by_others() -> float:
    """The share of this process's card that other processes hold; 0 if it has used none."""
    if not _has_used_a_card():
        return 0.0
    try:
        available, total = memory("cuda")
    except RuntimeError:  # There was no room even for CUDA's own context.
        return 1.0
    return 1 - available / total


def release_memory() -> None:
    """Torch keeps what it has freed, which other processes on the card then lack."""
    if _has_used_a_card():
        with suppress(RuntimeError):  # After a fatal error.
            sys.modules["torch"].cuda.empty_cache()


def _has_used_a_card() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()


def hardware(device: str) -> str:
    if device != "cpu":
        import torch

        return torch.cuda.get_device_name(device)
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
