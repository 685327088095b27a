"""Makes fakes with three Piper voices, which were trained on public-domain recordings.

    pip install piper-tts
    python tools/speak.py spoken

Writes FLAC files and `manifest.csv` to the folder. Files that are there already are kept.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from earwitness.audio.compression import Codec, encode
from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.files import replacing

VOICES = {"en_US-john-medium": 70, "en_US-ljspeech-medium": 50, "en_GB-cori-high": 30}
FLAC = Codec("flac", "flac", (SAMPLE_RATE,))
PHRASES = (
    "My younger brother|The woman from the bank|Nobody in the village|Our usual driver|"
    "A thin, cheerful judge|Half of the orchestra|Your neighbour's child|She|The new chemist",
    "has just borrowed|would rather not touch|keeps asking about|quietly measured|never paid for|"
    "thought of selling|is looking through|should have thrown away|photographed",
    "those yellow boxes|a huge wooden spoon|both passports|the broken garage door|five oranges|"
    "every page of the menu|some very old machines|what was left of the cheese|his own boat",
    "on Thursday evening.|again, didn't you hear?|before the rain began.|without a word!|"
    "while we were asleep.|near the south bridge.|for the third time this year.|, I suppose.",
)


def load_voice(name: str) -> PiperVoice:
    stem = f"en/{name.replace('-', '/')}/{name}.onnx"
    return PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", stem + s) for s in ("", ".json"))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    rng, rows = np.random.default_rng(0), [["path", "label", "system", "speaker", "corpus"]]
    for name, count in VOICES.items():
        voice = load_voice(name)
        for number in range(count):
            text = " ".join(rng.choice(options.split("|")) for options in PHRASES)
            pace = SynthesisConfig(length_scale=rng.uniform(0.85, 1.2))
            if not (path := folder / f"{name}-{number}.flac").exists():
                samples = np.concatenate(
                    [c.audio_float_array for c in voice.synthesize(text, pace)]
                )
                waveform = read_waveform((samples, voice.config.sample_rate))
                with replacing(path) as partial:
                    partial.write_bytes(encode(waveform, FLAC, SAMPLE_RATE))
            rows.append([path.name, "spoof", "piper", name, "piper"])
    with replacing(folder / "manifest.csv") as partial, partial.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main()
