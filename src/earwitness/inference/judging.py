"""From an analysis to each voice's verdict and embedding, and the recording's record."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from earwitness.inference.detection import (
    DECIMALS,
    Detection,
    Finding,
    Turn,
    Verdict,
    Voice,
    WindowScore,
)
from earwitness.inference.embeddings import Embedding
from earwitness.inference.engine import Analysis
from earwitness.inference.lanes import Lane, lanes_of
from earwitness.inference.outline import Outline
from earwitness.inference.reasons import in_order, reasons_for
from earwitness.inference.stretches import growth, scores_at, synthetic_stretches
from earwitness.models.config import DetectorConfig
from earwitness.models.detector_scores import recording_score
from earwitness.models.readings import Readings
from earwitness.runtime.passes import SPEAKER, member_name

EVEN_ODDS = 0.5
VERDICTS: dict[str, Verdict] = {"accept": "bonafide", "reject": "spoof", "uncertain": "uncertain"}
SURE_SECONDS = 4  # a voice with less is picked out of others' windows, and its score is shrunk


@dataclass(frozen=True)
class Hearing:
    """A recording's record, with an embedding for each of its voices."""

    detection: Detection
    embeddings: tuple[Embedding, ...] = ()
    outline: Outline | None = None

    @property
    def error(self) -> str | None:
        return self.detection.error

    def speaking(self) -> list[tuple[Voice, Embedding]]:
        """The voices that are to be compared."""
        both = zip(self.detection.voices, self.embeddings, strict=True)
        return [(v, one) for v, one in both if one.vector is not None and not v.ignored]

    def verdict_on(self, voice: Voice) -> Verdict:
        """Whether all that the voice says is human."""
        own = [one.verdict for one in self.detection.findings if one.voice == voice.voice]
        return "spoof" if "spoof" in own else voice.verdict


@dataclass(frozen=True)
class Judge:
    detector: DetectorConfig
    model: str
    head: str
    prior: float = EVEN_ODDS
    ignores: Callable[[Embedding], bool] | None = None
    outlines: bool = False
    expected_seconds: float = 0
    """Of speech, if more is to come than has been heard."""

    def __call__(self, analysis: Analysis) -> Hearing:
        record, lanes = self._unscored(analysis), self._lanes(analysis)
        outline = None
        if self.outlines:
            outline = Outline.of(analysis.digest, analysis.seconds, analysis.energies)
        heard = sorted(
            ((lane, own) for lane in lanes for own in range(lane.count)),
            key=lambda one: one[0].bounds[(one[0].owners == one[1]).argmax(), 0],
        )
        embeddings = tuple(self._embedding(analysis, *one) for one in heard)
        voices = {
            one: self._voice(number, *one, len(heard), bool(self.ignores and self.ignores(vector)))
            for number, (one, vector) in enumerate(zip(heard, embeddings, strict=True), 1)
        }
        seconds = max(self.expected_seconds, sum(lane.seconds.sum() for lane in lanes))
        findings = [
            finding
            for lane in lanes
            for finding in self._findings(
                lane, [voices[lane, own] for own in range(lane.count)], seconds
            )
        ]
        doubted = {finding.voice for finding in findings}
        record = replace(
            record,
            windows=tuple(window for lane in lanes for window in self.windows(lane)),
            voices=tuple(
                replace(v, verdict="uncertain")
                if v.verdict == "bonafide" and v.voice in doubted
                else v
                for v in voices.values()
            ),
            findings=tuple(sorted(findings, key=lambda finding: finding.start)),
        )
        return Hearing(self._concluded(record), embeddings, outline)

    def windows(self, lane: Lane) -> list[WindowScore]:
        """Those of the member that has the most."""
        finest = max((lane.windows[name] for name in self.members), key=len)
        spans = np.array([place.runs.flat[[0, -1]] for place, _ in finest])
        scores = scores_at(lane, self.detector, spans.mean(1), stepwise=False).tolist()
        return [
            WindowScore(round(a, 3), round(b, 3), round(score, DECIMALS), lane.track, lane.channel)
            for (a, b), score in zip(spans.tolist(), scores, strict=True)
        ]

    @property
    def members(self) -> list[str]:
        return list(map(member_name, range(len(self.detector.members))))

    def _lanes(self, analysis: Analysis) -> list[Lane]:
        lanes = () if analysis.error else lanes_of(analysis)
        return [lane for lane in lanes if lane.windows.keys() >= set(self.members)]

    def _unscored(self, analysis: Analysis) -> Detection:
        return Detection(
            path=analysis.input.path,
            id=analysis.input.id,
            channel=analysis.input.channel,
            verdict="error" if analysis.error else "no_speech",
            prior=self.prior,
            seconds=round(analysis.seconds, 3),
            truncated=analysis.truncated,
            damaged_packets=analysis.damaged_packets,
            model=self.model,
            error=analysis.error,
            tracks=analysis.tracks,
            unheard=analysis.unheard,
        )

    def _embedding(self, analysis: Analysis, lane: Lane, own: int) -> Embedding:
        readings = Readings.of(heard) if (heard := lane.heard_of(SPEAKER, own)) else None
        return Embedding(
            path=analysis.input.path,
            id=analysis.input.id,
            vector=readings.embedding() if readings else None,
            speech_seconds=round(float(readings.seconds.sum()), 3) if readings else 0,
            head=self.head,
        )

    def _voice(self, number: int, lane: Lane, own: int, among: int, ignored: bool) -> Voice:
        heard = [lane.heard_of(name, own) for name in self.members]
        steps, score = lane.owners == own, None
        turns = tuple(Turn(round(a, 3), round(b, 3)) for a, b in lane.turns(steps))
        seconds = min(float(lane.seconds[steps].sum()), turns[-1].end - turns[0].start)
        if all(heard):
            score = recording_score(self.detector, list(map(Readings.of, heard)))
            if lane.count > 1:
                score *= min(1, seconds / SURE_SECONDS)
                # Each voice is one more chance to be accused.
                score = max(score, min(0, score + growth(self.detector) * math.log(among) / 2))
        return Voice(
            voice=number,
            verdict="uncertain" if score is None else self._verdict(score),
            score=score and round(score, DECIMALS),
            speech_seconds=round(seconds, 3),
            turns=turns,
            track=lane.track,
            channel=lane.channel,
            ignored=ignored,
            reasons=reasons_for(lane, own, heard[0]),
        )

    def _findings(self, lane: Lane, voices: Sequence[Voice], seconds: float) -> Iterator[Finding]:
        for voice in voices:
            if voice.verdict == "spoof" and not voice.ignored:
                assert voice.score is not None
                for turn in voice.turns:
                    yield Finding(turn.start, turn.end, voice.score, "spoof", voice.voice)
        settled = np.array([v.ignored or v.verdict == "spoof" for v in voices])[lane.owners]
        for steps, score in synthetic_stretches(lane, self.detector, settled, seconds):
            start, end = lane.bounds[steps].flat[[0, -1]].round(3).tolist()
            voice = voices[int(np.bincount(lane.owners[steps]).argmax())]
            verdict: Verdict = "spoof" if self._verdict(score) == "spoof" else "uncertain"
            yield Finding(start, end, round(score, DECIMALS), verdict, voice.voice)

    def _concluded(self, record: Detection) -> Detection:
        """A recording is as human as the least human of its voices and stretches."""
        if not (judged := [voice for voice in record.voices if not voice.ignored]):
            return record
        scored = [(voice.score or 0, voice.track) for voice in judged]
        scored += [(one.score, record.voices[one.voice - 1].track) for one in record.findings]
        score, track = min(scored)
        verdict = self._verdict(score)
        if verdict == "bonafide" and (record.unheard or {v.verdict for v in judged} != {verdict}):
            verdict = "uncertain"
        odds = math.log(self.prior / (1 - self.prior)) - score
        chance = round((1 + math.tanh(odds / 2)) / 2, DECIMALS)
        spoken = sum(voice.speech_seconds for voice in record.voices if voice.track == track)
        return replace(
            record,
            verdict=verdict,
            score=score,
            spoof_probability=None if verdict == "uncertain" else chance,
            speech_seconds=round(min(spoken, record.seconds), 3),
            track=track,
            reasons=in_order(name for voice in judged for name in voice.reasons),
        )

    def _verdict(self, score: float) -> Verdict:
        return VERDICTS[self.detector.calibration.decide(score)]
