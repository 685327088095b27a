"""A picture of each recording's window scores and voices over its spectrogram."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from earwitness.audio.decoding import Recording
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.errors import UsageError
from earwitness.evaluation.calibration import Calibration
from earwitness.extras import needing
from earwitness.files import write_figure
from earwitness.inference.detection import Detection
from earwitness.inference.inputs import Input
from earwitness.inference.judging import VERDICTS
from earwitness.tables.text import figure_text

MOST_RECORDINGS = 8
SUFFIXES = (".png", ".pdf", ".svg")
DOTS_AN_INCH = 110
COLUMNS = 1200
FFT_SAMPLES = 512
RANGE_DB = 75
IGNORED = "#8a8f9c"
COLOURS = {"accept": "#1a7f4b", "uncertain": "#c98a00", "reject": "#c62828"}


def size_inches(recordings: int) -> tuple[float, float]:
    return 10, 3.2 * recordings


def check(path: Path, recordings: int) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path}: a plot's name must end in {', '.join(SUFFIXES)}")
    if recordings > MOST_RECORDINGS:
        raise UsageError(f"a plot holds at most {MOST_RECORDINGS} recordings, not {recordings}")
    _figure_class()


def _figure_class() -> Any:
    with needing("plots", "--plot"):
        from matplotlib.figure import Figure
    return Figure


def draw(
    path: Path,
    items: Sequence[Input],
    records: Sequence[Detection],
    calibration: Calibration,
) -> None:
    check(path, len(records))
    figure = _figure_class()(size_inches(len(records)), layout="constrained")
    panels = figure.subfigures(len(records), squeeze=False)[:, 0]
    for panel, item, record in zip(panels, items, records, strict=True):
        heights = [4, min(4, len(record.voices) or 1), 4]
        scores, voices, sound = panel.subplots(3, sharex=True, height_ratios=heights)
        score = "" if record.score is None else f" ({record.score:+.1f})"
        name = figure_text(Path(record.path).name)
        name += f", track {record.track}" if record.track and record.tracks > 1 else ""
        scores.set_title(f"{name}: {record.verdict}{score}", loc="left")
        _draw_scores(scores, record, calibration)
        _draw_voices(voices, record)
        if record.seconds and not record.error:
            track = replace(item, options=item.options | {"track": record.track})
            power = _spectrogram(track.recording(), record.seconds)
            extent = 0, record.seconds, 0, SAMPLE_RATE / 2000
            shades = {"cmap": "magma", "vmin": power.max() - RANGE_DB}
            sound.imshow(power, origin="lower", aspect="auto", extent=extent, **shades)
        sound.set(xlabel="Seconds", ylabel="kHz")
    write_figure(path, figure, DOTS_AN_INCH)


def _draw_scores(axes: Any, record: Detection, calibration: Calibration) -> None:
    windows = [window for window in record.windows if window.track == record.track]
    axes.bar(
        [window.start for window in windows],
        [window.score for window in windows],
        [window.end - window.start for window in windows],
        align="edge",
        alpha=0.75,
        color=[COLOURS[calibration.decide(window.score)] for window in windows] or None,
    )
    axes.axhline(0, color="black", linewidth=0.6)
    for threshold, label in (
        (calibration.accept_above, "bonafide above"),
        (calibration.reject_below, "spoof below"),
    ):
        if threshold is not None:
            axes.axhline(threshold, color="black", linestyle="--", linewidth=1)
            where = axes.get_yaxis_transform()
            axes.text(1.005, threshold, label, transform=where, va="center", fontsize="small")
    axes.set_ylabel("Score")


def _draw_voices(axes: Any, record: Detection) -> None:
    """A lane for each, in its verdict's colour, with the findings drawn over it."""
    tones = {VERDICTS[decision]: colour for decision, colour in COLOURS.items()}
    for voice in record.voices:
        spans = [(turn.start, turn.end - turn.start) for turn in voice.turns]
        colour = IGNORED if voice.ignored else tones[voice.verdict]
        axes.broken_barh(spans, (voice.voice - 0.35, 0.7), color=colour)
    for one in record.findings:
        span = [(one.start, one.end - one.start)]
        axes.broken_barh(span, (one.voice - 0.45, 0.9), facecolor=COLOURS["reject"], edgecolor="k")
    numbers = [voice.voice for voice in record.voices]
    axes.set(yticks=numbers, ylim=(len(numbers) + 0.6, 0.4), ylabel="Voice")


def _spectrogram(recording: Recording, seconds: float) -> np.ndarray:
    """`[bins, columns]` in dB. A long recording is sampled, so the picture's size is fixed."""
    hop = max(64, round(seconds * SAMPLE_RATE / COLUMNS))
    columns, pending, start = [np.zeros(FFT_SAMPLES)], np.zeros(0), 0
    for block in recording:
        pending = np.append(pending, block)
        while start + FFT_SAMPLES <= len(pending):
            columns.append(pending[start : start + FFT_SAMPLES].copy())
            start += hop
        used = min(start, len(pending))
        pending, start = pending[used:], start - used
    columns += columns[:1] * (round(seconds * SAMPLE_RATE / hop) - len(columns))  # a short track
    return 20 * np.log10(np.abs(np.fft.rfft(np.hanning(FFT_SAMPLES) * columns)).T + 1e-7)
