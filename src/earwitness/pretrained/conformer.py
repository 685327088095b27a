"""W2V-BERT 2.0's checkpoint, under the names that our PyTorch module and ONNX graphs use."""

import re
from typing import Any

import numpy as np

from earwitness.audio.spectra import FRAME_SAMPLES, HOP_SAMPLES, MEL_BINS
from earwitness.errors import ModelError
from earwitness.pretrained.tensors import Arrays, read_settings, read_tensors

SUPPORTED = {
    "position_embeddings_type": "relative_key",
    "hidden_act": "swish",
    "feature_projection_input_dim": 2 * MEL_BINS,
    "layer_norm_eps": 1e-5,
}
SIZES = {
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_attention_heads": 16,
    "conv_depthwise_kernel_size": 31,
    "left_max_position_embeddings": 64,
    "right_max_position_embeddings": 8,
}
"""Of the published model."""


def frames_in(samples: int) -> int:
    """The encoder reads the filterbank's frames in pairs."""
    return ((samples - FRAME_SAMPLES) // HOP_SAMPLES + 1) // 2


def read_conformer(name: str, revision: str | None, depth: int) -> tuple[dict[str, Any], Arrays]:
    """Its configuration, and the float32 weights of the first `depth` layers."""
    config = read_settings(name, revision, "config.json")
    for key, value in SUPPORTED.items():
        if config.get(key) != value:
            raise ModelError(f"{name}: {key} is {config.get(key)!r}; only {value!r} is supported")

    def in_use(key: str) -> bool:
        layer = re.search(r"encoder\.layers\.(\d+)\.", key)
        return int(layer[1]) < depth if layer else "feature_projection." in key

    try:
        return config, _renamed(read_tensors(name, revision, "model.safetensors", in_use))
    except (KeyError, ValueError) as error:
        raise ModelError(f"{name}: the weights do not fit config.json: {error}") from None


def _renamed(checkpoint: Arrays) -> Arrays:
    """From transformers' names and shapes to ours."""
    state = {}
    for key, tensor in checkpoint.items():
        name = re.sub(r"^(wav2vec2_bert\.)?(encoder|feature_projection)\.", "", key)
        name = name.replace("distance_embedding.weight", "distances")
        name = name.replace("depthwise_conv.weight", "depthwise")
        if ".linear_q." in key:
            parts = [checkpoint[key.replace("linear_q", f"linear_{part}")] for part in "qkv"]
            state[name.replace("linear_q", "linear_qkv")] = np.concatenate(parts)
        elif not re.search(r"\.linear_[kv]\.", key):
            state[name] = tensor[..., 0] if "pointwise" in key else tensor
    return {name: tensor.astype(np.float32, copy=False) for name, tensor in state.items()}
