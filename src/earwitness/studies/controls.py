"""Checks that a grid compares what it claims to: one factor an axis, and unseen test data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from earwitness.corpora.manifest import Clip
from earwitness.encoders.loading import load_encoder, resolve
from earwitness.pretrained.catalogue import Entry, find
from earwitness.studies.spec import flattened
from earwitness.training.recipe import Recipe

# What a test corpus was recorded from, by the names in `Entry.corpora`.
SOURCES = {
    "asvspoof2019-la": "VCTK",
    "asvspoof2021-la": "VCTK",
    "asvspoof2021-df": "VCTK",
    "asvspoof5": "MLS",
    "vctk": "VCTK",
    "mls": "MLS",
    "common-voice": "Common Voice",
    "commonvoice": "Common Voice",
    "librispeech": "LibriSpeech",
}
RMS_RATIO = 3  # beyond this, a fixed learning rate is another learning rate


@dataclass(frozen=True)
class Facts:
    """`None` stands for a fact that is not known."""

    name: str
    entry: Entry | None
    parameters: int
    shape: tuple[int, int]
    """Layers and width."""
    precision: str

    @classmethod
    def of(cls, name: str, pinned: Recipe) -> "Facts":
        entry, source = find(name), resolve(pinned.encoder.name, pinned.encoder.revision)
        parameters = (entry and entry.parameters) or load_encoder(source, 1).full_parameters
        return cls(name, entry, parameters, (source.layers, source.width), pinned.encoder.precision)

    @property
    def stands_in(self) -> bool:
        return bool(self.entry and self.shape != (self.entry.layers, self.entry.width))

    def shown(self) -> dict[str, str | None]:
        entry = self.entry or Entry("", "wav2vec2", 0, 0, None)
        millions = self.parameters / 1e6
        return {
            "parameters": f"{millions:.0f} M" if millions >= 10 else f"{millions:.2g} M",
            "layers x width": "{} x {}".format(*self.shape),
            "languages": f"{entry.languages:,}" if entry.languages else None,
            "hours": f"{entry.hours:,}" if entry.hours else None,
            "objective": entry.objective,
            "corpora": ", ".join(entry.corpora) if entry.corpora else None,
            "precision": self.precision,
        }


def encoder_confounds(
    encoders: Sequence[Facts], factor: str | None, references: Sequence[str]
) -> Iterator[str]:
    """Each encoder is held against the first one that is not a reference."""
    if stand_ins := [one.name for one in encoders if one.stands_in]:
        yield (
            f"Stand-ins of another size: {', '.join(stand_ins)}. Parameters and pretraining are "
            "shown as the real encoders', but the results say nothing about those."
        )
    first, *others = sorted(encoders, key=lambda one: one.name in references)
    base = first.shown()
    for other in others:
        own = other.shown()
        known = [key for key in base if base[key] and own[key]]
        differing = [key for key in known if key != factor and base[key] != own[key]]
        role = " (a reference)" if other.name in references else ""
        if len(differing) > (0 if factor else 1):
            listed = (
                key if key == "corpora" else f"{key} ({own[key]} against {base[key]})"
                for key in differing
            )
            beside = f"Beside {factor}, " if factor else ""
            yield (
                f"Confounded: {other.name}{role} and {first.name}. {beside}"
                f"{'they' if factor else 'They'} differ in {', '.join(listed)}."
            )
        if unknown := [key for key in base if key not in known]:
            yield f"Unchecked: whether {other.name} and {first.name} match in {', '.join(unknown)}."


def exposures(encoders: Sequence[Facts], tests: Mapping[str, Sequence[Clip]]) -> Iterator[str]:
    for test, clips in tests.items():
        for source in sorted({SOURCES[name] for name in corpora(clips) if name in SOURCES}):
            exposed = [e.name for e in encoders if e.entry and source in (e.entry.corpora or ())]
            if exposed:
                yield (
                    f"{test} draws on {source}, which is in the pretraining data of "
                    f"{', '.join(exposed)}. That may flatter the results on it."
                )


def corpora(clips: Sequence[Clip]) -> set[str]:
    return {clip.columns.get("corpus", "").lower() for clip in clips}


def scale_confound(rms: Mapping[str, float], recipes: Sequence[Recipe]) -> Iterator[str]:
    """Every head normalises its input, but the cross-layer one and those told not to."""
    raw = any(not getattr(r.head, "normalise", r.head.kind != "cross-layer") for r in recipes)
    if raw and rms and max(rms.values()) > RMS_RATIO * min(rms.values()):
        yield (
            f"Confounded: feature RMS is from {min(rms.values()):.3g} to {max(rms.values()):.3g}, "
            "and some heads do not normalise it."
        )


def differences(one: Recipe, other: Recipe) -> list[str]:
    """The keys that decide a result and differ. Heads of two kinds differ only in `head.kind`."""
    unused: Any = {"name", "cache", "seed"}
    first, second = (flattened(r.model_dump(mode="json", exclude=unused)) for r in (one, other))
    return [
        key
        for key in {**first, **second}
        if first.get(key) != second.get(key)
        and (not key.startswith("head.") or key in first.keys() & second.keys())
    ]


def recipe_confounds(axis: str, recipes: Sequence[Recipe]) -> Iterator[str]:
    """For the recipes at each value of `axis`, all else being equal."""
    keys = {key for pair in combinations(recipes, 2) for key in differences(*pair)}
    if axis == "epochs":
        keys.discard("warm_start.epochs")
    keys = {"warm_start" if key.startswith("warm_start.") else key for key in keys}
    if len(keys) > 1:
        yield f"Confounded: the axis {axis} varies more than one thing: {', '.join(sorted(keys))}."
