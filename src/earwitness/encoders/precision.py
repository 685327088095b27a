"""The float format that an encoder runs in under PyTorch."""

import torch

from earwitness.hardware import Precision


def fastest_floats(device: torch.device) -> Precision:
    """bfloat16 where the hardware has matrix instructions for it."""
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float32"
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")
