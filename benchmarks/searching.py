"""Measures `search` and `link` on two-party calls at 8 kHz, and times them on large galleries.

python benchmarks/searching.py CORPUS [--lists dev]
python benchmarks/searching.py --speed
"""

import argparse
import resource
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import dialogues
import numpy as np
from dialogues import Dialogue, Person

import earwitness
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.inference.judging import Hearing
from earwitness.inference.linking import grouped
from earwitness.models.readings import unit

LISTS = {"dev": ["wild-dev"], "test": ["speaker-test", "wild-test", "speaker-test-multilingual"]}
ENROLLED, OTHERS, CALLS, CALL_SECONDS = 50, 2000, 200, 30
model = earwitness.load()


def material(corpus: Path, lists: str) -> tuple[list, list, list[Dialogue], list[Hearing]]:
    """Embeddings of the enrolled and of the others, then the calls and what was heard in them.

    People call with other clips than they are enrolled with; half of all sides are enrolled.
    """
    rng = np.random.default_rng(5)
    found = [p for p in dialogues.people(corpus, LISTS[lists], 15) if p.human and len(p.paths) > 2]
    found = [found[n] for n in rng.permutation(len(found))]
    members = sorted(found, key=lambda person: person.seconds < 25)[: 2 * ENROLLED : 2]
    innocent = [person for person in found if person not in members]
    voices, plain = [], earwitness.load(voices=False)
    for person in members:
        first = replace(person, paths=person.paths[: len(person.paths) // 2])
        sound = dialogues.conversation([first], 30, rng).sound
        voices.append((person.name, plain.embed((sound, SAMPLE_RATE))))
    callers = [replace(person, paths=person.paths[len(person.paths) // 2 :]) for person in members]
    strangers = dialogues.people(corpus, ["speaker-train"], 3)
    paths = [strangers[n].paths[0] for n in rng.permutation(len(strangers))[: OTHERS + 30]]
    others = [one for one in model.embed_many(paths, end=6) if one.vector is not None][:OTHERS]

    def call(number: int) -> Dialogue:
        party: list[Person] = [innocent[n] for n in rng.permutation(len(innocent))[:2]]
        party[0] = callers[number // 2 % ENROLLED] if number % 2 else party[0]
        return dialogues.by_telephone(dialogues.conversation(party, CALL_SECONDS, rng))

    calls = list(map(call, range(CALLS)))
    return voices, others, calls, list(model.hear_many([(c.sound, SAMPLE_RATE) for c in calls]))


def speaker_of(voice: earwitness.Voice, call: Dialogue) -> str:
    times: Counter[str] = Counter()
    for a, b in ((a, b) for a in voice.turns for b in call.turns):
        times[b.person.name] += max(0, min(a.end, b.end) - max(a.start, b.start))
    return times.most_common(1)[0][0]


def accuracy(voices: list, others: list, calls: list[Dialogue], hearings: list[Hearing]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (gallery := earwitness.Gallery(Path(folder, "g.db"), model)).open()
        voices = [(name, one) for name, one in voices if one.vector is not None]
        named = [*voices, *((f"other {n}", one) for n, one in enumerate(others))]
        gallery.add((name, [one], ()) for name, one in named)
        hits, false = [], []
        for call, hearing in zip(calls, hearings, strict=True):
            there, names = (
                {t.person.name for t in call.turns},
                {m.name for m in gallery.matches(hearing)},
            )
            hits += [name in names for name in there & dict(voices).keys()]
            false.append(bool(names - there))
    print(
        f"Found: {np.mean(hits):.1%} of {len(hits)}; calls with a false match: {np.mean(false):.1%}"
    )
    heard = [
        (speaker_of(voice, call), embedding)
        for call, hearing in zip(calls, hearings, strict=True)
        for voice, embedding in hearing.speaking()
    ]
    groups = grouped([embedding for _, embedding in heard], model.comparer)
    pairs = [heard[a][0] == heard[b][0] for own in groups for a, b in combinations(own, 2)]
    true = sum(n * (n - 1) // 2 for n in Counter(name for name, _ in heard).values())
    print(f"link: precision {np.mean(pairs):.1%}, recall {sum(pairs) / true:.1%} of {true} pairs")


def speed() -> None:
    """On random vectors; five voices in a row are one person's for `link`."""
    rng, head = np.random.default_rng(0), model.stored.speaker_head

    def voices(count: int, alike: int = 1) -> list[earwitness.Embedding]:
        values = 3 * rng.standard_normal((count // alike, 384), "f4").repeat(alike, 0)
        values = (values + rng.standard_normal((count, 384), "f4")) * np.r_[[1] * 128, [1e-3] * 256]
        values[:, 128:] = rng.normal(0, 1e-3, (count, 256))
        named = {"path": "", "id": "", "speech_seconds": 10, "head": head}
        return [earwitness.Embedding(vector=vector, **named) for vector in unit(values)]

    def megabytes() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3

    many, start = voices(10_000, 5), time.perf_counter()
    count = len(grouped(many, model.comparer))
    print(f"link: {count} groups, {time.perf_counter() - start:.1f} s, {megabytes():.0f} MB")
    with tempfile.TemporaryDirectory() as folder:
        (gallery := earwitness.Gallery(Path(folder, "g.db"), model)).open()
        for part in range(1, 101):
            gallery.add((f"{part} {n}", [one], ()) for n, one in enumerate(voices(10_000)))
            if part in (10, 100):
                fresh, times = earwitness.Gallery(gallery.path, model), []
                for voice in voices(12):
                    start = time.perf_counter()
                    fresh.nearest(voice)
                    times.append(1000 * (time.perf_counter() - start))
                first, warm = times[0], statistics.median(times[1:])
                disk = gallery.path.stat().st_size / 1e6
                sizes = f"{megabytes():.0f} MB of memory, {disk:.0f} MB of disk"
                print(f"{part * 10_000:,} names: first {first:.0f} ms, warm {warm:.1f} ms, {sizes}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path, nargs="?")
    parser.add_argument("--lists", choices=LISTS, default="test")
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    speed() if options.speed else accuracy(*material(options.corpus, options.lists))
