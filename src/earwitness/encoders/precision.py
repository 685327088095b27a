"""Where an encoder runs, and in which number format."""

import re
from typing import Literal

import torch

from earwitness.encoders.hardware import has_int8_instructions
from earwitness.errors import UsageError

Precision = Literal["float32", "bfloat16", "int8"]


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not (found := re.fullmatch(r"cpu|cuda(?::(\d+))?", name)):
        raise UsageError(f"device {name!r}: expected auto, cpu, cuda or cuda:N")
    if name != "cpu" and int(found[1] or 0) >= torch.cuda.device_count():
        raise UsageError(f"device {name!r}: PyTorch sees {torch.cuda.device_count()} CUDA devices")
    return torch.device(name)


def choose_precision(name: str, device: torch.device, *, quantisable: bool) -> Precision:
    """`auto` is the fastest format for which the hardware has matrix instructions."""
    match name:
        case "float32" | "bfloat16":
            return name
        case "int8" if quantisable and device.type == "cpu":
            return name
        case "int8":
            raise UsageError("precision int8 is for a frozen W2V-BERT on a CPU")
        case "auto" if device.type == "cuda":
            return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float32"
        case "auto":
            if quantisable and has_int8_instructions():
                return "int8"
            return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"
    raise UsageError(f"precision {name!r}: expected auto, float32, bfloat16 or int8")


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")
