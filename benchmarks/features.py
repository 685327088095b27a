"""Times the work on calls through each interface, and what telling voices apart costs.

    python benchmarks/features.py CORPUS [interfaces] [length]

The command line and Python are timed as whole processes, and the server once it is warm.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

from processes import EARWITNESS, timed
from serving import serving
from websockets.sync.client import connect

CALLS, CLIENTS = 40, 8
# In a process of its own, since a child starts from this one's peak memory.
BUILDING = """
import itertools, pathlib, sys, wave, dialogues, numpy
everyone = dialogues.people(pathlib.Path(sys.argv[1]), dialogues.LISTS["test"], 10)
def write(name, sounds):
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        for sound in sounds:
            file.writeframes((sound.clip(-1, 1) * 32767).astype("<i2"))
sounds = [call.sound for call in dialogues.calls(everyone, int(sys.argv[2]))]
for number, sound in enumerate(sounds):
    pathlib.Path("large").mkdir(exist_ok=True)
    write(f"large/{number}.wav", [sound])
write("small.wav", sounds[:1])
for minutes in 18, 180:
    pieces = itertools.cycle(numpy.array_split(whole := numpy.concatenate(sounds), 1000))
    write(f"{minutes}.wav", itertools.islice(pieces, minutes * 60 * 16_000_000 // len(whole)))
print(len(sounds[0]) / 16000, len(whole) / 16000)
"""
OPENING = """
import sys, earwitness
model, source = earwitness.load(), sys.argv[1]
gallery = earwitness.Gallery("voices.db", model)
"""
FEEDING = """
import pathlib
for path in sorted(pathlib.Path(source).glob("*")) or [pathlib.Path(source)]:
    with model.stream(16000, encoding="s16le") as stream:
        data = path.read_bytes()[44:]
        for start in range(0, len(data), 6400):
            stream.feed(data[start : start + 6400])
"""


class Feature(NamedTuple):
    command: str
    python: str | None = None
    fields: str | None = None
    """A route, then its fields. `{}` is one call."""


FEATURES = {
    "detect": Feature("detect {}", "list(model.detect_many([source]))", "detect file=@{}"),
    "detect --report": Feature("detect {} --report report.html"),
    "detect --ignore": Feature(
        "detect {} --gallery voices.db --ignore agent",
        "list(model.detect_many([source], ignore=gallery.voices('agent')))",
        "detect ignore=agent file=@{}",
    ),
    "verify a name": Feature(
        "verify first {} --gallery voices.db",
        "list(model.verify_many(gallery.person('first'), [source]))",
        "verify name=first questioned=@{}",
    ),
    "search": Feature(
        "search voices.db {}", "list(gallery.search_many([source]))", "search file=@{}"
    ),
    "link": Feature("link {}", "model.link([source])", "link"),
    "triage": Feature("triage voices.db {}", "gallery.triage(source)"),
    "live": Feature("detect {} --live", FEEDING, "stream"),
    "enroll": Feature(
        "enroll voices.db {}.csv --force",
        "list(gallery.enroll_many(source + '.csv', force=True))",
        "enroll name={} voice=1 force=true file=@{}",
    ),
}


def curl(port: int, route: str, *fields: str) -> None:
    parts = (word for field in fields for word in ("-F", field))
    timed("curl", "-sS", "--fail", "--noproxy", "*", *parts, f"http://127.0.0.1:{port}/v1/{route}")


def streamed(port: int, call: Path) -> None:
    with connect(f"ws://127.0.0.1:{port}/v1/stream?encoding=s16le&rate=16000", proxy=None) as line:
        line.send(call.read_bytes()[44:])
        line.send('{"event": "end"}')
        assert "windows" in json.loads(list(line)[-1])


def served(port: int, fields: str, calls: Sequence[Path]) -> float:
    jobs: list[Callable[[], None]] = [
        partial(streamed, port, call)
        if fields == "stream"
        else partial(curl, port, *fields.replace("{}", str(call)).split())
        for call in calls
    ]
    if fields == "link":
        jobs = [partial(curl, port, "link", *(f"file=@{call}" for call in calls))]
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda job: job(), jobs))
    return time.perf_counter() - start


def interfaces() -> None:
    sources = {"small.wav": [Path("small.wav")], "large": sorted(Path("large").iterdir())}
    for source, calls in sources.items():
        rows = "".join(f"{call},{call},1\n" for call in calls)
        Path(f"{source}.csv").write_text(f"path,name,voice\n{rows}")
    first = "large/2.wav", "--voice=1", "--force", "--tag=agent"
    timed(EARWITNESS, "enroll", "voices.db", "first", *first)
    print("| Job | CLI, small | Python | HTTP | CLI, large | Python | HTTP |\n|---|" + "--:|" * 6)
    with serving("--gallery", "voices.db") as (port, _):
        for name, (command, python, fields) in FEATURES.items():
            seconds = []
            for source, calls in sources.items():
                seconds += [
                    timed(EARWITNESS, *command.format(source).split()).seconds,
                    python and timed(sys.executable, "-c", OPENING + python, source).seconds,
                    fields and served(port, fields, calls),
                ]
            print(f"| {name} |", *(f"{one:.2f} |" if one else "|" for one in seconds), flush=True)


def length() -> None:
    for source in "large", "18.wav", "180.wav":
        for options in ["--no-voices"], []:
            timing = timed(EARWITNESS, "detect", source, *options)
            print(
                source, *options, f"{timing.seconds:.1f} s, {timing.megabytes:.0f} MB", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=lambda text: Path(text).resolve())
    parser.add_argument("parts", nargs="*", default=["interfaces", "length"])
    options, path = parser.parse_args(), {"PYTHONPATH": str(Path(__file__).resolve().parent)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        built = timed(sys.executable, "-c", BUILDING, options.corpus, CALLS, env=path)
        print("Seconds of audio, small and large:", built.output)
        for part in options.parts:
            globals()[part]()
