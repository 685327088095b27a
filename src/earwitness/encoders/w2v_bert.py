"""W2V-BERT 2.0 (arXiv 2312.05187), a conformer with relative-key attention.

The frames of windows of any lengths are packed into one `[frames, width]` matrix. Linear maps
take it whole; attention and convolution take it a group of equally long windows at a time.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from earwitness.audio.spectra import MEL_BINS
from earwitness.encoders.filterbank import Filterbank
from earwitness.encoders.interface import Encoded, Encoder
from earwitness.errors import ModelError
from earwitness.pretrained.conformer import read_conformer

Shapes = Sequence[tuple[int, int]]
"""Windows and frames of each group in a packed matrix."""


def _unpack(packed: Tensor, shapes: Shapes) -> Iterator[Tensor]:
    sizes = [windows * frames for windows, frames in shapes]
    parts = packed.split(sizes) if len(sizes) > 1 else [packed]
    return (part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True))


def _pack(groups: Sequence[Tensor]) -> Tensor:
    flat = [group.flatten(0, 1) for group in groups]
    return flat[0] if len(flat) == 1 else torch.cat(flat)


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.intermediate_dense = nn.Linear(width, inner)
        self.output_dense = nn.Linear(inner, width)

    def forward(self, packed: Tensor, units: list[Tensor] | None) -> Any:
        inner = self.intermediate_dense(packed)
        inner = functional.silu(inner, inplace=not inner.requires_grad)
        if units is not None:
            units.append(inner)
        return self.output_dense(inner)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, left: int, right: int) -> None:
        super().__init__()
        self.heads, self.left, self.right = heads, left, right
        self.linear_qkv = nn.Linear(width, 3 * width)
        self.linear_out = nn.Linear(width, width)
        self.distances = nn.Parameter(torch.empty(left + right + 1, width // heads))

    def forward(self, packed: Tensor, shapes: Shapes) -> Any:
        groups = _unpack(self.linear_qkv(packed), shapes)
        return self.linear_out(_pack([self._attend(group) for group in groups]))

    def _attend(self, group: Tensor) -> Tensor:
        # Each is [windows, heads, frames, size].
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in group.chunk(3, 2)
        )
        by_distance = query @ (self.distances * query.shape[3] ** -0.5).T
        steps = torch.arange(query.shape[2], device=query.device)
        distance = (steps - steps[:, None]).clamp(-self.left, self.right) + self.left
        bias = by_distance.gather(3, distance.expand(*query.shape[:2], -1, -1))
        mixed = functional.scaled_dot_product_attention(query, key, value, bias)
        return mixed.transpose(1, 2).flatten(2)


class Convolution(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.layer_norm = nn.LayerNorm(width)
        self.pointwise_conv1 = nn.Linear(width, 2 * width, bias=False)
        self.depthwise = nn.Parameter(torch.empty(width, 1, kernel))
        self.depthwise_layer_norm = nn.LayerNorm(width)
        self.pointwise_conv2 = nn.Linear(width, width, bias=False)

    def forward(self, packed: Tensor, shapes: Shapes) -> Any:
        gated = functional.glu(self.pointwise_conv1(self.layer_norm(packed)))
        mixed = _pack([self._convolve(group) for group in _unpack(gated, shapes)])
        return self.pointwise_conv2(functional.silu(self.depthwise_layer_norm(mixed)))

    def _convolve(self, group: Tensor) -> Tensor:
        """Causal. As a channels-last image, the frames need no transposing copy."""
        width, _, kernel = self.depthwise.shape
        image = functional.pad(group, (0, 0, kernel - 1, 0))[:, None].permute(0, 3, 1, 2)
        mixed = functional.conv2d(image, self.depthwise[:, :, None], groups=width)
        return mixed.permute(0, 2, 3, 1).squeeze(1)


class Block(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        reach = config["left_max_position_embeddings"], config["right_max_position_embeddings"]
        self.ffn1_layer_norm = nn.LayerNorm(width)
        self.ffn1 = FeedForward(width, inner)
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.self_attn = Attention(width, config["num_attention_heads"], *reach)
        self.conv_module = Convolution(width, config["conv_depthwise_kernel_size"])
        self.ffn2_layer_norm = nn.LayerNorm(width)
        self.ffn2 = FeedForward(width, inner)
        self.final_layer_norm = nn.LayerNorm(width)

    def forward(self, packed: Tensor, shapes: Shapes, units: list[Tensor] | None = None) -> Any:
        """The hidden units of both feed-forward modules are appended to `units`."""
        packed = packed.add(self.ffn1(self.ffn1_layer_norm(packed), units), alpha=0.5)
        packed = packed + self.self_attn(self.self_attn_layer_norm(packed), shapes)
        packed = packed + self.conv_module(packed, shapes)
        packed = packed.add(self.ffn2(self.ffn2_layer_norm(packed), units), alpha=0.5)
        return self.final_layer_norm(packed)


class W2vBert(Encoder):
    takes_prompts = True

    def __init__(self, config: dict[str, Any], depth: int) -> None:
        """The weights are placeholders until `load_state_dict(..., assign=True)`."""
        super().__init__()
        self.width = config["hidden_size"]
        self.filterbank = Filterbank()
        with torch.device("meta"):
            self.layer_norm = nn.LayerNorm(2 * MEL_BINS)
            self.projection = nn.Linear(2 * MEL_BINS, self.width)
            self.layers = nn.ModuleList(Block(config) for _ in range(depth))
        per_block = sum(weight.numel() for weight in self.layers[0].parameters())
        kept = sum(weight.numel() for weight in self.parameters())
        self.full_parameters = kept + (config["num_hidden_layers"] - depth) * per_block

    @property
    def blocks(self) -> nn.ModuleList:
        return self.layers

    def forward(self, waveforms: Tensor, prompts: Tensor | None = None) -> list[Tensor]:
        frames, outputs = self.embed(waveforms), []
        tokens = 0 if prompts is None else prompts.shape[2]
        for index, block in enumerate(self.layers):
            if prompts is not None:
                frames = torch.cat([prompts[index], frames], 1)
            shape = (frames.shape[0], frames.shape[1])
            packed = cast(Tensor, self.run_block(block, frames.flatten(0, 1), [shape]))
            frames = packed.unflatten(0, shape)[:, tokens:]
            outputs.append(frames)
        return outputs

    def encode_groups(
        self, groups: Sequence[Tensor], opened: Collection[int] = ()
    ) -> list[Encoded]:
        embedded = [self.embed(waveforms) for waveforms in groups]
        shapes = [(group.shape[0], group.shape[1]) for group in embedded]
        packed, by_layer = _pack(embedded), []
        units: dict[int, list[Tensor]] = {layer: [] for layer in opened}
        for layer, block in enumerate(self.layers, 1):
            packed = block(packed, shapes, units.get(layer))
            by_layer.append(_unpack(packed, shapes))
        parts = {layer: [_unpack(one, shapes) for one in both] for layer, both in units.items()}
        return [
            Encoded(layers, {layer: list(map(next, both)) for layer, both in parts.items()})
            for layers in zip(*by_layer, strict=True)
        ]

    def embed(self, waveforms: Tensor) -> Tensor:
        return cast(Tensor, self.projection(self.layer_norm(self.filterbank(waveforms))).float())


def load(name: str, revision: str | None, depth: int) -> Encoder:
    config, weights = read_conformer(name, revision, depth)
    try:
        encoder = W2vBert(config, depth)
        encoder.load_state_dict({k: torch.from_numpy(w) for k, w in weights.items()}, assign=True)
    except (KeyError, RuntimeError) as error:
        raise ModelError(f"{name}: the weights do not fit config.json: {error}") from None
    return encoder
