"""An encoder as a model uses it: cut, perhaps prompted or partly tuned, on a device."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn

from earwitness.audio.waveform import Waveform
from earwitness.encoders.interface import Encoded
from earwitness.encoders.loading import load_encoder
from earwitness.encoders.precision import autocast, fastest_floats
from earwitness.errors import UsageError
from earwitness.hardware import Precision
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.taps import STEP_FRAMES, Tap
from earwitness.networks.cqcc import Cqcc
from earwitness.networks.prompts import Prompts
from earwitness.networks.quality import Quality
from earwitness.pretrained.conformer import frames_in
from earwitness.pretrained.sources import resolve
from earwitness.runtime.batching import Batcher, Result
from earwitness.runtime.graph_encoder import GraphEncoder, graph_precision

_cqcc = cache(Cqcc)


def precision_of(settings: EncoderSettings, device: torch.device) -> Precision:
    if chosen := graph_precision(settings, device.type):
        return chosen
    return fastest_floats(device) if settings.precision == "auto" else settings.precision


def pooled_halves(frames: Tensor) -> Tensor:
    """From `[batch, frames, size]` to `[batch, 4, size]`: each half's mean, then its deviation.

    The halves share a middle frame, so that they weigh the same.
    """
    count = frames.shape[1]
    early = (count - 2 * torch.arange(count, device=frames.device)).clamp(0, 2) / count
    return _pooled(frames, torch.stack([early, early.flip(0)]))


def pooled_steps(frames: Tensor) -> Tensor:
    """Likewise for equal steps of about `STEP_FRAMES`, to `[batch, 2 x steps, size]`."""
    count, device = frames.shape[1], frames.device
    steps = (count + STEP_FRAMES // 2) // STEP_FRAMES
    owners = torch.arange(count, device=device) * steps // count
    inside = (owners == torch.arange(steps, device=device)[:, None]).float()
    return _pooled(frames, inside / inside.sum(1, keepdim=True))


def _pooled(frames: Tensor, weights: Tensor) -> Tensor:
    mean = weights @ frames
    variance = weights @ (frames * frames) - mean * mean
    return torch.stack([mean, variance.clamp(min=1e-8).sqrt()], 2).flatten(1, 2)


POOLINGS = {"units": pooled_halves, "steps": pooled_steps}


def tensor_batcher(
    compute: Callable[[list[Tensor]], Sequence[Sequence[Result]]], device: torch.device
) -> Batcher[Result]:
    """`compute` gets groups of `[windows, samples]` on `device`."""

    def start_thread() -> None:
        torch.get_num_threads()  # a thread's first use resets its count
        torch.set_num_threads(1)
        if device.type == "cuda":  # so that one batch is sent while another is encoded
            torch.cuda.set_stream(torch.cuda.Stream(device))

    @torch.inference_mode()
    def on_device(groups: list[list[Waveform]]) -> Sequence[Sequence[Result]]:
        sizes = [len(group) * len(group[0]) for group in groups]
        staged = torch.empty(sum(sizes), pin_memory=device.type == "cuda")
        np.concatenate([window for group in groups for window in group], out=staged.numpy())
        parts = staged.to(device, non_blocking=True).split(sizes)
        return compute([part.view(len(g), -1) for part, g in zip(parts, groups, strict=True)])

    if device.type == "cuda":
        torch.cuda.synchronize(device)  # the weights arrive on another stream
    return Batcher(on_device, device.type, torch.get_num_threads(), start_thread)


class Backbone(nn.Module):
    """In int8 there is no module for the encoder: ONNX Runtime runs it, as it does for `detect`."""

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        super().__init__()
        self.device, self.precision = device, precision_of(settings, device)
        self.source, self.quality = resolve(settings.name, settings.revision), Quality()
        self.prompts = None
        if self.precision == "int8":
            self._graph, self._lock = cache(partial(GraphEncoder, self.source, "int8")), Lock()
            return
        self.encoder = load_encoder(self.source, settings.depth)
        if prompts := settings.prompts:
            if not self.encoder.takes_prompts:
                raise UsageError(f"{settings.name}: prompts need W2V-BERT or the wav2vec2 family")
            shape = self.encoder.depth, self.encoder.width
            self.prompts = Prompts(*shape, prompts.plain, prompts.wavelet, prompts.dropout)
        if settings.tuned_layers == "all":
            self.encoder.requires_grad_()
        elif settings.tuned_layers:
            self.encoder.blocks[-settings.tuned_layers :].requires_grad_()
        if self.precision == "bfloat16":  # autocast would convert frozen weights on every call
            for part in self.encoder.blocks.modules():
                if isinstance(part, nn.Linear) and not part.weight.requires_grad:
                    part.bfloat16()
        self.to(device)

    def forward(self, groups: Sequence[Tensor], taps: Collection[Tap]) -> list[dict[Tap, Tensor]]:
        """Read `taps` off each group of `[windows, samples]`."""
        if self.precision == "int8":
            return [self._through_graph(group, taps) for group in groups]
        opened = {tap.layers[0] for tap in taps if tap.form in POOLINGS}
        with autocast(self.device, self.precision):
            if self.prompts is not None:
                outputs = [Encoded(self.encoder(g, self.prompts(g.shape[0]))) for g in groups]
            elif self.encoder.checkpointing and not opened:
                outputs = [Encoded(self.encoder(group)) for group in groups]
            else:
                outputs = self.encoder.encode_groups(groups, opened)
        return [
            {tap: self._read(tap, group, encoded) for tap in taps}
            for group, encoded in zip(groups, outputs, strict=True)
        ]

    def _read(self, tap: Tap, waveforms: Tensor, encoded: Encoded) -> Tensor:
        value: Tensor
        match tap.form:
            case "units" | "steps":
                pooling = POOLINGS[tap.form]
                value = torch.cat([pooling(u.float()) for u in encoded.units[tap.layers[0]]], 1)
            case "cqcc":
                value = _cqcc(tap.preset).forward(waveforms, encoded.layers[0].shape[1])
            case "quality":
                value = self.quality(waveforms)
            case _:
                value = tap.of_layers([encoded.layers[n - 1].float() for n in tap.layers], torch)
        return value

    def _through_graph(self, group: Tensor, taps: Collection[Tap]) -> dict[Tap, Tensor]:
        with self._lock:
            graph = self._graph(frozenset(tap for tap in taps if tap.form != "cqcc"))
        windows = list(map(graph, group.numpy()))
        values = {t: torch.from_numpy(np.concatenate([w[t] for w in windows])) for t in windows[0]}
        for tap in set(taps) - values.keys():
            values[tap] = _cqcc(tap.preset).forward(group, frames_in(group.shape[1]))
        return values
