"""What can be told of this machine without PyTorch, which takes seconds to import."""

import ctypes
import os

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

CUDA_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"


def usable_cores() -> int:
    """`OMP_NUM_THREADS` sets it, as it does for PyTorch."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_int8_instructions() -> bool:
    return bool(__cpu_features__.get("AVX512VNNI"))


def device_name(name: str) -> str:
    """`name`, checked and with `auto` settled."""
    if name == "cpu" or (name == "auto" and not _has_cuda_driver()):
        return "cpu"
    from earwitness.encoders.precision import choose_device

    return str(choose_device(name))


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL(CUDA_DRIVER)
    except OSError:
        return False
    return True
