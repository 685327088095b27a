"""Calls, splices and long recordings, built from labelled clips, with their true turns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earwitness.audio.compression import CODECS, through_codec
from earwitness.audio.decoding import read_waveform
from earwitness.audio.speech import speech_frames
from earwitness.audio.waveform import SAMPLE_RATE, Waveform
from earwitness.corpora.manifest import read_manifest

LISTS = {"dev": ["wild-dev"], "test": ["wild-test", "detect-test", "speaker-test"]}
TURN_SECONDS, GAP_SECONDS = (1.5, 7), (0.05, 0.7)


@dataclass(frozen=True)
class Person:
    name: str
    corpus: str
    human: bool
    paths: tuple[Path, ...]
    seconds: float


class Turn(NamedTuple):
    start: float
    end: float
    person: Person


class Dialogue(NamedTuple):
    sound: Waveform
    turns: list[Turn]


def people(corpus: Path, lists: Iterable[str], least_seconds: float = 0) -> list[Person]:
    """Those whom the lists name. A synthetic voice is one speaker of one system."""
    found = defaultdict(list)
    for name in lists:
        for clip in read_manifest(corpus / f"{name}.csv"):
            if clip.speaker:
                found[clip.speaker, clip.system, clip.columns["corpus"], clip.label].append(clip)
    everyone = (
        Person(
            f"{speaker} {system or ''}".strip(),
            source,
            label == "bonafide",
            tuple(clip.path for clip in clips),
            sum(float(clip.columns["seconds"]) for clip in clips),
        )
        for (speaker, system, source, label), clips in found.items()
    )
    return [person for person in everyone if person.seconds >= least_seconds]


def anyone(among: Sequence[Person], rng: Generator) -> Person:
    """A corpus is drawn first, so that a large one does not make most of the calls."""
    source = rng.choice(sorted({person.corpus for person in among}))
    own = [person for person in among if person.corpus == source]
    return own[rng.integers(len(own))]


@cache
def trimmed(path: Path) -> Waveform:
    """From the first speech to the last, at one level."""
    sound = read_waveform(path)
    starts = [start for start, frame in speech_frames([sound]) if len(frame)]
    sound = sound[starts[0] : starts[-1] + 512] if starts else sound[:0]
    return sound * np.float32(0.05 / sound.std()) if len(sound) else sound


def utterances(paths: Sequence[Path], rng: Generator) -> Iterator[Waveform]:
    """The clips in a random order, long ones cut at a quiet moment into turns."""
    for index in rng.permutation(len(paths)):
        sound = trimmed(paths[index])
        while len(sound) > (size := int(rng.uniform(*TURN_SECONDS) * SAMPLE_RATE)) + SAMPLE_RATE:
            levels = sound[size - 4000 : size + 4000].reshape(-1, 400).std(1)
            cut = size - 3800 + 400 * int(levels.argmin())
            yield sound[:cut]
            sound = sound[cut:]
        if len(sound):
            yield sound


def conversation(
    party: Sequence[Person], seconds: float, rng: Generator, *, repeat: bool = False
) -> Dialogue:
    """They take turns until the time is up or, without `repeat`, one has nothing left to say."""
    said = [utterances(person.paths, rng) for person in party]
    said = [cycle(own) for own in said] if repeat else said
    gains = 10 ** (rng.uniform(-3, 3, len(party)) / 20)
    parts, turns, now, who = [np.zeros(0)], [], 0.0, 0
    while now < seconds and (sound := next(said[who], None)) is not None:
        gap = np.zeros(int(rng.uniform(*GAP_SECONDS) * SAMPLE_RATE))
        parts += [gains[who] * sound, gap]
        turns.append(Turn(now, now + len(sound) / SAMPLE_RATE, party[who]))
        now += (len(sound) + len(gap)) / SAMPLE_RATE
        if len(party) > 1 and rng.random() < 0.85:
            who = (who + rng.integers(1, len(party))) % len(party)
    sound = np.concatenate(parts)
    return Dialogue((sound + rng.normal(0, 2e-4, len(sound))).astype(np.float32), turns)


def by_telephone(dialogue: Dialogue) -> Dialogue:
    return dialogue._replace(sound=through_codec(dialogue.sound.clip(-1, 1), CODECS["mulaw"], 8000))


def calls(everyone: Sequence[Person], count: int, seconds: float = 40) -> Iterator[Dialogue]:
    """Two-party calls at 8 kHz. Every other one has a synthetic side."""
    humans, fakes = ([p for p in everyone if p.human == human] for human in (True, False))
    for number in range(count):
        rng = np.random.default_rng([1, number])
        first = anyone(humans, rng)
        second = anyone(fakes if number % 2 else [p for p in humans if p != first], rng)
        yield by_telephone(conversation([first, second][:: rng.choice([1, -1])], seconds, rng))


def splices(everyone: Sequence[Person], count: int, of: str = "fake") -> Iterator[Dialogue]:
    """12 s of a person, cut anywhere for 1 to 2 s of a `fake`, a `stranger` or their `own`."""
    humans, fakes = ([p for p in everyone if p.human == human] for human in (True, False))
    for number in range(count):
        rng = np.random.default_rng([2, number])
        host = anyone(humans, rng)
        others = fakes if of == "fake" else [person for person in humans if person != host]
        guest = host if of == "own" else anyone(others, rng)
        sound = conversation([host], 12, rng).sound[: 12 * SAMPLE_RATE]
        other = np.concatenate(list(utterances(guest.paths[:8], rng)))
        size = int(rng.uniform(1, 2) * SAMPLE_RATE)
        insert = other[rng.integers(max(1, len(other) - size)) :][:size]
        at = int(rng.uniform(0.1, 0.9) * len(sound))
        times = np.array([0, at, at + len(insert), len(sound) + len(insert)]) / SAMPLE_RATE
        turns = list(map(Turn, times[:-1], times[1:], (host, guest, host)))
        yield Dialogue(np.concatenate([sound[:at], insert, sound[at:]]), turns)
