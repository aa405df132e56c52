"""Whether a GPU works. Importing this does not import torch.

Run as a program, it prints each GPU's name and problem as JSON.
"""

from __future__ import annotations

import json
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from cptree.errors import meaning, reason

_off_gpus = ContextVar("off_gpus", default=False)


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
    """The first GPU that works, or else the CPU."""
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
            # An error says that no kernel fits. Only the warning says which GPUs do.
            advice = [" ".join(str(warning.message).split()) for warning in caught[:1]]
            return "; ".join([reason(error), *advice])
    return None


def hardware(device: str) -> str:
    if device != "cpu":
        import torch

        return torch.cuda.get_device_name(device)
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


if __name__ == "__main__":
    # With no GPU in sight, the first kernel's error says why: a CPU build of torch, for one.
    found = gpus() or {"cuda": problem("cuda")}
    print(json.dumps([["" if why else hardware(gpu), why] for gpu, why in found.items()]))
