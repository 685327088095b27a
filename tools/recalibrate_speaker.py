"""Sets a speaker head's thresholds as `default-speaker` would, and leaves its embeddings alone.

python tools/recalibrate_speaker.py MODEL OUTPUT DEV.csv... [--set KEY=VALUE]...
"""

import argparse
from pathlib import Path

import numpy as np

from earwitness import load
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.corpora.manifest import read_manifest
from earwitness.models.config import ModelConfig
from earwitness.models.folder import StoredModel, prefixed, write_model
from earwitness.settings import parse_assignments
from earwitness.training.augmentation import Augmenter
from earwitness.training.finishing import calibrated_speaker
from earwitness.training.plan import heard_through_channels
from earwitness.training.recipe import load_recipe
from earwitness.training.views import Viewer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("output", type=Path)
    parser.add_argument("dev", type=Path, nargs="+")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    model = load(options.model)
    recipe = load_recipe("default-speaker", parse_assignments(options.set))
    viewer = Viewer(recipe.windows, recipe.data.crop, Augmenter(recipe.augment))
    views = heard_through_channels(recipe, [c for dev in options.dev for c in read_manifest(dev)])
    voices = model.embed_many((np.concatenate([*viewer.whole(v)]), SAMPLE_RATE) for v in views)
    heard = [(v, e.vector, e.speech_seconds) for v, e in zip(views, voices, strict=True)]
    views, vectors, seconds = zip(*(row for row in heard if row[2]), strict=True)
    likeness = recipe.calibration.likeness if model.speaker.sketch else 0
    settings = recipe.calibration.model_copy(update={"likeness": likeness})
    speaker = calibrated_speaker(
        model.speaker.network, None, settings, views, np.array(vectors), np.array(seconds)
    )
    config = ModelConfig(name=options.output.name, speaker=speaker)
    tensors = prefixed("speaker.", model.stored.under("speaker."))
    write_model(options.output, StoredModel(config, tensors))


if __name__ == "__main__":
    main()
