"""The path that published detectors take: transformers, which they run in float32 at 24 layers.

    python benchmarks/stock.py LAYERS float32|bfloat16 FILE...

Files are cut into 4 s windows, the last one shorter, and go through four at a time. The head is a
mean, which costs less than any real one.
"""

import sys

import torch
import transformers
from transformers import AutoFeatureExtractor, Wav2Vec2BertModel

from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.pretrained.sources import resolve

WINDOW_SAMPLES, BATCH = 4 * SAMPLE_RATE, 4


def main() -> None:
    source, (layers, precision, *files) = resolve("w2v-bert-2.0"), sys.argv[1:]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    extractor = AutoFeatureExtractor.from_pretrained(source.name, revision=source.revision)
    model = Wav2Vec2BertModel.from_pretrained(
        source.name, revision=source.revision, num_hidden_layers=int(layers), dtype=precision
    ).eval()
    windows = [
        waveform[start : start + WINDOW_SAMPLES]
        for waveform in map(read_waveform, files)
        for start in range(0, len(waveform) - SAMPLE_RATE // 10, WINDOW_SAMPLES)
    ]
    windows.sort(key=len)  # so that little of its time goes into padding
    with torch.inference_mode():
        for start in range(0, len(windows), BATCH):
            batch = windows[start : start + BATCH]
            inputs = extractor(batch, sampling_rate=SAMPLE_RATE, return_tensors="pt")
            print(model(**inputs.to(model.dtype)).last_hidden_state.mean((1, 2)).tolist())


if __name__ == "__main__":
    main()
