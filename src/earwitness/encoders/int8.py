"""Linear maps in 8-bit integers, scaled per output channel and per frame."""

import torch
from torch import Tensor, nn


def _quantise_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    peaks = torch.maximum(matrix.amax(1, keepdim=True), -matrix.amin(1, keepdim=True))
    scales = peaks.clamp_(min=1e-20) / 127
    return (matrix * scales.reciprocal()).round_().to(torch.int8), scales


class Int8Linear(nn.Module):
    """Sums of integers are exact, so a frame's output never depends on the other frames."""

    traced = False
    """Stand for ONNX Runtime's fused kernel, which has one scale for all the frames of a call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scales = _quantise_rows(linear.weight.detach())
        self.weight, self.scales = nn.Buffer(weight.T), nn.Buffer(scales[:, 0])
        self.bias = nn.Buffer(torch.zeros(len(weight)) if linear.bias is None else linear.bias.data)

    def forward(self, frames: Tensor) -> Tensor:
        if self.traced:
            return torch.onnx.ops.symbolic(
                "com.microsoft::DynamicQuantizeMatMul",
                [frames, self.weight, self.scales, None, self.bias],
                dtype=frames.dtype,
                shape=(*frames.shape[:-1], len(self.scales)),
                version=1,
            )
        integers, scales = _quantise_rows(frames.flatten(0, -2))
        sums = torch._int_mm(integers, self.weight)
        output = sums.view(torch.float32).copy_(sums).mul_(scales)
        torch.addcmul(self.bias, output, self.scales, out=output)
        return output.view(*frames.shape[:-1], -1)


def quantise(module: nn.Module) -> None:
    """Swap every `nn.Linear` below `module`, in place."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child))
        else:
            quantise(child)
