"""Makes fakes that differ from human clips only in having been resynthesised.

    pip install pyworld "setuptools<81"
    python tools/resynthesise.py detect-train.csv resynthesised

Writes FLAC files and `manifest.csv` to the folder. Files that are there already are kept.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from derived_clips import derived
from scipy.signal import resample_poly

from earwitness.audio.spectra import FFT_SAMPLES
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.corpora.manifest import read_manifest, write_manifest
from earwitness.encoders.filterbank import Filterbank
from earwitness.progress import progress
from earwitness.training.sampling import balanced

LONGEST_SAMPLES = 7 * SAMPLE_RATE // 2


@cache
def mimi_model() -> torch.nn.Module:
    from transformers import MimiModel

    return MimiModel.from_pretrained("kyutai/mimi").eval()  # CC BY 4.0


def mimi(waveform: Waveform, rng: np.random.Generator) -> np.ndarray:
    """A neural codec of the kind that speech language models speak through."""
    samples = torch.tensor(resample_poly(waveform / np.abs(waveform).max() / 2, 3, 2))
    codes = mimi_model().encode(samples[None, None], num_quantizers=int(rng.choice([8, 16, 32])))
    return resample_poly(mimi_model().decode(codes.audio_codes).audio_values[0, 0].numpy(), 2, 3)


def world(waveform: Waveform, rng: np.random.Generator) -> np.ndarray:
    import pyworld

    pitch, envelope, aperiodicity = pyworld.wav2world(waveform.astype(np.float64), SAMPLE_RATE)
    return pyworld.synthesize(pitch * rng.uniform(0.9, 1.1), envelope, aperiodicity, SAMPLE_RATE)


def griffin_lim(waveform: Waveform, rng: np.random.Generator) -> np.ndarray:
    """From 80 mel bands back to a waveform, with a phase that is found by iteration."""
    shape = {"n_fft": FFT_SAMPLES, "hop_length": 128, "window": torch.hann_window(FFT_SAMPLES)}
    bands = Filterbank().triangles.T
    magnitude = torch.stft(torch.tensor(waveform), **shape, return_complex=True).abs()
    magnitude = (torch.linalg.pinv(bands, rtol=1e-3) @ bands @ magnitude).clamp(min=0)
    spectrum = torch.tensor(np.exp(2j * np.pi * rng.random(magnitude.shape)), dtype=torch.cfloat)
    for _ in range(30):
        samples = torch.istft(magnitude * spectrum.sgn(), **shape, length=len(waveform))
        spectrum = torch.stft(samples, **shape, return_complex=True)
    return samples.numpy()


METHODS = {"mimi": (mimi, 500), "world": (world, 120), "griffin-lim": (griffin_lim, 120)}


def of_middle(method: Callable, waveform: Waveform, rng: np.random.Generator) -> np.ndarray:
    start = max(0, len(waveform) - LONGEST_SAMPLES) // 2
    return method(waveform[start:][:LONGEST_SAMPLES], rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    humans = [clip for clip in read_manifest(arguments.manifest) if clip.label == "bonafide"]
    made = []
    for system, (method, count) in METHODS.items():
        with progress(system, count, "clips") as advance, torch.no_grad():
            for view in balanced(humans, 2 * count, 1):
                copy = derived(view.clip, arguments.folder, system, partial(of_middle, method))
                columns = {"corpus": f"resynthesised-{system}"}
                made.append(replace(copy, label="spoof", system=system, columns=columns))
                advance(1)
    write_manifest(arguments.folder / "manifest.csv", made)


if __name__ == "__main__":
    main()
