"""The tables that `detect` and `verify` show in a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TextIO

from rich.console import Console
from rich.text import Text

from earwitness.evaluation.calibration import Calibration
from earwitness.inference.detection import Detection, Span, Voice
from earwitness.inference.judging import VERDICTS
from earwitness.inference.verification import Verification
from earwitness.inference.wording import CAUTION, about_detection, about_verification
from earwitness.tables.text import printable

STYLES = {
    "bonafide": "bold green",
    "same_speaker": "bold green",
    "spoof": "bold red",
    "different_speaker": "bold blue",
    "uncertain": "bold yellow",
    "no_speech": "dim",
    "error": "bold magenta",
}
MARKS = {  # the gravest first
    "spoof": ("!", "bold red"),
    "uncertain": ("?", "yellow"),
    "bonafide": ("+", "green"),
    "ignored": ("-", "dim"),
}
TIMELINE_CELLS = 20
DETECTION_HEADER = f"{'verdict':10}{'score':>6}{'length':>9}  {'timeline':{TIMELINE_CELLS}}  file"
VERIFICATION_HEADER = f"{'verdict':18}{'speaker':>8}{'human':>7}{'joint':>7}  known -> questioned"
INDENT = " " * 2


def console_on(file: TextIO) -> Console:
    return Console(file=file, soft_wrap=True, highlight=False, markup=False, emoji=False)


def figure(score: float | None) -> str:
    return "-" if score is None else f"{score:+.1f}"


def timeline(seconds: float, spans: Sequence[tuple[Span, str]]) -> Text:
    """Each cell shows the gravest verdict that touches it."""
    line, step = Text(), seconds / TIMELINE_CELLS
    for cell in range(TIMELINE_CELLS):
        there = {own for t, own in spans if t.start < (cell + 1) * step and t.end > cell * step}
        line.append(*next((MARKS[name] for name in MARKS if name in there), (".", "dim")))
    return line


def _judged_spans(record: Detection, calibration: Calibration) -> list[tuple[Span, str]]:
    """A window says more than its voice's verdict, unless it may hold another voice too."""
    spans: list[tuple[Span, str]] = [(one, one.verdict) for one in record.findings]
    if len(record.voices) == 1 and not record.voices[0].ignored:
        return spans + [(w, VERDICTS[calibration.decide(w.score)]) for w in record.windows]
    return spans + [(turn, _state(voice)) for voice in record.voices for turn in voice.turns]


def remarks(record: Detection) -> Sequence[str]:
    notes = {
        f"channel {record.channel}": record.channel,
        "cut short": record.truncated,
        f"track {record.track} of {record.tracks}": record.track and record.tracks > 1,
        f"not heard: {record.unheard}": record.unheard,
    }
    return _bracketed(notes)


def _bracketed(notes: Mapping[str, object]) -> list[str]:
    return [printable(f" ({note})") for note, applies in notes.items() if applies]


def _show_voice(console: Console, record: Detection, voice: Voice) -> None:
    state, (minutes, seconds) = _state(voice), divmod(round(voice.speech_seconds), 60)
    notes = {
        f"track {voice.track}": record.tracks > 1,
        f"channel {voice.channel}": voice.channel,
        "ignored": voice.ignored,
    }
    console.print(
        Text.assemble(
            (f"{INDENT}{voice.verdict:9}", "dim" if voice.ignored else STYLES[voice.verdict]),
            f"{figure(voice.score):>5}{minutes:6}:{seconds:02}  ",
            timeline(record.seconds, [(turn, state) for turn in voice.turns]),
            f"  {INDENT}voice {voice.voice}",
            *_bracketed(notes),
        )
    )


def _state(voice: Voice) -> str:
    return "ignored" if voice.ignored else voice.verdict


def _show_sentences(console: Console, sentences: Iterable[str]) -> None:
    for sentence in sentences:
        console.print(INDENT + printable(sentence))


def show_detections(file: TextIO, records: Iterable[Detection], calibration: Calibration) -> None:
    console, scored = console_on(file), False
    for index, record in enumerate(records):
        if not index:
            console.print(DETECTION_HEADER, style="bold")
        minutes, seconds = divmod(round(record.seconds), 60)
        scored |= record.score is not None
        console.print(
            Text.assemble(
                (f"{record.verdict:10}", STYLES[record.verdict]),
                f"{figure(record.score):>6}{minutes:6}:{seconds:02}  ",
                timeline(record.seconds, _judged_spans(record, calibration)),
                f"  {printable(record.path)}",
                *remarks(record),
            )
        )
        for voice in record.voices:
            if len(record.voices) > 1 or voice.ignored:
                _show_voice(console, record, voice)
        _show_sentences(console, about_detection(replace(record, truncated=False)))
    if not scored:
        return
    notes = [
        "\nTimeline: + human, ! synthetic, ? uncertain, - ignored, . not scored.",
        "The score is a natural-log likelihood ratio; above 0 favours a human.",
    ]
    if rates := calibration.rates:
        notes.append(
            f"In validation, up to {rates.false_reject:.1%} of real clips were called spoof, and "
            f"{rates.false_accept:.1%} of fakes bonafide."
        )
    console.print("\n".join([*notes, CAUTION]), style="dim")


def show_verifications(
    file: TextIO, records: Iterable[Verification], calibration: Calibration, version: str
) -> None:
    """The error rates are of the model `version`, so they are left out if another one judged."""
    console, judges = console_on(file), set[str]()
    for index, record in enumerate(records):
        judges.add(record.model)
        if not index:
            console.print(VERIFICATION_HEADER, style="bold")
        caveats = {
            f"left out: {record.left_out}": record.left_out,
            f"not heard: {record.unheard}": record.unheard,
        }
        scores = map(figure, (record.speaker_score, record.bonafide_score, record.score))
        console.print(
            Text.assemble(
                (f"{record.verdict:19}", STYLES[record.verdict]),
                *(f"{score:>7}" for score in scores),
                printable(f"  {record.known} -> {record.questioned}"),
                *_bracketed(caveats),
            )
        )
        _show_sentences(console, about_verification(record))
    notes = ["\nScores are natural-log likelihood ratios; above 0 favours the known, human voice."]
    if others := sorted(judges - {version}):
        notes.append(printable(f"Voices saved by an earlier head were judged by {others[0]}."))
    elif rates := calibration.rates:
        notes.append(
            f"In validation, up to {rates.false_accept:.1%} of impostors passed the speaker test, "
            f"and {rates.false_reject:.1%} of true pairs were called different."
        )
    console.print("\n".join([*notes, CAUTION]), style="dim")
