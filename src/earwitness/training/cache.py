"""Frozen features on disk, keyed by audio content, preprocessing, encoder and precision."""

import hashlib
import math
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from filelock import FileLock
from safetensors.torch import load, save
from torch import Tensor

from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.errors import DataError
from earwitness.files import checksum, replacing
from earwitness.models.encoder_settings import EncoderSettings
from earwitness.models.taps import QUALITY, SPARSE_STEP, Tap
from earwitness.networks.backbone import Backbone, precision_of, tensor_batcher
from earwitness.pretrained.sources import resolve
from earwitness.progress import progress
from earwitness.training.team import ALONE, Team
from earwitness.training.views import View, Viewer

LAYOUT = 2  # raise it when the same window would be stored with other values
FRAMES_PER_SECOND = 50
CHECKSUM_BYTES = len(checksum())
SPARE_BYTES = 200_000_000
SIZING_VIEWS = 24
TALLY_FILE = ".bytes"


class FeatureCache:
    """A file for each view and tap, with a tensor for each window: safetensors, then a checksum.

    Frames are kept in bfloat16, whose range no encoder exceeds. When room is needed, the files
    that were used longest ago go first.
    """

    def __init__(
        self,
        folder: Path,
        cap_gb: float,
        encoder: EncoderSettings,
        viewer: Viewer,
        device: torch.device,
    ) -> None:
        self.folder, self.cap_gb, self.viewer = folder, cap_gb, viewer
        self.encoder, self.device = encoder, device
        self.source = resolve(encoder.name, encoder.revision)
        self._identity = f"{LAYOUT} {self.source.identity} {precision_of(encoder, device)}".encode()

    def key(self, view: View) -> str:
        return hashlib.sha256(self._identity + self.viewer.identity(view)).hexdigest()[:32]

    def path(self, key: str, tap: Tap) -> Path:
        return self.folder / key[:2] / f"{key}.{tap.name}.features"

    def read(self, key: str, tap: Tap) -> list[Tensor]:
        """`[frames, size]` for each window."""
        path = self.path(key, tap)
        try:
            data = path.read_bytes()
            stored, written = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
            if checksum(stored).encode() != written:
                raise OSError("it fails its check")
        except OSError as error:
            path.unlink(missing_ok=True)
            raise DataError(f"{path}: lost from the cache ({error}); run this again") from None
        windows = load(stored)
        return [windows[str(index)] for index in range(len(windows))]

    def fill(self, views: Sequence[View], taps: Collection[Tap], team: Team = ALONE) -> None:
        """Encode, once each, the views that lack some tap. A team's members share them out."""
        taps = {*taps, QUALITY}
        keys = [self.key(view) for view in views]
        missing = {
            key: view
            for key, view in zip(keys, views, strict=True)
            if sum(_touch(self.path(key, tap)) for tap in taps) < len(taps)
        }
        if missing:
            self._make_room(self.estimate_bytes(list(missing.values()), taps), set(keys))
        if own := {k: view for k, view in missing.items() if int(k, 16) % team.size == team.rank}:
            self._encode(own, taps)
        team.wait()

    def estimate_bytes(self, views: Sequence[View], taps: Collection[Tap]) -> float:
        sample = views[:: max(1, len(views) // SIZING_VIEWS)]
        lengths = [len(window) for view in sample for window in self.viewer(view)]
        frames = sum(lengths) / SAMPLE_RATE * FRAMES_PER_SECOND
        width = self.source.width
        sizes = {"statistics": len(lengths) * 8 * width, "cqcc": frames * 4 * 60, "quality": 0}
        sizes["units"] = len(lengths) * 16 * self.source.units
        sizes["sparse"] = frames * 2 * width / SPARSE_STEP
        each = sum(sizes.get(tap.form, frames * 2 * width) / len(sample) + 200 for tap in taps)
        return each * len(views)

    def _make_room(self, needed: float, in_use: set[str]) -> None:
        """A tally of the bytes spares most fills a listing of the whole cache. It can only be too
        high, and each listing sets it right."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            tally, total = self.folder / TALLY_FILE, math.inf
            with suppress(OSError, ValueError):
                total = int(tally.read_text()) + 2 * needed  # an estimate may be low
            free = shutil.disk_usage(self.folder).free - SPARE_BYTES
            if total > self.cap_gb * 1e9 or needed > free:
                total = self._evict(needed, in_use) + 2 * needed
            tally.write_text(str(round(total)))

    def _evict(self, needed: float, in_use: set[str]) -> float:
        """The bytes that are left."""
        held, others = 0, []
        for path in self.folder.glob("??/[!.]*"):
            try:
                status = path.stat()
            except FileNotFoundError:  # another process is filling the cache too
                continue
            if (key := path.name.partition(".")[0]) in in_use:
                held += status.st_size
            elif len(key) == 32:
                others.append((status.st_mtime, status.st_size, str(path)))
        evictable = sum(size for _, size, _ in others)
        disk = shutil.disk_usage(self.folder).free - SPARE_BYTES + evictable
        room = min(self.cap_gb * 1e9 - held, disk)
        if needed > room:
            raise DataError(
                f"{self.folder}: these features need about {(held + needed) / 1e9:.2f} GB, but "
                f"cache.gigabytes is {self.cap_gb:g} and the disk has room for "
                f"{(held + disk) / 1e9:.1f}. Raise it, move cache.folder, use fewer layers or a "
                "head that reads pooled statistics, or set cache.enabled=false."
            )
        for _, size, name in sorted(others):
            if evictable <= room - needed:
                break
            Path(name).unlink(missing_ok=True)
            evictable -= size
        return held + evictable

    def encoded(
        self, views: Sequence[View], taps: Collection[Tap]
    ) -> Iterator[tuple[View, list[dict[Tap, Tensor]]]]:
        """Each view's windows as the cache would hold them, in order. Nothing is stored."""
        depth = max(layer for tap in taps for layer in (1, *tap.layers))
        backbone = Backbone(self.encoder.model_copy(update={"depth": depth}), self.device)

        def compute(groups: list[Tensor]) -> list[list[dict[Tap, Tensor]]]:
            return [
                [{tap: _stored(tap, values[tap][n]) for tap in taps} for n in range(len(group))]
                for group, values in zip(groups, backbone(groups, taps), strict=True)
            ]

        def read(view: View) -> Iterator[tuple[None, Waveform]]:
            return ((None, window) for window in self.viewer(view))

        with progress("Encoding", len(views), "clips") as advance:
            for view, windows in tensor_batcher(compute, self.device).map(read, views):
                yield view, [window for _, window in windows]
                advance(1)

    def _encode(self, views: dict[str, View], taps: Collection[Tap]) -> None:
        for view, windows in self.encoded(list(views.values()), taps):
            for tap in taps:
                data = save({str(n): window[tap] for n, window in enumerate(windows)})
                with replacing(self.path(self.key(view), tap), synced=False) as partial:
                    partial.write_bytes(data + checksum(data).encode())


def _stored(tap: Tap, values: Tensor) -> Tensor:
    kinds = dict.fromkeys(("frames", "sparse", "layer-mean"), torch.bfloat16)
    kind = (kinds | {"units": torch.float16}).get(tap.form, torch.float32)
    return values.to("cpu", kind, copy=True, memory_format=torch.contiguous_format)


def _touch(path: Path) -> bool:
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True
