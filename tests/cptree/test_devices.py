import warnings

import pytest
import torch

from cptree import devices, doctor
from cptree.errors import DeviceFailed
from cptree.kernels import portable

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def old_gpu(monkeypatch):
    """Torch sees it, warns, and fails at the first kernel."""
    ones = torch.ones

    def first_kernel(*sizes, device=None, **others):
        if str(device).startswith("cuda"):
            warnings.warn("\nP100 with CUDA capability sm_60 is not\ncompatible", stacklevel=1)
            raise RuntimeError(f"{NO_KERNEL}\nFor debugging, pass CUDA_LAUNCH_BLOCKING=1")
        return ones(*sizes, device=device, **others)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", first_kernel)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("CUDA out of memory. Tried to allocate 20.00 MiB", MemoryError),
        ("CUDA error: out of memory", MemoryError),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", MemoryError),
        ("CUDA error: device-side assert triggered", DeviceFailed),
        ("CUDA error: an illegal memory access was encountered", DeviceFailed),
        ("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", DeviceFailed),
        (NO_KERNEL, DeviceFailed),
        ("mat1 and mat2 shapes cannot be multiplied", RuntimeError),
    ],
)
def test_a_lack_of_memory_is_told_from_a_fatal_error(message, kind):
    with pytest.raises(Exception) as raised, devices.device_errors():
        raise RuntimeError(message)
    assert (type(raised.value), str(raised.value)) == (kind, message)


def test_a_gpu_that_runs_no_kernel_is_passed_over_with_its_reason(old_gpu, capsys):
    assert devices.problem("cpu") is None
    assert devices.best_device() == "cpu"
    assert capsys.readouterr().err == (
        f"Not using cuda:0: {NO_KERNEL}; P100 with CUDA capability sm_60 is not compatible\n"
    )


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (
            "\n  #define POS_INFINITY\nnvrtc: error: failed to open\n",
            "nvrtc: error: failed to open",
        ),
        ("\nno compiler\nat all", "no compiler"),
        ("", "RuntimeError"),
    ],
)
def test_a_gpu_that_cannot_compile_a_product_is_found_with_a_reason(monkeypatch, message, reason):
    def prod(*_, **__):
        raise RuntimeError(message)

    monkeypatch.setattr(torch.Tensor, "prod", prod)
    assert devices.problem("cpu") == reason


def test_full_precision_overrides_what_was_set():
    torch.set_float32_matmul_precision("medium")
    devices.use_full_precision()
    assert torch.get_float32_matmul_precision() == "highest"
    assert not (torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32)


@pytest.mark.slow
def test_the_doctor_passes_the_cpu_and_names_an_unusable_gpu(old_gpu, capsys):
    assert doctor.main() == 1
    lines = capsys.readouterr().out.splitlines()
    (failed,) = [line for line in lines if "FAILED" in line]
    assert failed.startswith("cuda:0") and NO_KERNEL in failed
    assert all(any(x in line for line in lines) for x in (torch.__version__, "agree", "a second"))


@pytest.mark.parametrize("kernel", ["forget_pair_backward", "adadelta_rows"])
def test_the_doctor_finds_wrong_values_on_the_gpu_path(monkeypatch, kernel):
    monkeypatch.setattr(portable, kernel, lambda *_: None)
    finding = next(doctor._device(doctor.sample_task(pairs=50), "cpu"))
    assert not finding.ok and "binary-sum in a pack differs" in finding.result
