"""What can be told of this machine without PyTorch, which takes seconds to import."""

import ctypes
import os
import re
from importlib.util import find_spec
from typing import Literal

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from earwitness.errors import UsageError
from earwitness.extras import needing

Precision = Literal["float32", "bfloat16", "int8"]
CUDA_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"


def usable_cores() -> int:
    """`OMP_NUM_THREADS` sets it, as it does for PyTorch."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_int8_instructions() -> bool:
    """AVX2, which every x86 with VNNI has too, or Arm's dot product."""
    return any(map(__cpu_features__.get, ("AVX2", "ASIMDDP")))


def may_saturate() -> bool:
    """Without VNNI, x86 adds two products of bytes in 16 bits. NumPy does not report AVX-VNNI."""
    return not any(map(__cpu_features__.get, ("AVX512VNNI", "ASIMD")))


def device_name(name: str = "auto") -> str:
    """`name`, checked and with `auto` settled. Only PyTorch can use a GPU."""
    if name == "auto":
        usable = _has_cuda_driver() and find_spec("torch") and _cuda_devices()
        return "cuda" if usable else "cpu"
    if not (found := re.fullmatch(r"cpu|cuda(?::(\d+))?", name)):
        raise UsageError(f"device {name!r}: expected auto, cpu, cuda or cuda:N")
    if name != "cpu" and int(found[1] or 0) >= (count := _cuda_devices()):
        raise UsageError(f"device {name!r}: PyTorch sees {count} CUDA devices")
    return name


def _cuda_devices() -> int:
    with needing("torch", "a CUDA device"):
        import torch
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL(CUDA_DRIVER)
    except OSError:
        return False
    return True
