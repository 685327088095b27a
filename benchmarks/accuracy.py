"""Measures a detector's errors on the test lists, through the same path as `detect`.

    python benchmarks/accuracy.py CORPUS RESULTS [--model M] [PART...]

CORPUS holds the model card's lists, such as `detect-test.csv`. The records are kept in RESULTS,
so a second run only prints. Intervals are 95 % bootstrap intervals over clips. `conditions.py` says
what else the conditions need.
"""

import argparse
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from conditions import Change, Surroundings, codec

from earwitness import Model, load
from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.corpora.manifest import Clip, read_manifest
from earwitness.evaluation.bootstrap import bootstrap, interval
from earwitness.evaluation.metrics import EqualErrorRate, cllr, eer
from earwitness.files import write_text
from earwitness.tables.rendering import Grid, markdown

Record = dict[str, Any]
CONDITION_SECONDS = 2.5, 5  # the shortest clip, and how much of a longer one is heard
HARMLESS: dict[str, Change] = {
    "30 dB quieter": lambda sound, _: sound / 31.6,
    "2 s of silence at each end": lambda sound, _: np.pad(sound, 2 * SAMPLE_RATE),
    "2 s of faint noise at each end": lambda sound, rng: np.concatenate(
        [hiss := rng.normal(0, 1e-3 * np.abs(sound).max(), 2 * SAMPLE_RATE), sound, hiss]
    ),
    "saved as MP3, 64 kbit/s": codec("mp3", 44_100, 64),
}


class Bench:
    def __init__(self, corpus: Path, results: Path, model: str) -> None:
        self.corpus, self.results, self.model = corpus, results, load(model)
        names = "wild-dev", "wild-test", "detect-test", "real-test", "resynthesis-test"
        self.lists = {name: read_manifest(corpus / f"{name}.csv") for name in names}

    def score(
        self, name: str, sounds: Iterable[Waveform], model: Model | None = None
    ) -> list[Record]:
        path = self.results / self.model.version / f"{name.replace('/', ' per ')}.json"
        if not path.exists():
            records = (model or self.model).detect_many((sound, SAMPLE_RATE) for sound in sounds)
            write_text(path, json.dumps(list(map(asdict, records))))
        return list(json.loads(path.read_text()))

    def heard(self, listed: str, condition: str = "clean", step: int = 1) -> list[Record]:
        clips, change = self.lists[listed][::step], HARMLESS.get(condition, lambda sound, _: sound)
        sounds = (change(read_waveform(clip.path), _rng(clip)) for clip in clips)
        records = self.score(f"{listed}, {condition}", sounds)
        return [dict(c.columns) | record for c, record in zip(clips, records, strict=True)]


def _rng(clip: Clip) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(clip.id.encode()))


def of(records: Iterable[Record], label: str) -> list[Record]:
    return [record for record in records if record["label"] == label]


def scores(records: Iterable[Record]) -> np.ndarray:
    """A clip without a score counts as 0, which says nothing."""
    return np.array([record["score"] or 0 for record in records])


def share(flags: Sequence[bool], bounds: bool = True) -> str:
    drawn = np.random.default_rng(0).binomial(len(flags), np.mean(flags), 1000) / len(flags)
    span = " ({:.1f}-{:.1f})".format(*interval(100 * drawn)) if bounds and np.ptp(drawn) else ""
    return f"{100 * np.mean(flags):.1f}{span}"


def called(records: Sequence[Record], verdict: str, bounds: bool = True) -> str:
    return share([record["verdict"] == verdict for record in records], bounds) if records else "-"


def error_rate(records: Sequence[Record]) -> str:
    human = np.array([record["label"] == "bonafide" for record in records])
    found, drawn = bootstrap([scores(records)], human, [EqualErrorRate()])
    return "{:.1f} ({:.1f}-{:.1f})".format(100 * found[0, 0], *interval(100 * drawn[:, 0, 0]))


VERDICTS = {
    "people accused": ("bonafide", "spoof"),
    "fakes passed": ("spoof", "bonafide"),
    "people cleared": ("bonafide", "bonafide"),
    "fakes caught": ("spoof", "spoof"),
}


def by_list(bench: Bench) -> Grid:
    rows = []
    for name in bench.lists:
        records = bench.heard(name)
        humans, fakes = of(records, "bonafide"), of(records, "spoof")
        cost = f"{cllr(scores(humans), scores(fakes)):.2f}" if fakes else "-"
        shares = [called(of(records, label), verdict) for label, verdict in VERDICTS.values()]
        rate = error_rate(records) if fakes else "-"
        alone = share([len(one["voices"]) == 1 for one in records if one["voices"]], bounds=False)
        rows.append([name, f"{len(humans):,} + {len(fakes)}", rate, cost, *shares, alone])
    return Grid("By list", ["list", "humans + fakes", "EER", "Cllr", *VERDICTS, "one voice"], rows)


def by_condition(bench: Bench) -> list[Grid]:
    around, (shortest, longest) = Surroundings(bench.corpus, test=True), CONDITION_SECONDS
    listed = bench.lists["wild-test"]
    clips = [clip for clip in listed if float(clip.columns["seconds"]) >= shortest]
    clips = [clip for n, clip in enumerate(clips) if clip.label == "bonafide" or n % 2]
    sounds = [read_waveform(clip.path)[: longest * SAMPLE_RATE] for clip in clips]
    human = np.array([clip.label == "bonafide" for clip in clips])

    def figures(name: str, change: Change) -> list[float]:
        changed = (change(sound, _rng(clip)) for sound, clip in zip(sounds, clips, strict=True))
        records = bench.score(name, changed)
        verdicts, found = np.array([record["verdict"] for record in records]), scores(records)
        shares = [np.mean(verdicts[human == (a == "bonafide")] == b) for a, b in VERDICTS.values()]
        right = np.mean(verdicts == np.where(human, "bonafide", "spoof"))
        return [eer(found[human], found[~human]), *shares, right]

    grids = []
    for kind, changes in ("Familiar", around.familiar()), ("Unfamiliar", around.unfamiliar()):
        table = {name: figures(name, change) for name, change in changes.items()}
        table["mean"] = np.mean(list(table.values()), 0).tolist()
        rows = [[name, *(f"{100 * value:.1f}" for value in row)] for name, row in table.items()]
        title = f"{kind} conditions, on {human.sum()} humans and {(~human).sum()} fakes"
        grids.append(Grid(title, ["condition", "EER", *VERDICTS, "right"], rows))
    return grids


def by_group(title: str, records: Sequence[Record], key: Callable[[Record], str]) -> Grid:
    """Groups of fewer than 25 clips are pooled. A group without humans is set against all."""
    groups, everyone = defaultdict(list), of(records, "bonafide")
    for record in records:
        groups[key(record)].append(record)
    groups.pop("", None)
    for name in [name for name, members in groups.items() if len(members) < 25]:
        groups["~others"] += groups.pop(name)
    rows = []
    for name, members in sorted(groups.items()):
        humans, fakes = of(members, "bonafide"), of(members, "spoof")
        rate = f"{100 * eer(scores(humans or everyone), scores(fakes)):.1f}" if fakes else "-"
        verdicts = (humans, "spoof"), (fakes, "spoof"), (fakes, "bonafide")
        shares = [called(*pair, bounds=False) for pair in verdicts]
        rows.append([name.lstrip("~"), f"{len(humans)} + {len(fakes)}", rate, *shares])
    header = ["humans + fakes", "EER", "humans: spoof", "fakes: spoof", "fakes: bonafide"]
    return Grid(f"By {title}", [title, *header], rows)


def duration_of(record: Record) -> str:
    index = int(np.digitize(record["speech_seconds"], [2, 4, 8]))
    return ["0 to 2 s", "2 to 4 s", "4 to 8 s", "8 s or more"][index]


def breakdowns(bench: Bench) -> list[Grid]:
    test, real = bench.heard("wild-test") + bench.heard("detect-test"), bench.heard("real-test")
    return [
        by_group("generator", test, lambda r: r["system"] if r["label"] == "spoof" else ""),
        by_group("language", test + real, lambda r: r["language"]),
        by_group("speech", test + real, duration_of),
    ]


def audit(bench: Bench) -> Grid:
    """What should not move a score, on every eighth clip."""
    before, rows = bench.heard("detect-test")[::8], []
    for condition in HARMLESS:
        after = bench.heard("detect-test", condition, 8)
        moved = scores(after) - scores(before)
        verdicts = [{a["verdict"], b["verdict"]} for a, b in zip(before, after, strict=True)]
        changed, flipped = sum(len(v) > 1 for v in verdicts), verdicts.count({"bonafide", "spoof"})
        figures = f"{moved.mean():+.2f}", f"{np.abs(moved).mean():.2f}", str(changed), str(flipped)
        rows.append([condition, *figures])
    header = ["change", "mean shift", "mean size", "verdicts changed", "reversed"]
    return Grid(f"On {len(before)} clips", header, rows)


def languages(bench: Bench, corpus: Path) -> Grid:
    """If language were a shortcut, humans would score lower where training had mostly fakes."""
    trained = read_manifest(corpus / "detect-train.csv")
    counts = Counter((clip.language, clip.label) for clip in trained)
    groups = defaultdict(list)
    for record in bench.heard("real-test"):
        humans, fakes = (counts[record["language"], label] for label in ("bonafide", "spoof"))
        kind = "never fake" if not fakes else "a tenth or more fake"
        if fakes and 10 * fakes < humans + fakes:
            kind = "under a tenth fake"
        if record["corpus"] == "commonvoice":
            groups["English" if record["language"] == "en" else kind].append(record)
    rows = []
    for kind, members in sorted(groups.items()):
        means = np.random.default_rng(0).choice(scores(members), (1000, len(members))).mean(1)
        mean = "{:.1f} ({:.1f}-{:.1f})".format(scores(members).mean(), *interval(means))
        rows.append([kind, str(len(members)), mean, called(members, "spoof")])
    header = ["language in training", "clips", "mean score", "spoof"]
    return Grid("Common Voice speakers of real-test", header, rows)


def precisions(bench: Bench) -> Grid:
    """The model's own precision against float32."""
    own, exact = bench.heard("detect-test")[::4], Model(bench.model.stored, precision="float32")
    sounds = (read_waveform(clip.path) for clip in bench.lists["detect-test"][::4])
    slow = [a | b for a, b in zip(own, bench.score("float32", sounds, exact), strict=True)]
    changed = sum(a["verdict"] != b["verdict"] for a, b in zip(own, slow, strict=True))
    moved = np.abs(scores(own) - scores(slow))
    row = [
        error_rate(own),
        error_rate(slow),
        f"{moved.mean():.3f}",
        f"{moved.max():.2f}",
        str(changed),
    ]
    header = ["EER", "in float32", "mean change", "largest", "verdicts changed"]
    return Grid(f"On {len(own)} clips", header, [row])


def long_recordings(bench: Bench, corpus: Path) -> Grid:
    """One test speaker's clips, joined: as they are, and with 4 s of a test fake spliced in."""
    voices = defaultdict(list)
    for clip in read_manifest(corpus / "speaker-test.csv"):
        voices[clip.speaker].append(clip)
    sounds = [np.concatenate([read_waveform(c.path) for c in own]) for own in voices.values()]
    minutes = [sound[: 60 * SAMPLE_RATE] for sound in sounds if len(sound) >= 60 * SAMPLE_RATE][:30]
    fakes = [
        c
        for c in bench.lists["detect-test"]
        if c.label == "spoof" and float(c.columns["seconds"]) > 5
    ]
    rng = np.random.default_rng(0)
    starts = rng.uniform(2, 54, len(minutes))

    def spliced(minute: Waveform, start: float, choice: int) -> Waveform:
        fake = read_waveform(fakes[choice].path)[SAMPLE_RATE // 2 :][: 4 * SAMPLE_RATE]
        at = int(start * SAMPLE_RATE)
        return np.concatenate(
            [minute[:at], fake * minute.std() / fake.std(), minute[at + len(fake) :]]
        )

    choices = rng.choice(len(fakes), len(minutes), replace=False)
    edited = bench.score("spliced", map(spliced, minutes, starts, choices))
    located = [
        any(one["start"] < at + 4 and one["end"] > at for one in record["findings"])
        for record, at in zip(edited, starts, strict=True)
    ]
    pool = [read_waveform(clip.path) for clip in bench.lists["real-test"]]
    tens = [np.concatenate(pool[n::3])[: 600 * SAMPLE_RATE] for n in range(3)]
    rows = [
        [name, str(len(records)), called(records, "spoof"), called(records, "bonafide"), *rest]
        for name, records, *rest in (
            ("a real minute", bench.score("minutes", minutes), "-"),
            ("ten real minutes, many speakers", bench.score("ten minutes", tens), "-"),
            ("a minute with 4 s of a fake", edited, share(located)),
        )
    ]
    header = ["recording", "count", "spoof", "bonafide", "a finding on the fake"]
    return Grid("Long recordings", header, rows)


def main() -> None:
    parts: dict[str, Callable[[Bench], list[Grid]]] = {
        "clean": lambda bench: [by_list(bench)],
        "conditions": by_condition,
        "groups": breakdowns,
        "audit": lambda bench: [audit(bench), languages(bench, options.corpus)],
        "precision": lambda bench: [precisions(bench)],
        "long": lambda bench: [long_recordings(bench, options.corpus)],
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--model", default="default")
    options = parser.parse_intermixed_args()
    bench = Bench(options.corpus, options.results, options.model)
    for part in options.parts:
        print("\n".join(map(markdown, parts[part](bench))), flush=True)


if __name__ == "__main__":
    main()
