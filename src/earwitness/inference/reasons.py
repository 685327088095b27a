"""What weakened the evidence for a voice, by name and in words."""

from collections.abc import Iterable, Sequence

import numpy as np

from earwitness.inference.lanes import Lane
from earwitness.models import conditions
from earwitness.models.readings import MEASURES, Reading
from earwitness.runtime.passes import CONDITIONS

ENOUGH_SECONDS = 3
NARROW_KHZ = 4.6
LOW_TRUST = 0.7
AFFECTED_SHARE = 0.4  # of a voice's speech
ADVICE = {
    "too_short": f"A voice speaks for under {ENOUGH_SECONDS} s; more of its speech would help.",
    "reverberant": "The room echoes, which hides the traces of synthesis; a recording made closer "
    "to the speaker would help.",
    "music": "There is music under the speech; judge a part without it, or the voice track alone.",
    "noisy": "Noise covers some of the speech; a quieter part or recording would help, but a "
    "noise filter would not.",
    "clipped": "The sound is distorted, as when it is recorded too loud; look for a copy that is "
    "not.",
    "narrow_band": "The sound has only a telephone's bandwidth; if it was wider once, use that "
    "original.",
    "overlapping_speech": "People talk at the same time; judge a part where one speaks alone, or "
    "a recording with a channel for each.",
    "unfamiliar": "The sound is unlike anything that the model was trained on, so its score was "
    "shrunk; look for a copy without effects.",
}


def reasons_for(lane: Lane, voice: int, heard: Sequence[Reading]) -> tuple[str, ...]:
    """`heard` is what a detector read of the voice."""
    found = {"too_short": lane.seconds[lane.owners == voice].sum() < ENOUGH_SECONDS}
    if heard:
        quality = dict(zip(MEASURES, np.transpose([one.quality for one in heard]), strict=True))
        shares = quality["seconds"] / quality["seconds"].sum()
        found["narrow_band"] = shares @ (quality["bandwidth_khz"] < NARROW_KHZ) > AFFECTED_SHARE
        found["unfamiliar"] = shares @ [one.trust < LOW_TRUST for one in heard] > AFFECTED_SHARE
    if probed := lane.touching(CONDITIONS, voice):
        affected = np.mean([one.output > 0 for one in probed], 0) > AFFECTED_SHARE
        found |= dict(zip(conditions.NAMES, affected, strict=True))
    return in_order(name for name, applies in found.items() if applies)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names), key=list(ADVICE).index))
