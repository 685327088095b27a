"""Turns a module on windows into an ONNX graph."""

import logging
import warnings
from collections.abc import Sequence

import torch
from torch import nn

from earwitness.audio.windowing import SHORTEST_SAMPLES, Windowing
from earwitness.encoders.int8 import Int8Linear

INPUT = "waveforms"
OPSET = 18


def trace(
    module: nn.Module,
    windowing: Windowing,
    outputs: Sequence[str],
    *,
    batched: bool,
) -> torch.onnx.ONNXProgram:
    """The graph's input is `[windows, samples]`; unless `batched`, there is one window."""
    free = {0: torch.export.Dim("windows")} if batched else {}
    if not windowing.tiles:
        free[1] = torch.export.Dim("samples", min=SHORTEST_SAMPLES)
    for part in module.modules():
        if isinstance(part, Int8Linear):
            part.traced = True
    noise = torch.rand(1 + 2 * batched, windowing.samples, generator=torch.Generator())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            (noise,),
            input_names=[INPUT],
            output_names=outputs,
            dynamic_shapes=(free,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program
