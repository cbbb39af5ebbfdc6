"""What the hardware at hand can do, and how much of it an attack may take."""

import ctypes
import sys

import torch
from torch import Tensor

# Input values per pass. On a CPU, more than four 299×299 images cost memory and gain no speed.
_VALUES_PER_PASS = {"cpu": 1_100_000, "mps": 2_700_000, "cuda": 35_000_000}
_CUDA_BYTES_PER_VALUE = 1500  # three Inceptions' activations, with room to spare
_FEATURE_BYTES_PER_VALUE = 360
_SOFT_PAUSE = 1  # omp_pause_soft
_BFLOAT16 = ("avx512_bf16", "amx_bf16")


def can_compute(device: str | torch.device) -> bool:
    """A card is "available" even where this build of torch has no kernels for it, so one is run."""
    try:
        return bool((torch.ones(1, device=device) + 1).item() == 2)
    except RuntimeError, AssertionError:
        return False


def best_device() -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    devices = (torch.device(name) for name, found in present.items() if found)
    return next(filter(can_compute, devices), torch.device("cpu"))


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, _BFLOAT16))


def forgo_tf32() -> None:
    """Keep cuDNN from rounding float32 to TF32, which it does by default.

    The setting belongs to the process, so only a program that owns one calls this, as it starts.
    """
    torch.backends.cudnn.allow_tf32 = False


def dismiss_helpers() -> None:
    """End the threads that torch keeps for the calling one. It starts them again when needed.

    GNU OpenMP keeps a set for every thread that has computed. Once those outnumber the cores, idle
    or not, they all sleep between two operations, and a small network takes half as long again.
    """
    if sys.platform == "linux" and torch.backends.openmp.is_available():
        ctypes.CDLL(None).omp_pause_resource_all(_SOFT_PAUSE)


def _values_per_pass(device: torch.device) -> int:
    most = _VALUES_PER_PASS[device.type]
    if device.type != "cuda":
        return most
    return min(most, torch.cuda.get_device_properties(device).total_memory // _CUDA_BYTES_PER_VALUE)


def rows_per_pass(device: torch.device, values: int) -> int:
    """How many examples of `values` numbers each go through a model at once."""
    return max(1, _values_per_pass(device) // values)


def feature_bytes(device: torch.device) -> int:
    """The memory for the clean features that an attack keeps: 400 MB on a CPU."""
    return _FEATURE_BYTES_PER_VALUE * _values_per_pass(device)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """From the host to `device`, without waiting for the work that a GPU has queued."""
    return tensor.to(device, non_blocking=device.type == "cuda")
