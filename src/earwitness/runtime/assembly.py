"""Joins the shipped, weightless graphs of W2V-BERT's parts into one graph, with its weights.

`networks.tracing` makes those graphs from the PyTorch modules. Each takes its weights as inputs.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from earwitness.audio.spectra import filterbank_matrices, quality_matrices
from earwitness.models.taps import MODULES
from earwitness.pretrained.tensors import Arrays
from earwitness.runtime.parts import INPUT, PARTS, POOLED, layer_output, pooled_output

WEIGHTS_FILE = "weights"
PAGE_BYTES = 4096  # weights that start on a page can be mapped
QUANTISED = re.compile(r"layers\.\d+\..*\.weight$")


def encoder_graph(depth: int, outputs: Collection[str], weights: Arrays) -> tuple[Any, Arrays]:
    """The graph from `INPUT` to `outputs`, and the arrays that it reads."""
    parts = [
        _part("quality", "quality.", {"waveforms": INPUT, "result": "quality"}),
        _part("front", "", {"waveforms": INPUT, "result": layer_output(0)}),
    ]
    for layer in range(1, depth + 1):
        inner = {f"units{module}": f"inner-{layer}-{module}" for module in MODULES}
        ends = {"frames": layer_output(layer - 1), "result": layer_output(layer)}
        parts.append(_part("block", f"layers.{layer - 1}.", ends | inner))
        for module, name in zip(MODULES, inner.values(), strict=True):
            ends = {"frames": name} | {form: pooled_output(form, layer, module) for form in POOLED}
            parts.append(_part("pooling", f"{name}.", ends))
    weights = weights | {f"filterbank.{k}": m for k, m in filterbank_matrices().items()}
    weights |= {f"quality.{name}": matrix for name, matrix in quality_matrices().items()}
    return _joined(parts, outputs, weights)


def with_int8(model: ModelProto, weights: Arrays, bits: int) -> Iterator[tuple[str, NDArray[Any]]]:
    """Turns the linear maps of the encoder's blocks to integers, and gives the arrays now read.

    Weights have a scale for each output. ONNX Runtime's kernel scales the activations of each
    call, so a graph must be given one window at a time. With 7 `bits`, no CPU saturates.
    """
    weights = dict(weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for node in model.graph.node:
        if node.op_type != "Gemm" or not QUANTISED.search(name := node.input[1]):
            continue
        matrix = weights.pop(name)  # [outputs, inputs]
        scales = np.maximum(matrix.max(1), -matrix.min(1)).clip(1e-20) / (2 ** (bits - 1) - 1)
        integers = np.rint(matrix * (1 / scales)[:, None]).astype(np.int8).T
        # Without a zero point, ONNX Runtime before 1.29 skips its guard against saturation.
        arrays = {name: integers, f"{name}.scales": scales, f"{name}.zero": np.zeros((), np.int8)}
        yield from arrays.items()
        inputs = [node.input[0], *arrays, *node.input[2:]]
        node.CopyFrom(
            helper.make_node("DynamicQuantizeMatMul", inputs, node.output, domain="com.microsoft")
        )
    yield from weights.items()


def write_graph(path: Path, model: ModelProto, weights: Iterator[tuple[str, Any]]) -> None:
    """The weights go to `WEIGHTS_FILE` beside it, one at a time."""
    with path.with_name(WEIGHTS_FILE).open("wb") as file:
        for name, array in weights:
            if array.nbytes < PAGE_BYTES:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
                continue
            file.write(bytes(-file.tell() % PAGE_BYTES))
            tensor = model.graph.initializer.add(name=name, dims=array.shape)
            tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": WEIGHTS_FILE, "offset": file.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(np.ascontiguousarray(array).data)
    path.write_bytes(model.SerializeToString())


def _part(name: str, prefix: str, ends: Mapping[str, str]) -> ModelProto:
    """Its `ends` get the names given, and all else gets `prefix`."""
    part = onnx.load(PARTS / f"{name}.onnx")
    for tensor in part.graph.initializer:
        tensor.name = prefix + tensor.name
    for node in part.graph.node:
        for names in node.input, node.output:
            names[:] = [one and ends.get(one, prefix + one) for one in names]
    return part


def _joined(
    parts: Sequence[ModelProto], outputs: Collection[str], weights: Arrays
) -> tuple[ModelProto, Arrays]:
    """Without the nodes that no output needs."""
    needed, nodes = set(outputs), list[NodeProto]()
    for node in reversed([node for part in parts for node in part.graph.node]):
        if not needed.isdisjoint(node.output):
            needed.update(node.input)
            nodes.append(node)
    graph: GraphProto = helper.make_graph(
        nodes[::-1],
        "encoder",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, "samples"])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [tensor for part in parts for tensor in part.graph.initializer if tensor.name in needed],
    )
    model = ModelProto(graph=graph, ir_version=parts[0].ir_version)
    model.opset_import.extend(parts[0].opset_import)
    return model, {name: array for name, array in weights.items() if name in needed}
