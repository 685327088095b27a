"""Looks at the data before training: faults stop the run, and flattering data get a warning."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from earwitness.audio.decoding import Recording
from earwitness.audio.speech import FRAME_SAMPLES
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.corpora.manifest import Clip
from earwitness.errors import AudioError, DataError
from earwitness.evaluation.metrics import eer
from earwitness.tables.table import examples
from earwitness.training.sampling import grouped
from earwitness.training.views import Viewer

log = logging.getLogger("earwitness")
CLIPS_PER_CLASS = 150
SILENCE_DB = 40
SUSPICIOUS_EER = 0.3
FEWEST_FOR_SHORTCUTS = 10
CUES = ("leading and trailing silence", "duration", "loudness", "sample rate")


def require_fit(clips: Sequence[Clip], task: str, source: object) -> None:
    column = "label" if task == "detection" else "speaker"
    if blank := [clip.id for clip in clips if not getattr(clip, column)]:
        raise DataError(f"{source}: {len(blank)} clips have no {column}: {_some(blank)}")
    if missing := [clip.path for clip in clips if not clip.path.is_file()]:
        raise DataError(f"{source}: {len(missing)} files are missing: {_some(missing)}")


def require_readable(clips: Sequence[Clip]) -> None:
    def fault(clip: Clip) -> str | None:
        try:
            next(iter(Recording(clip.source)), None)
        except AudioError as error:
            return str(error)
        return None

    with ThreadPoolExecutor() as pool:
        if faults := list(filter(None, pool.map(fault, clips))):
            raise DataError(f"{len(faults)} clips are not audio: {_some(faults)}")


def warn_of_overlap(train: Sequence[Clip], dev: Sequence[Clip], viewer: Viewer) -> None:
    """Clips are compared by their bytes, so a copy under another name is found."""
    if not dev:
        return
    heard, speakers = {viewer.digest(c) for c in train}, {c.speaker for c in train} - {""}
    overlaps = {
        "clips": [clip.id for clip in dev if viewer.digest(clip) in heard],
        "speakers": sorted({clip.speaker for clip in dev} & speakers),
    }
    for kind, shared in overlaps.items():
        if shared:
            log.warning(
                "training and development data overlap in %d %s (%s), so development error "
                "rates and thresholds will be too hopeful",
                *(len(shared), kind, _some(shared)),
            )


def shortcuts(clips: Sequence[Clip]) -> dict[str, float]:
    """The EER of each of `CUES` alone, in its better direction, on a sample of each class."""
    classes = [members[:CLIPS_PER_CLASS] for members in grouped(clips, lambda clip: clip.label)]
    if len(classes) != 2 or min(map(len, classes)) < FEWEST_FOR_SHORTCUTS:
        return {}
    one, other = (np.array([_cues(clip) for clip in members]) for members in classes)
    rng = np.random.default_rng(0)  # breaks ties, which the official EER counts as errors
    one, other = (values + rng.normal(0, 1e-6, values.shape) for values in (one, other))
    rates = (eer(a, b) for a, b in zip(one.T, other.T, strict=True))
    return {cue: min(rate, 1 - rate) for cue, rate in zip(CUES, rates, strict=True)}


def warn_of_shortcuts(clips: Sequence[Clip]) -> None:
    for cue, rate in shortcuts(clips).items():
        if rate <= SUSPICIOUS_EER:
            log.warning(
                "%s alone separates the training classes (EER %.0f %%); a model may learn that "
                "in place of the voice",
                *(cue, 100 * rate),
            )


def _cues(clip: Clip) -> tuple[float, float, float, float]:
    recording = Recording(clip.source)
    waveform = np.concatenate([*recording, np.zeros(FRAME_SAMPLES, np.float32)])
    frames = waveform[: len(waveform) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    levels_db = 10 * np.log10(np.mean(frames**2, axis=1) + 1e-12)
    loud = np.flatnonzero(levels_db > levels_db.max() - SILENCE_DB)
    silence = (len(frames) - 1 - loud[-1] + loud[0]) * FRAME_SAMPLES / SAMPLE_RATE
    return float(silence), recording.seconds, float(levels_db[loud].mean()), recording.rate_hz


def _some(items: Sequence[object]) -> str:
    return examples(items, len(items))
