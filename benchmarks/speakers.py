"""Measures a speaker head's errors, through the same path as `verify`.

    python benchmarks/speakers.py CORPUS RESULTS [--model M] [lists] [shared]

CORPUS holds the model card's speaker lists. RESULTS keeps scores. `conditions.py` says what else
the shared backgrounds need.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
from conditions import Surroundings
from processes import EARWITNESS, timed

from earwitness import Model, load
from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.corpora.manifest import read_manifest
from earwitness.corpora.trials import read_trials
from earwitness.evaluation.metrics import cllr, eer
from earwitness.files import write_text
from earwitness.models.speaker_scores import pair_scores
from earwitness.tables.rendering import Grid, markdown

LISTS = [
    *(f"speaker-dev-{name}" for name in ("studio", "emotion", "phone")),
    *(f"speaker-test{name}" for name in ("", "-multilingual", "-phrase", "-studio")),
    "bilingual",
]
HEADER = ["true pairs + strangers", "EER", "Cllr", "strangers accepted", "true pairs rejected"]
HEADER += ["true pairs accepted", "strangers rejected"]
SHARED_STEP, SHARED_SECONDS = 3, 8


def figures(model: Model, same: np.ndarray, other: np.ndarray) -> list[str]:
    decide = np.vectorize(model.speaker.calibration.decide)
    cases = (other, "accept"), (same, "reject"), (same, "accept"), (other, "reject")
    shares = [f"{100 * np.mean(decide(scores) == decision):.2f}" for scores, decision in cases]
    counts = f"{len(same):,} + {len(other):,}"
    return [counts, f"{100 * eer(same, other):.1f}", f"{cllr(same, other):.2f}", *shares]


def by_list(options: argparse.Namespace, model: Model) -> Iterator[list[str]]:
    for name in LISTS:
        clips = read_manifest(options.corpus / f"{name}.csv")
        trials = options.corpus / f"{name}-trials.txt"
        if not trials.exists():
            trials, pairs = options.results / trials.name, combinations(clips, 2)
            lines = (f"{a.speaker == b.speaker:d} {a.listed} {b.listed}\n" for a, b in pairs)
            write_text(trials, "".join(lines))
        if not (output := options.results / model.version / f"{name}.jsonl").exists():
            places = "--trials", trials, "--root", options.corpus, "-o", output
            timed(EARWITNESS, "verify", *places, "--model", options.model)
        records = list(map(json.loads, output.read_text().splitlines()))
        scores = np.array([record["speaker_score"] or 0 for record in records])
        affirmed = np.array([record["verdict"] == "same_speaker" for record in records])
        target, language = read_trials(trials).target, {c.listed: c.language for c in clips}
        shared = np.array([language[r["known"]] == language[r["questioned"]] for r in records])
        views = {name: np.ones_like(shared)}
        if name == "bilingual":
            views = {f"{name}, in one language": shared, f"{name}, across languages": ~shared}
        for view, own in views.items():
            rates = figures(model, scores[own & target], scores[own & ~target])
            yield [view, *rates, f"{100 * affirmed[own & target].mean():.1f}"]


def by_background(options: argparse.Namespace, model: Model) -> Iterator[list[str]]:
    """Part of `speaker-test`, with every clip over the same background."""
    clips = read_manifest(options.corpus / "speaker-test.csv")[::SHARED_STEP]
    sounds = [read_waveform(clip.path)[: SHARED_SECONDS * SAMPLE_RATE] for clip in clips]
    pairs = np.column_stack(np.triu_indices(len(clips), 1))
    speakers = np.array([clip.speaker for clip in clips])[pairs]
    sessions = np.array([clip.columns["session"] for clip in clips])[pairs]
    same, apart = speakers[:, 0] == speakers[:, 1], sessions[:, 0] != sessions[:, 1]
    cohort, rng = model.stored.tensors.get("speaker.cohort"), np.random.default_rng(0)
    for name, change in Surroundings(options.corpus, test=True).shared().items():
        voices = list(model.embed_many((change(sound, rng), SAMPLE_RATE) for sound in sounds))
        heard = [voice.vector for voice in voices], [voice.speech_seconds for voice in voices]
        scores = np.nan_to_num(pair_scores(model.speaker, cohort, *heard, pairs))
        yield [name, *figures(model, scores[same & apart], scores[~same])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("parts", nargs="*", default=["lists", "shared"])
    parser.add_argument("--model", default="default")
    options = parser.parse_intermixed_args()
    model = load(options.model)
    if "lists" in options.parts:
        header = ["list", *HEADER, "true pairs: same_speaker"]
        print(markdown(Grid("By list", header, list(by_list(options, model)))), flush=True)
    if "shared" in options.parts:
        rows = list(by_background(options, model))
        print(markdown(Grid("Over a shared background", ["all over", *HEADER], rows)))


if __name__ == "__main__":
    main()
