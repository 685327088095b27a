"""XEUS (arXiv 2407.00837): convolutions, then E-Branchformer blocks (arXiv 2210.00077).

Modules are nested as the published checkpoint names its tensors.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from earwitness.encoders.checkpoints import (
    building,
    count_parameters,
    fill,
    read_pickled,
    with_new_weight_norm,
)
from earwitness.encoders.interface import Encoder
from earwitness.errors import ModelError
from earwitness.pretrained.hub import read_config, require

PUBLISHED: dict[str, dict[str, Any]] = {
    "": {"frontend": "wav2vec_cnn", "normalize": None, "preencoder": "linear"},
    "frontend_conf": {"norm_mode": "layer_norm", "conv_mode": "standard", "bias": True},
    "encoder_conf": {"attention_layer_type": "selfattn", "pos_enc_layer_type": "conv"}
    | {"input_layer": None, "macaron_ffn": True, "use_ffn": True},
}
UNUSED: dict[str, dict[str, Any]] = {  # ESPnet's defaults, which a configuration may leave out
    "frontend_conf": {"normalize_output": False},
    "encoder_conf": {"use_linear_after_conv": False, "gate_activation": "identity"}
    | {"qk_norm": False, "ffn_activation_type": "swish"},
}
CONVOLUTIONS = [(512, 10, 5), *[(512, 3, 2)] * 4, *[(512, 2, 2)] * 2]  # channels, kernel, stride
POSITION_KERNEL, POSITION_GROUPS = 128, 16
BLOCK_EPSILON = 1e-12


def _named(**parts: nn.Module) -> Any:
    return nn.ModuleDict(parts)


def _depthwise(width: int, kernel: int) -> nn.Module:
    return nn.Conv1d(width, width, kernel, padding="same", groups=width)


class Branches(nn.Module):
    """Attention and a gated convolution side by side, between two halved feed-forward modules."""

    def __init__(self, sizes: dict[str, Any]) -> None:
        super().__init__()
        width, inner, gated = (
            sizes[k] for k in ("output_size", "linear_units", "cgmlp_linear_units")
        )
        self.heads = sizes["attention_heads"]
        self.norm_ff_macaron, self.norm_mha, self.norm_mlp, self.norm_ff, self.norm_final = (
            nn.LayerNorm(width, BLOCK_EPSILON) for _ in range(5)
        )
        self.feed_forward_macaron, self.feed_forward = (
            _named(w_1=nn.Linear(width, inner), w_2=nn.Linear(inner, width)) for _ in range(2)
        )
        self.attn = _named(
            **{f"linear_{k}": nn.Linear(width, width) for k in ("q", "k", "v", "out")}
        )
        gate = _depthwise(gated // 2, sizes.get("cgmlp_conv_kernel", 31))
        self.cgmlp = _named(
            channel_proj1=nn.Sequential(nn.Linear(width, gated), nn.GELU()),
            csgu=_named(norm=nn.LayerNorm(gated // 2, BLOCK_EPSILON), conv=gate),
            channel_proj2=nn.Linear(gated // 2, width),
        )
        self.depthwise_conv_fusion = _depthwise(2 * width, sizes.get("merge_conv_kernel", 3))
        self.merge_proj = nn.Linear(2 * width, width)

    def forward(self, frames: Tensor) -> Any:
        frames = frames + _fed(self.feed_forward_macaron, self.norm_ff_macaron(frames)) / 2
        both = torch.cat([self._far(self.norm_mha(frames)), self._near(self.norm_mlp(frames))], 2)
        frames = frames + self.merge_proj(both + self.depthwise_conv_fusion(both.mT).mT)
        return self.norm_final(frames + _fed(self.feed_forward, self.norm_ff(frames)) / 2)

    def _far(self, frames: Tensor) -> Any:
        query, key, value = (
            self.attn[f"linear_{part}"](frames).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in "qkv"
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return self.attn.linear_out(mixed.transpose(1, 2).flatten(2))

    def _near(self, frames: Tensor) -> Any:
        values, gates = self.cgmlp.channel_proj1(frames).chunk(2, 2)
        gates = self.cgmlp.csgu.conv(self.cgmlp.csgu.norm(gates).mT).mT
        return self.cgmlp.channel_proj2(values * gates)


def _fed(module: Any, frames: Tensor) -> Any:
    return module.w_2(functional.silu(module.w_1(frames)))


class Xeus(Encoder):
    def __init__(self, config: dict[str, Any], depth: int) -> None:
        super().__init__()
        front, sizes = config["frontend_conf"], config["encoder_conf"]
        self.normalise, self.width = front.get("normalize_audio", False), sizes["output_size"]
        layers, before = nn.ModuleList(), 1
        for channels, kernel, stride in front.get("shapes", CONVOLUTIONS):
            convolution, before = nn.Conv1d(before, channels, kernel, stride), channels
            layers.append(_named(conv=convolution, layer_norm=nn.LayerNorm(channels)))
        self.frontend = _named(layers=layers)
        self.preencoder = _named(linear_out=nn.Linear(before, self.width))
        kernel, groups = POSITION_KERNEL, POSITION_GROUPS
        positions = nn.Conv1d(self.width, self.width, kernel, padding=kernel // 2, groups=groups)
        self.encoder = _named(
            embed=nn.ModuleList([_named(convs=nn.ModuleList([weight_norm(positions, dim=2)]))]),
            encoders=nn.ModuleList(Branches(sizes) for _ in range(sizes["num_blocks"])),
        )
        self.full_parameters = count_parameters(self) + 2 * self.width  # and a final LayerNorm
        del self.blocks[depth:]

    @property
    def blocks(self) -> nn.ModuleList:
        layers: nn.ModuleList = self.encoder.encoders
        return layers

    def forward(self, waveforms: Tensor, prompts: Tensor | None = None) -> list[Tensor]:
        assert prompts is None
        if self.normalise:  # each item alone, where ESPnet takes the whole batch
            waveforms = functional.layer_norm(waveforms, waveforms.shape[1:])
        frames: Any = waveforms[:, :, None]
        for layer in self.frontend.layers:
            frames = functional.gelu(layer.layer_norm(layer.conv(frames.mT).mT))
        frames = self.encoder.embed[0].convs[0](self.preencoder.linear_out(frames).mT)
        frames = functional.gelu(frames.mT[:, :-1])
        outputs = []
        for block in self.blocks:
            frames = self.run_block(block, frames)
            outputs.append(frames)
        return outputs


def load(name: str, revision: str | None, depth: int) -> Encoder:
    config = read_config(require(name, revision, "model/config.yaml"))
    for part, needed in PUBLISHED.items():
        given = config.get(part) if part else config
        given = UNUSED.get(part, {}) | (given if isinstance(given, dict) else {})
        for key, value in (needed | UNUSED.get(part, {})).items():
            if given.get(key) != value:
                raise ModelError(f"{name}: only {key} = {value} is supported, as XEUS is published")
    with building(name):
        encoder = Xeus(config, depth)
    tensors: dict[str, Any] = read_pickled(require(name, revision, "model/xeus_checkpoint_new.pth"))
    tensors = tensors.get("module", tensors)  # DeepSpeed nests the weights.
    fill(encoder, {with_new_weight_norm(key): tensor for key, tensor in tensors.items()}, name)
    return encoder
