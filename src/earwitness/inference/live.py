"""Scores a recording while it is still arriving, with a running verdict for each voice."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Event as Signal
from typing import TypeAlias

from earwitness.audio.waveform import Waveform
from earwitness.inference.detection import Detection, Finding, Verdict, Voice, WindowScore
from earwitness.inference.engine import Analysis, Place, read
from earwitness.inference.inputs import Input
from earwitness.inference.judging import Hearing, Judge
from earwitness.inference.lanes import lanes_of
from earwitness.inference.matching import Match
from earwitness.inference.stretches import growth
from earwitness.inference.verification import Verification
from earwitness.runtime.passes import Pass, WindowResult

WINDOWS_AHEAD = 256  # lets a pipe that is faster than real time keep every core busy
RECENT_WINDOWS = 48  # that a running verdict rests on, so that a long call costs no more for each
USUAL_CALL_SECONDS = 300
EVEN_LOOKS = 1.0  # the log of how many independent looks the many at one voice amount to


@dataclass(frozen=True, kw_only=True)
class Event:
    """A window's score, and the state of the recording once it is counted."""

    event: str = "window"
    path: str
    start: float
    end: float
    score: float
    """Of this window alone."""
    track: int
    channel: int | None
    verdict: Verdict
    """The running one. It takes more evidence than a record's, as it is given again and again."""
    flagged_at: float | None
    """The end of the window after which the verdict was first `spoof`."""
    voices: tuple[Voice, ...]
    findings: tuple[Finding, ...]
    reasons: tuple[str, ...]
    claim: Verification | None = None
    """Of the claimed speaker, if there is one."""
    matches: tuple[Match, ...] = ()
    """In the gallery, if one is searched."""

    @property
    def window(self) -> WindowScore:
        return WindowScore(self.start, self.end, self.score, self.track, self.channel)


OnEvent: TypeAlias = Callable[[Event], object]
Started: TypeAlias = list[Future[WindowResult]]


@dataclass(frozen=True)
class Listener:
    passes: Sequence[Pass]
    judge: Judge
    apart: bool
    claims: Callable[[Hearing], Verification] | None = None
    searches: Callable[[Hearing], tuple[Match, ...]] | None = None

    def identify(self, hearing: Hearing) -> tuple[Verification | None, tuple[Match, ...]]:
        claim = self.claims(hearing) if self.claims else None
        return claim, self.searches(hearing) if self.searches else ()

    def follow(self, item: Input, on_event: OnEvent, stop: Signal | None = None) -> Detection:
        """The record that `analyse` leads to, with each of its windows reported once it is known.

        The caller's thread reads. Setting `stop` ends the recording where it is, as truncated.
        """
        watch, reports = Watch(self, item), deque[Future[None]]()

        def report(place: Place, started: Started) -> None:
            for event in watch.count(place, started):
                on_event(event)

        def settle(unfinished: int = WINDOWS_AHEAD) -> None:
            """Raises what a report raised, which is how a closed stdout ends an endless input."""
            while reports and (len(reports) > unfinished or reports[0].done()):
                reports.popleft().result()

        reporter, windowings = ThreadPoolExecutor(1), [one.windowing for one in self.passes]
        try:
            found = read(watch.analysis, windowings, lambda _: settle(), stop, apart=self.apart)
            for place, samples in found:
                reports.append(reporter.submit(report, place, watch.start(place, samples)))
                settle()
            settle(0)
        finally:
            reporter.shutdown(cancel_futures=True)
        watch.analysis.truncated |= bool(stop and stop.is_set())
        record, late = watch.finish()
        for event in late:
            on_event(event)
        return record


class Watch:
    """One recording: `start` each window, `count` them in order, and `finish`."""

    def __init__(self, listener: Listener, item: Input) -> None:
        self.analysis, self._listener = Analysis(item, item.error), listener
        self._running = _cautious(listener.judge)
        self._last: Event | None = None

    def start(self, place: Place, samples: Waveform) -> Started:
        passes = (one for one in self._listener.passes if one.windowing == place.windowing)
        return [one.batcher.submit(samples) for one in passes]

    def count(self, place: Place, started: Started) -> Iterator[Event]:
        """An event, unless the detector's members cut their windows differently."""
        result = {name: reading for part in started for name, reading in part.result().items()}
        self.analysis.add(place, result)
        if result.keys() >= set(self._running.members) and not self.analysis.error:
            (alone := replace(self.analysis, windows={})).add(place, result)
            recent = {name: own[-RECENT_WINDOWS:] for name, own in self.analysis.windows.items()}
            hearing = self._running(replace(self.analysis, windows=recent))
            yield self._event(self._running.windows(next(lanes_of(alone)))[0], hearing)

    def finish(self) -> tuple[Detection, list[Event]]:
        """The record, and the events of its windows if none could be given before."""
        self.hearing = hearing = self._listener.judge(self.analysis)
        late = () if self._last else hearing.detection.windows
        return hearing.detection, [self._event(window, hearing) for window in late]

    def _event(self, window: WindowScore, hearing: Hearing) -> Event:
        last, listener = self._last, self._listener
        record = hearing.detection
        numbers = _lasting_numbers(record.voices, last.voices if last else ())
        claim, matches = listener.identify(hearing)
        flagged_at = last.flagged_at if last else None
        self._last = Event(
            path=record.path,
            **vars(window),
            verdict=record.verdict,
            flagged_at=flagged_at or (window.end if record.verdict == "spoof" else None),
            voices=tuple(replace(one, voice=numbers[one.voice]) for one in record.voices),
            findings=tuple(replace(one, voice=numbers[one.voice]) for one in record.findings),
            reasons=record.reasons,
            claim=claim and replace(claim, voice=numbers.get(claim.voice or 0)),
            matches=tuple(replace(one, voice=numbers[one.voice]) for one in matches),
        )
        return self._last


def _cautious(judge: Judge) -> Judge:
    detector, margin = judge.detector, EVEN_LOOKS * growth(judge.detector)
    low, high = detector.calibration.thresholds
    wider = {
        "reject_below": None if low is None else low - margin,
        "accept_above": None if high is None else high + margin,
    }
    calibration = detector.calibration.model_copy(update=wider)
    detector = detector.model_copy(update={"calibration": calibration})
    return replace(judge, detector=detector, expected_seconds=USUAL_CALL_SECONDS)


def _lasting_numbers(voices: Sequence[Voice], earlier: Iterable[Voice]) -> dict[int, int]:
    """Each voice keeps the number of the earlier one that it shares the most time with."""
    shared: dict[tuple[int, int], float] = defaultdict(float)
    for then in earlier:
        for now in (one for one in voices if one.track == then.track):
            if then.channel in (None, now.channel):
                shared[now.voice, then.voice] = sum(
                    max(0, min(a.end, b.end) - max(a.start, b.start))
                    for a in now.turns
                    for b in then.turns
                )
    numbers: dict[int, int] = {}
    for new, old in sorted(filter(shared.get, shared), key=lambda pair: -shared[pair]):
        if new not in numbers and old not in numbers.values():
            numbers[new] = old
    for voice in voices:
        free = set(range(1, len(voices) + 1)) - set(numbers.values())
        numbers.setdefault(voice.voice, min(free, default=0))
    return numbers
