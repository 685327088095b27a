"""Measures how well voices are told apart and judged, and fakes within real speech are found.

    python benchmarks/voices.py CORPUS [--lists dev] [PART...]

The part `resemblyzer` needs that package and scikit-learn.
"""

import argparse
import csv
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import tee
from pathlib import Path

import dialogues
import numpy as np
from dialogues import Dialogue, Person
from scipy.optimize import linear_sum_assignment

import earwitness
from earwitness.audio.decoding import read_waveform
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.corpora.manifest import read_manifest

USUAL_PARTS = ("calls", "agents", "splices", "long", "conversations")
RATE = 100  # at which turns are compared
COLLAR_SECONDS = 0.25
Spans = Iterable[tuple[float, float, object]]
model = earwitness.load()


def heard(made: Iterable[Dialogue]) -> Iterator[tuple[Dialogue, earwitness.Detection]]:
    made, again = tee(made)
    return zip(made, model.detect_many((one.sound, SAMPLE_RATE) for one in again), strict=True)


def spans_of(record: earwitness.Detection) -> Spans:
    return [(turn.start, turn.end, v.voice) for v in record.voices for turn in v.turns]


def activity(spans: Spans, seconds: float) -> dict[object, np.ndarray]:
    found: dict[object, np.ndarray] = defaultdict(lambda: np.zeros(int(seconds * RATE) + 1, bool))
    for start, end, who in spans:
        found[who][round(start * RATE) : round(end * RATE)] = True
    return found


def shared(truth: dict[object, np.ndarray], found: dict[object, np.ndarray]) -> np.ndarray:
    return np.array([[(a & b).sum() for b in found.values()] for a in truth.values()])


def percent(values: Iterable[object]) -> str:
    return f"{100 * np.mean(list(values)):.1f} %"


def calls(everyone: Sequence[Person], corpus: Path) -> None:
    sides, wrong, spoken, counts = Counter(), 0, 0, []
    for call, record in heard(dialogues.calls(everyone, 160)):
        truth = activity(call.turns, record.seconds)
        times = shared(truth, activity(spans_of(record), record.seconds))
        wrong += times.sum() - times[linear_sum_assignment(-times)].sum()
        spoken += times.sum()
        counts.append(len(record.voices) - len(truth))
        for person, own in zip(truth, times, strict=True):
            sides[person.human, record.voices[own.argmax()].verdict] += 1
    right = sides[True, "bonafide"] + sides[False, "spoof"]
    mistaken = sides[True, "spoof"] + sides[False, "bonafide"]
    print(f"Sides: {right / sides.total():.1%} right, {mistaken / sides.total():.1%} wrong", sides)
    print(f"Speech given to the wrong voice: {wrong / spoken:.1%}; surplus voices", Counter(counts))


def agents(everyone: Sequence[Person], corpus: Path) -> None:
    """Each pair of calls has the same clips of one agent, and two callers."""
    humans, plain, ignoring, found = [p for p in everyone if p.human], [], [], []
    for number in range(80):
        rng = np.random.default_rng([3, number])
        agent, *callers = (humans[n] for n in rng.permutation(len(humans))[:3])
        made = (dialogues.conversation([agent, caller], 30, rng) for caller in callers)
        first, second = ((dialogues.by_telephone(one).sound, SAMPLE_RATE) for one in made)
        plain.append(model.verify(first, second).verdict)
        if number % 2:
            known = dialogues.conversation([agent], 20, rng).sound, SAMPLE_RATE
            voices = model.voices_in(known)
            (trial,) = model.verify_many(first, [second], ignore=voices, details=True)
            ignoring.append(trial.verdict)
            found += [sum(v.ignored for v in record.voices) for record in trial.recordings]
    print("Callers who share an agent:", Counter(plain), "with --ignore:", Counter(ignoring))
    print("Voices ignored in a call:", Counter(found))


def splices(everyone: Sequence[Person], corpus: Path) -> None:
    for kind, count in ("fake", 150), ("own", 100), ("stranger", 100):
        verdicts, located, any_found = Counter(), [], []
        for (_, (_, insert, _)), record in heard(dialogues.splices(everyone, count, kind)):
            verdicts[record.verdict] += 1
            misses = (
                max(abs(f.start - insert.start), abs(f.end - insert.end)) for f in record.findings
            )
            located.append(min(misses, default=9) <= 1)
            any_found.append(bool(record.findings))
        print(
            f"Inserts, {kind}:", verdicts, percent(located), "located;", percent(any_found), "any"
        )


def long(everyone: Sequence[Person], corpus: Path) -> None:
    """Nobody has an hour of clips, so they are repeated, in other windows and other company."""
    humans = [person for person in everyone if person.human and person.seconds >= 40]

    def made(number: int, minutes: int) -> Dialogue:
        rng = np.random.default_rng([4, number])
        party = dict.fromkeys(dialogues.anyone(humans, rng) for _ in range(1 + number % 6))
        return dialogues.conversation(list(party), 60 * minutes, rng, repeat=True)

    verdicts, findings, hours = Counter(), 0, 0.0
    for number, minutes in enumerate([5] * 18 + [20, 60]):
        ((dialogue, record),) = heard([made(number, minutes)])
        verdicts[record.verdict] += 1
        findings, hours = findings + len(record.findings), hours + minutes / 60
        print(minutes, len({t.person for t in dialogue.turns}), len(record.voices), record.verdict)
    print("Long real recordings:", verdicts, f"{findings} findings in {hours:.1f} hours")


def diarisation_errors(corpus: Path, turns: Path, diarise: Callable[[Path], Spans]) -> None:
    """Overlap and a collar around each true boundary are left out."""
    listed, sums = defaultdict(list), defaultdict(lambda: np.zeros(4))
    with turns.open() as file:
        for row in csv.DictReader(file):
            listed[row["path"]].append((float(row["start"]), float(row["end"]), row["speaker"]))
    for clip in read_manifest(corpus / "conversations.csv"):
        if not (spans := listed[clip.listed]):
            continue
        seconds = float(clip.columns["seconds"])
        truth, found = activity(spans, seconds), activity(diarise(clip.path), seconds)
        edges = ((t - COLLAR_SECONDS, t + COLLAR_SECONDS, 0) for span in spans for t in span[:2])
        talkers, guessed = sum(truth.values()), sum(found.values(), 0)
        kept = (talkers <= 1) & ~activity(((max(0, a), b, 0) for a, b, _ in edges), seconds)[0]
        times = shared({who: own & kept for who, own in truth.items()}, found)
        right = times[linear_sum_assignment(-times)].sum() if found else 0
        missed, extra = (
            (kept * gap).clip(0).sum() for gap in (talkers - guessed, guessed - talkers)
        )
        confused = (kept * np.minimum(talkers, guessed)).sum() - right
        kind = "meetings" if "ami" in clip.columns["corpus"] else "calls"
        kind = "other" if clip.columns["corpus"] == "pyaudioanalysis" else kind
        sums[kind] += [missed, extra, confused, (kept * talkers).sum()]
    for kind, (*errors, spoken) in sums.items():
        parts = ", ".join(f"{100 * error / spoken:.1f}" for error in errors)
        print(f"DER on {kind}: {sum(errors) / spoken:.1%} (missed, added, confused: {parts})")


def conversations(everyone: Sequence[Person], corpus: Path) -> None:
    records = {Path(one.path): one for one in model.detect_many([corpus / "conversations.csv"])}
    diarisation_errors(corpus, options.turns, lambda path: spans_of(records[path]))
    print("Voices:", Counter(voice.verdict for one in records.values() for voice in one.voices))
    print("Files:", Counter(one.verdict for one in records.values()))
    print("Findings:", Counter(f.verdict for one in records.values() for f in one.findings))
    print("With the channels mixed:")
    mixed = lambda path: spans_of(model.detect((read_waveform(path), SAMPLE_RATE)))  # noqa: E731
    diarisation_errors(corpus, options.turns, mixed)


def resemblyzer(everyone: Sequence[Person], corpus: Path) -> None:
    """On the mix, within the speech that earwitness finds, counting by the largest eigengap."""
    from resemblyzer import VoiceEncoder
    from sklearn.cluster import SpectralClustering

    encoder, plain = VoiceEncoder("cpu", verbose=False), earwitness.load(voices=False)

    def diarise(path: Path) -> Spans:
        sound = read_waveform(path)
        levelled = sound * max(1, 10 ** (-30 / 20) / sound.std())
        _, vectors, parts = encoder.embed_utterance(levelled, return_partials=True, rate=4)
        speech = activity(spans_of(plain.detect(path)), len(sound) / SAMPLE_RATE)[1]
        middles = np.array([(part.start + part.stop) / 2 for part in parts]) * RATE / SAMPLE_RATE
        inside = speech[middles.astype(int).clip(max=len(speech) - 1)]
        if inside.sum() < 10:
            return [(n / RATE, (n + 1) / RATE, 0) for n in np.flatnonzero(speech)]
        alike = vectors[inside] @ vectors[inside].T
        alike *= np.where(alike >= np.quantile(alike, 0.7, axis=1, keepdims=True), 1, 0.01)
        alike = (alike + alike.T) / 2
        count = np.diff(np.linalg.eigvalsh(np.diag(alike.sum(1)) - alike)[:9]).argmax() + 1
        labels = SpectralClustering(count, affinity="precomputed", random_state=0).fit_predict(
            alike
        )
        return [
            (n / RATE, (n + 1) / RATE, labels[np.abs(middles[inside] - n).argmin()])
            for n in np.flatnonzero(speech)
        ]

    diarisation_errors(corpus, options.turns, diarise)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("parts", nargs="*", default=USUAL_PARTS)
    parser.add_argument("--lists", choices=dialogues.LISTS, default="test")
    parser.add_argument(
        "--turns", type=Path, help="The conversations' path, start, end and speaker."
    )
    options = parser.parse_intermixed_args()
    logging.getLogger("earwitness").setLevel(logging.ERROR)
    everyone = dialogues.people(options.corpus, dialogues.LISTS[options.lists], 10)
    for part in options.parts:
        globals()[part](everyone, options.corpus)
