"""Time a study of two back ends and three seeds against six separate runs without a cache.

    python benchmarks/study.py

The separate runs are what a shell loop would do: train, then detect on the test list, with each
AASIST run starting from the MHFA model of its seed. They run in this process, so they are not
charged for starting Python twelve times. One epoch is the case that favours them most, since they
encode the training data in every epoch. The audio is noise: time does not depend on what is said.
"""

import argparse
import json
import logging
import tempfile
import time
import wave
from pathlib import Path

import numpy as np
import torch

import earwitness
from earwitness.corpora.manifest import read_manifest
from earwitness.networks.backbone import Backbone
from earwitness.studies.spec import load_spec
from earwitness.studies.study import run_study
from earwitness.tables import write_csv
from earwitness.training.recipe import load_recipe
from earwitness.training.run import Run, train
from earwitness.training.views import View

SEEDS = (42, 1234, 2025)
SAMPLES = 19_200


def write_list(folder, name, clips, random):
    for number in range(clips):
        with wave.open(str(folder / f"{name}{number}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(random.normal(0, 3000, SAMPLES).astype("<i2").tobytes())
    rows = ([f"{name}{n}.wav", ("bonafide", "spoof")[n % 2]] for n in range(clips))
    write_csv(folder / f"{name}.csv", ["path", "label"], rows)
    return folder / f"{name}.csv"


def one_pass(lists, keys):
    training, dev, test = map(read_manifest, lists.values())
    run = Run(load_recipe("frozen-mhfa", keys), [training], dev, torch.device("cpu"))
    run.cache.fill([*run.views, *map(View, test)], run.taps)


def study(lists, keys, output):
    outcome = run_study(load_spec("objective", lists | keys), output, device="cpu")
    assert len(outcome.rows) == 2 * len(SEEDS) and not outcome.failures


def separate_runs(lists, keys, folder):
    for seed in SEEDS:
        start = {}
        for name in "frozen-mhfa", "frozen-aasist":
            recipe = load_recipe(name, keys | start | {"seed": seed, "cache.enabled": False})
            output = folder / f"{name}-{seed}"
            train(recipe, [lists["train"]], lists["dev"], output, device="cpu")
            list(earwitness.load(output, device="cpu").detect_many([lists["test"]]))
            start = {"warm_start.model": str(output)}


def measured(work, *arguments):
    """Seconds, and the windows that went through the encoder."""
    counts, forward = [], Backbone.forward

    def counting(self, groups, taps):
        counts.append(sum(map(len, groups)))
        return forward(self, groups, taps)

    Backbone.forward, start = counting, time.perf_counter()
    work(*arguments)
    Backbone.forward = forward
    return {"seconds": round(time.perf_counter() - start, 1), "windows_encoded": sum(counts)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--clips", type=int, default=64, help="half train, a quarter each dev, test"
    )
    parser.add_argument("--encoder", default="w2v-bert-2.0")
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=1)
    options = parser.parse_args()
    logging.getLogger("earwitness").setLevel(logging.ERROR)
    keys = {
        "encoder.name": options.encoder,
        "encoder.depth": options.depth,
        "epochs": options.epochs,
        "windows.samples": SAMPLES,
    }
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)

        def cached(cache):
            return keys | {"cache.folder": folder / cache}

        shares = {"train": 2, "dev": 4, "test": 4}
        few = {part: write_list(folder, f"few-{part}", 4, random) for part in shares}
        lists = {p: write_list(folder, p, options.clips // n, random) for p, n in shares.items()}
        warm_up = load_spec("objective", few | cached("warm-up") | {"seed": 0})
        run_study(warm_up, folder / "warm-up-study", device="cpu")  # downloads and imports

        results = {
            "encoder_pass": measured(one_pass, lists, cached("first")),
            "heads_and_report": measured(study, lists, cached("first"), folder / "heads"),
            "study": measured(study, lists, cached("second"), folder / "study"),
            "separate_runs": measured(separate_runs, lists, keys, folder),
        }
    ratio = results["study"]["seconds"] / results["separate_runs"]["seconds"]
    summary = vars(options) | {"threads": torch.get_num_threads()} | results
    print(json.dumps(summary | {"study_over_separate_runs": round(ratio, 2)}, indent=1))


if __name__ == "__main__":
    main()
