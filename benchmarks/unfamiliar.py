"""Measures how often humans are accused when their whole corpus was left out of training.

    python benchmarks/unfamiliar.py detect-train.csv [MORE.csv...] [--set KEY=VALUE]...

For each corpus, `default-detector` is trained and calibrated on its usual crops less that corpus's,
so cached features serve. It then judges whole clips of that corpus, whose speakers take turns.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import torch
from accuracy import share

from earwitness import Model
from earwitness.corpora.manifest import read_manifest
from earwitness.settings import parse_assignments
from earwitness.training.recipe import load_recipe
from earwitness.training.run import Run
from earwitness.training.sampling import balanced

CORPORA = ["commonvoice", "librispeech", "speechocean762"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    parser.add_argument("--clips", type=int, default=200)
    options = parser.parse_args()
    logging.getLogger("earwitness").setLevel(logging.ERROR)
    manifests = list(map(read_manifest, options.manifests))
    recipe = load_recipe("default-detector", parse_assignments(options.set))
    run = Run(recipe, manifests, [], torch.device("cpu"))
    splits = run.splits
    print("| corpus left out | clips | spoof | bonafide |\n| --- | ---: | ---: | ---: |")
    for corpus in options.corpora:
        own = [clip for clip in manifests[0] if clip.columns["corpus"] == corpus]
        # Its clips that were resynthesised go too.
        voices = {clip.speaker for clip in own} - {""}
        kept = {
            view
            for view in run.views
            if view.clip.columns.get("corpus") != corpus and view.clip.speaker not in voices
        }
        run.splits = [split.keeping(kept) for split in splits]
        with tempfile.TemporaryDirectory() as folder:
            model = Model(run.train(Path(folder)), "cpu")
        paths = [view.clip.path for view in balanced(own, 2 * options.clips, 1)]
        verdicts = [record.verdict for record in model.detect_many(paths)]
        shares = (share([v == verdict for v in verdicts]) for verdict in ("spoof", "bonafide"))
        print(f"| {corpus} | {len(paths)} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
