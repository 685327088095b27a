"""Times each feature through each interface, beside the baselines, in one run.

    python benchmarks/speed.py detect-test.csv

The command line, Python and the baselines are timed as whole processes. A server is started for
each job, and timed once it is warm. Memory is read from the kernel, which needs Linux.
"""

import argparse
import json
import random
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from processes import EARWITNESS, Timing, timed
from serving import post, post_all, serving

from earwitness.corpora.manifest import read_manifest

HERE = Path(__file__).parent
FEATURES = ("detect", "verify", "embed")
OPERATIONS = 4 * 2 * 23 * 1024**2 * 50  # of four layers' linear maps, for a second of speech
BASELINES = {
    "transformers, float32, 24 layers (stock)": (24, "float32"),
    "transformers, float32, 4 layers": (4, "float32"),
    "transformers, bfloat16, 4 layers": (4, "bfloat16"),
}
CALLS = {
    "detect": "list(model.detect_many(files))",
    "verify": "list(model.verify_many(known, files))",
    "embed": "list(model.embed_many(files))",
}
JOINING = """
import itertools, sys, wave
from earwitness.audio.decoding import read_waveform
target, seconds, *files = sys.argv[1:]
with wave.open(target, "wb") as file:
    file.setparams((1, 2, 16000, 0, "NONE", ""))
    for name in itertools.cycle(files):
        if not (left := round(float(seconds) * 16000) - file.getnframes()):
            break
        file.writeframes((read_waveform(name)[:left].clip(-1, 1) * 32767).astype("<i2"))
"""
MATRIX_RATE = """
import timeit, torch
frames = torch.randint(-127, 127, (2048, 1024), dtype=torch.int8)
weights = torch.randint(-127, 127, (4096, 1024), dtype=torch.int8).T
seconds = min(timeit.repeat(lambda: torch._int_mm(frames, weights), number=10, repeat=10)) / 10
print(2 * 2048 * 1024 * 4096 / seconds)
"""


class Load(NamedTuple):
    name: str
    files: Sequence[Path]
    repeats: int = 1


def python(program: str, *arguments: object) -> Timing:
    """Heavy work is done in other processes, since a child starts from this one's peak memory."""
    return timed(sys.executable, "-c", program, *arguments)


def command(feature: str, known: Path, files: Sequence[Path], folder: Path) -> Timing:
    if feature == "detect":
        return timed(EARWITNESS, "detect", *files)
    if feature == "embed":
        return timed(EARWITNESS, "embed", *files, "-o", tempfile.mkdtemp(dir=folder) + "/e.npz")
    (folder / "trials.txt").write_text("".join(f'"{known}" "{file}"\n' for file in files))
    return timed(EARWITNESS, "verify", "--trials", folder / "trials.txt")


def library(feature: str, known: Path, files: Sequence[Path], _: Path) -> Timing:
    start = "import sys, earwitness; model = earwitness.load(); _, known, *files = sys.argv"
    return python(f"{start}; {CALLS[feature]}", known, *files)


def server(feature: str, known: Path, files: Sequence[Path], folder: Path) -> Timing:
    voice = folder / "voice.json" if feature == "verify" else None
    with serving("--max-minutes", 1000, "--max-megabytes", 2000) as (port, process):
        start = time.perf_counter()
        if voice:
            voice.write_text(json.dumps(post(port, known, "/v1/embed").body))
        answers = post_all(port, files, f"/v1/{feature}", voice)
        seconds = time.perf_counter() - start
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    if refused := [answer for answer in answers if answer.status != 200]:
        raise SystemExit(f"refused: {refused[0]}")
    return Timing("", seconds, 0, int(peak[1]) / 1e3)


INTERFACES = {"CLI": command, "Python": library, "HTTP": server}


def median(job: Callable[[], Timing], repeats: int) -> Timing:
    timings = [job() for _ in range(repeats)]
    middle = statistics.median_low(timing.seconds for timing in timings)
    return next(timing for timing in timings if timing.seconds == middle)


def measure(
    load: Load,
    features: Sequence[str],
    known: Path,
    rate: float,
    other: Path | None,
    baselines: bool,
) -> None:
    """The baselines take turns with our own jobs."""
    jobs = [
        (f"`{feature}`, {name}", partial(run, feature, known, load.files, known.parent))
        for feature in features
        for name, run in INTERFACES.items()
    ]
    for place, (name, options) in enumerate(BASELINES.items() if baselines else ()):
        job = partial(timed, sys.executable, HERE / "stock.py", *options, *load.files)
        jobs.insert(1 + 3 * place, (name, job))
    if other:
        jobs.insert(
            1, ("`detect`, the other release", partial(timed, other, "detect", *load.files))
        )
    audio = speech = 0.0
    for name, job in jobs:
        timing = median(job, load.repeats)
        if not audio:
            records = list(map(json.loads, timing.output.splitlines()))
            audio, speech = (sum(r[key] for r in records) for key in ("seconds", "speech_seconds"))
        share = "" if name in BASELINES else f"{speech * OPERATIONS / timing.seconds / rate:.0%}"
        figures = f"{timing.seconds:.2f} | {audio / timing.seconds:.1f} | {timing.megabytes:.0f}"
        print(f"| {load.name}, {audio:,.0f} s | {name} | {figures} | {share} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--files", type=int, default=1000, help="baselines get a tenth of them")
    parser.add_argument("--hours", type=float, default=3)
    parser.add_argument(
        "--long", nargs="*", choices=FEATURES[1:], default=FEATURES[1:],
        help="features, besides detect, that get all the files and the long one",
    )  # fmt: skip
    parser.add_argument("--beside", type=Path, help="another release's earwitness command")
    options = parser.parse_args()
    clips = random.Random(1).sample(read_manifest(options.manifest), options.files)
    files = [clip.path.resolve() for clip in clips]
    with tempfile.TemporaryDirectory() as folder:
        known, short, long = (Path(folder, f"{name}.wav") for name in ("known", "short", "long"))
        python(JOINING, known, 5, *files[::-1])
        python(JOINING, short, 5, *files)
        python(JOINING, long, 3600 * options.hours, *files)
        timed(EARWITNESS, "detect", short)  # the first run downloads and prepares
        rate = float(python(MATRIX_RATE).output)
        print(
            f"int8 matrix rate: {rate / 1e9:.0f} G a second, or {rate / OPERATIONS:.0f} s of speech"
        )
        importing = "from transformers import Wav2Vec2BertModel"
        print(f"{importing}: {median(partial(python, importing), 3).seconds:.2f} s")
        print(f"--help: {median(partial(timed, EARWITNESS, '--help'), 5).seconds:.2f} s\n")
        print("| Input | Job | Wall s | Audio s per s | Peak MB | Of the matrix rate |")
        print("|---|---|--:|--:|--:|--:|")
        tenth, most = files[: len(files) // 10], ("detect", *options.long)
        measure(Load("one file", [short], 3), FEATURES, known, rate, options.beside, baselines=True)
        measure(
            Load(f"{len(tenth)} files", tenth),
            FEATURES,
            known,
            rate,
            options.beside,
            baselines=True,
        )
        measure(
            Load(f"{len(files)} files", files), most, known, rate, options.beside, baselines=False
        )
        measure(Load("one long file", [long]), most, known, rate, options.beside, baselines=False)


if __name__ == "__main__":
    main()
