"""Turns PyTorch modules into ONNX graphs.

`python -m earwitness.networks.tracing` rewrites the shipped graphs of W2V-BERT's parts.
"""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from onnx import ModelProto
from torch import Tensor, nn

from earwitness.audio.windows import SHORTEST_SAMPLES
from earwitness.encoders.filterbank import Filterbank
from earwitness.encoders.w2v_bert import Block, W2vBert
from earwitness.files import write_bytes
from earwitness.networks.backbone import POOLINGS
from earwitness.networks.quality import Quality
from earwitness.pretrained.conformer import SIZES
from earwitness.runtime.parts import INPUT, PARTS

OPSET = 18
SAMPLES = torch.export.Dim("samples", min=SHORTEST_SAMPLES)


def trace(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    free: Sequence[Mapping[int, Any] | None],
    outputs: Sequence[str],
) -> ModelProto:
    """`module` takes the list of `inputs`. `free` names each one's axes of any length."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            (list(inputs.values()),),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=(list(free),),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    model: ModelProto = program.model_proto
    graph = model.graph
    del graph.value_info[:]
    for item in graph, *graph.node, *graph.input, *graph.output, *graph.initializer:
        del item.metadata_props[:]  # stack traces, with the paths of the machine that traced
    for node in graph.node:
        node.name = ""
    return model


class _Method(nn.Module):
    def __init__(self, owner: nn.Module, call: Callable[[Any, Tensor], Any]) -> None:
        super().__init__()
        self.owner, self.call = owner, call

    def forward(self, values: Tensor) -> Any:
        return self.call(self.owner, values)


class _Weightless(nn.Module):
    """Takes its values and then each weight, so that the graph holds none."""

    def __init__(self, method: _Method, names: Sequence[str]) -> None:
        super().__init__()
        self.run = partial(torch.func.functional_call, method)
        self.names = [f"owner.{name}" for name in names]

    def forward(self, inputs: list[Tensor]) -> Any:
        return self.run(dict(zip(self.names, inputs[1:], strict=True)), inputs[0])


def _part(
    owner: nn.Module,
    call: Callable[[Any, Tensor], Any],
    width: int | None = None,
    outputs: Sequence[str] = ("result",),
) -> ModelProto:
    """It takes one window's waveform, or frames of this `width`."""
    named = chain(owner.named_parameters(), owner.named_buffers())
    weights = {k: torch.empty(w.shape) for k, w in named if not k.startswith("layers.")}
    values, free = {INPUT: torch.empty(1, 64_000)}, {1: SAMPLES}
    if width:
        values, free = {"frames": torch.empty(199, width)}, {0: torch.export.Dim("frames", min=24)}
    module = _Weightless(_Method(owner, call), list(weights))
    return trace(module, values | weights, [free, *[None] * len(weights)], outputs)


def _with_units(block: Block, frames: Tensor) -> tuple[Tensor, ...]:
    units: list[Tensor] = []
    return block(frames, [(1, frames.shape[0])], units), *units


def _pooled(_: nn.Module, frames: Tensor) -> tuple[Tensor, ...]:
    return tuple(pooling(frames[None]) for pooling in POOLINGS.values())


def trace_parts() -> dict[str, ModelProto]:
    encoder = W2vBert(SIZES | {"num_hidden_layers": 1}, 1)
    width, units = SIZES["hidden_size"], SIZES["intermediate_size"]
    return {
        "log_mel": _part(Filterbank(), Filterbank.log_mel),
        "quality": _part(Quality(), Quality.forward),
        "front": _part(encoder, lambda owner, waveforms: owner.embed(waveforms)[0]),
        "block": _part(encoder.layers[0], _with_units, width, ("result", "units1", "units2")),
        "pooling": _part(nn.Module(), _pooled, units, tuple(POOLINGS)),
    }


if __name__ == "__main__":
    for name, graph in trace_parts().items():
        write_bytes(PARTS / f"{name}.onnx", graph.SerializeToString())
