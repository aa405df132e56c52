"""Whether a GPU works, and what its errors mean. Importing this does not import torch."""

from __future__ import annotations

import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from cptree.errors import DeviceFailed

_NO_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "ALLOC_FAILED")
_FATAL = ("CUDA error", "CUDA driver error", "CUBLAS_STATUS_", "CUDNN_STATUS_")
BUSY = "busy or unavailable"
"""What a card in exclusive mode answers to all processes but one."""

_off_gpus = ContextVar("off_gpus", default=False)


def meaning(error: BaseException) -> BaseException:
    """Torch, CUDA and its libraries report all their failures as a `RuntimeError`."""
    if isinstance(error, RuntimeError):
        if any(sign in str(error) for sign in _NO_MEMORY):
            return MemoryError(reason(error))
        if any(sign in str(error) for sign in _FATAL):
            return DeviceFailed(reason(error))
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


@contextmanager
def keeping_off_gpus(off: bool) -> Iterator[None]:
    """Not through CUDA_VISIBLE_DEVICES, which CUDA reads only once in a caller's process."""
    token = _off_gpus.set(off)
    try:
        yield
    finally:
        _off_gpus.reset(token)


def visible() -> list[str]:
    """The GPUs that torch sees. Asking takes none of their memory."""
    import torch

    count = 0 if _off_gpus.get() else torch.cuda.device_count()
    return [f"cuda:{index}" for index in range(count)]


def gpus() -> dict[str, str | None]:
    """Each GPU, with the reason why it cannot be used, or None if it can."""
    return {device: problem(device) for device in visible()}


def best_device() -> str:
    """The first card that works, or else the CPU."""
    for device in visible():
        if not (why := problem(device)):
            return device
        print(f"Not using {device}: {why}", file=sys.stderr)
    return "cpu"


def problem(device: str) -> str | None:
    """Run each kind of kernel: `is_available` is true with an old driver or architecture too."""
    import torch

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            twos = torch.ones(8, 8, device=device) + 1
            # Torch compiles `prod` only now, through NVRTC, which can fail where the rest runs.
            totals = {float((twos @ twos).sum()), float(twos.prod(dim=1).sum())}
            for total in totals - {2048}:
                return f"a test product gave {total}, not 2048"
        except (RuntimeError, AssertionError) as error:  # A CPU build of torch asserts.
            # An error says that no kernel fits. Only the warning says which cards do.
            advice = [" ".join(str(warning.message).split()) for warning in caught[:1]]
            return "; ".join([reason(error), *advice])
    return None


def memory(device: str) -> tuple[int, int]:
    """The bytes of a card that no other process holds, and all that it has."""
    import torch

    free, total = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device), total


def held_by_others() -> float:
    """The share of this process's card that other processes hold; 0 if it has used none."""
    if not _has_used_a_gpu():
        return 0.0
    try:
        available, total = memory("cuda")
    except RuntimeError:  # There was no room even for CUDA's own context.
        return 1.0
    return 1 - available / total


def release_memory() -> None:
    """Torch keeps what it has freed, which other processes on the card then lack."""
    if _has_used_a_gpu():
        with suppress(RuntimeError):  # After a fatal error.
            sys.modules["torch"].cuda.empty_cache()


def _has_used_a_gpu() -> bool:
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


def reason(error: BaseException) -> str:
    """In one line, never empty. NVRTC's stands after the source that it could not compile."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if line.startswith("nvrtc:")), lines[0])
