"""Puts humans and fakes alike through real programs that augmentation imitates too loosely.

    PYTHONPATH=benchmarks python tools/process.py CORPUS processed

Writes FLAC files and `manifest.csv` to the folder, from `detect-train`. Files that are there
already are kept. `benchmarks/conditions.py` says what this needs.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from conditions import Surroundings, ffmpeg, rnnoise, white
from derived_clips import derived

from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.corpora.manifest import Clip, read_manifest, write_manifest
from earwitness.hardware import usable_cores
from earwitness.prefetching import prefetched
from earwitness.training.sampling import balanced

LONGEST_SAMPLES = 5 * SAMPLE_RATE


def suppressed(sound: Waveform, around: Surroundings, rng: np.random.Generator) -> Waveform:
    snr_db = rng.uniform(5, 35)
    noise = around.under("noise", snr_db) if rng.random() < 0.7 else white(snr_db)
    return rnnoise(noise(sound, rng), rng)


def shifted(sound: Waveform, _: Surroundings, rng: np.random.Generator) -> Waveform:
    change = f"{rng.choice(['pitch', 'pitch', 'tempo'])}={rng.uniform(0.78, 1.25):.2f}"
    return ffmpeg(f"-af rubberband={change}")(sound, rng)


METHODS = {"rnnoise": (suppressed, 1400), "rubberband": (shifted, 600)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    clips = read_manifest(options.corpus / "detect-train.csv")
    around = Surroundings(options.corpus, test=False)

    def made(job: tuple[str, Clip]) -> Clip:
        method, clip = job

        def change(sound: Waveform, rng: np.random.Generator) -> Waveform:
            return METHODS[method][0](sound[:LONGEST_SAMPLES], around, rng)

        copy = derived(clip, options.folder, method, change)
        return replace(copy, columns={"corpus": f"processed-{method}"})

    jobs = [(m, v.clip) for m, (_, count) in METHODS.items() for v in balanced(clips, count, 1)]
    write_manifest(options.folder / "manifest.csv", list(prefetched(made, jobs, usable_cores())))


if __name__ == "__main__":
    main()
