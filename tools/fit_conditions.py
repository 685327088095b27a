"""Fits the probe that names a recording's conditions, on training clips that are degraded here.

    python tools/fit_conditions.py CORPUS

It rewrites `models/conditions.safetensors`, and prints how often each condition is named for
speakers and generators that it was not fitted on.
"""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from earwitness.audio import degradations
from earwitness.audio.decoding import read_waveform
from earwitness.audio.windows import Windowing, windows
from earwitness.corpora.manifest import Clip, read_manifest
from earwitness.hardware import usable_cores
from earwitness.models import conditions
from earwitness.models.taps import taps_of, unit_inputs, whole_and_halves
from earwitness.prefetching import prefetched
from earwitness.pretrained.sources import resolve
from earwitness.runtime.graph_encoder import GraphEncoder
from earwitness.training.augmentation import Augmenter, AugmentSettings
from earwitness.training.folds import assign_folds
from earwitness.training.sampling import balanced

CLIPS, CHANCE, RIDGE = 3600, 0.16, 0.5
WRONGLY_NAMED = 0.01  # of the held-out windows that lack a condition


def main(corpus: Path) -> None:
    clips = [v.clip for v in balanced(read_manifest(corpus / "detect-train.csv"), CLIPS, 1)]
    taps = taps_of(conditions.HEAD, 4)
    encoder = GraphEncoder(resolve("w2v-bert-2.0"), "int8", taps)
    lists = {"rooms": "rooms", "noises": "noise", "tunes": "music"}
    sources = {key: corpus / f"{name}.csv" for key, name in lists.items()}

    def augmenter(**settings: object) -> Augmenter:
        return Augmenter(AugmentSettings(**sources, **settings))

    def overlapped(sound: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        other = read_waveform(clips[rng.integers(len(clips))].path)
        return degradations.under(sound, other, rng.uniform(0, 10))

    changes = {
        "overlapping_speech": overlapped,
        "reverberant": augmenter(room=1),
        "music": augmenter(music=1),
        "noisy": augmenter(noise=1, snr_db=(3, 15)),
        "clipped": lambda sound, rng: degradations.clipped(sound, rng.uniform(0.02, 0.25)),
    }
    channel = augmenter(equalise=0.2, codec=0.5, codecs=("opus", "mp3", "mulaw", "mulaw", "g726"))

    def heard(numbered: tuple[int, Clip]) -> tuple[Clip, np.ndarray, list[bool]] | None:
        rng, clip = np.random.default_rng(numbered[0]), numbered[1]
        sound = read_waveform(clip.path)[:64_000]
        drawn = [name for name in changes if rng.random() < CHANCE]
        for name in drawn:
            sound = changes[name](sound, rng)
        for window in windows([channel(sound, rng)], Windowing()):
            values = encoder(window.samples)
            spans = whole_and_halves(np.concatenate([values[tap] for tap in taps]), spans=1)
            row = unit_inputs(spans.swapaxes(0, 1), means=False)[0]
            return clip, row, [name in drawn for name in conditions.NAMES]
        return None

    found = filter(None, prefetched(heard, enumerate(clips), usable_cores()))
    kept, rows, truth = zip(*found, strict=True)
    inputs, truth, fold_of = np.array(rows), np.array(truth), assign_folds(kept, 5)
    held_out = np.array([fold_of[clip] == 0 for clip in kept])
    mean, deviation = inputs.mean(0), inputs.std(0) + 0.01
    inputs = (inputs - mean) / deviation
    fitted, targets = inputs[~held_out], truth[~held_out] - truth[~held_out].mean(0)
    gram = fitted @ fitted.T + RIDGE * inputs.shape[1] * np.eye(len(fitted), dtype=np.float32)
    weight = (np.linalg.solve(gram, targets).T @ fitted).astype(np.float32)
    outputs, truth, bias = inputs[held_out] @ weight.T, truth[held_out], []
    print("| Condition | Named where it is, % | Windows |\n|---|--:|--:|")
    for name, own, present in zip(conditions.NAMES, outputs.T, truth.T, strict=True):
        bias.append(-np.quantile(own[~present], 1 - WRONGLY_NAMED))
        print(f"| {name} | {100 * (own[present] + bias[-1] > 0).mean():.0f} | {present.sum()} |")
    tensors = {"standardise.mean": mean, "standardise.deviation": deviation}
    tensors |= {"output.weight": weight, "output.bias": np.array(bias)}
    stored = {f"heads.0.{name}": np.array(t, np.float32, order="C") for name, t in tensors.items()}
    save_file(stored, conditions.WEIGHTS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
