"""Measures what `adapt` gains on a corpus that training never heard.

    python benchmarks/adapting.py CORPUS [--corpora NAME...] [--set KEY=VALUE]...

`default-detector` is trained without those corpora of `detect-train`. Each is then split in two,
with no generator or speaker in both halves. A model that is adapted on one half judges the other.
"""

import argparse
import logging
import tempfile
from dataclasses import asdict
from pathlib import Path

import torch
from accuracy import VERDICTS, called, error_rate, of

from earwitness import load
from earwitness.corpora.manifest import Clip, read_manifest
from earwitness.settings import parse_assignments
from earwitness.tables.rendering import Grid, markdown
from earwitness.training.folds import assign_folds
from earwitness.training.recipe import load_recipe
from earwitness.training.run import Run

CPU = torch.device("cpu")


def judged(model: Path, clips: list[Clip]) -> list[dict]:
    records = load(model).detect_many([clip.path for clip in clips])
    return [asdict(r) | {"label": clip.label} for r, clip in zip(records, clips, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--corpora", nargs="+", default=["e1tts", "google-demos"])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    logging.getLogger("earwitness").setLevel(logging.ERROR)
    clips, dev = (read_manifest(options.corpus / f"{n}.csv") for n in ("detect-train", "wild-dev"))
    recipe, rows = load_recipe("default-detector", parse_assignments(options.set)), []
    others = [clip for clip in clips if clip.columns["corpus"] not in options.corpora]
    with tempfile.TemporaryDirectory() as folder:
        Run(recipe, [others], dev, CPU).train(base := Path(folder, "base"))
        adapt = load_recipe("adapt", {"warm_start.model": str(base)})
        for corpus in options.corpora:
            own = [clip for clip in clips if clip.columns["corpus"] == corpus]
            fold_of = assign_folds(own, 2)
            for half in range(2):
                heard, unheard = ([c for c in own if fold_of[c] == n] for n in (half, 1 - half))
                Run(adapt, [heard], [], CPU).train(adapted := Path(folder, f"{corpus}-{half}"))
                for name, model in ("before", base), ("after", adapted):
                    records = judged(model, unheard)
                    shares = [called(of(records, a), b, bounds=False) for a, b in VERDICTS.values()]
                    rows.append(
                        [f"{corpus}, half {half + 1}, {name}", error_rate(records), *shares]
                    )
    print(markdown(Grid("Adapting", ["corpus", "EER", *VERDICTS], rows)))


if __name__ == "__main__":
    main()
