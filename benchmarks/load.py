"""Loads a server with 32 clients, among them bad uploads and dropped connections.

    python benchmarks/load.py detect-test.csv

Fails unless every good upload gets the command's score, memory is flat, and the throughput is 80 %
of the command's. The server's memory is read from its metrics, which needs Linux.
"""

import argparse
import json
import math
import random
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from processes import EARWITNESS, timed
from serving import begin_post, form, metric, post, serving

from earwitness.corpora.manifest import read_manifest

FAULTS = ("undecodable", "empty", "dropped while sending", "dropped while waiting")
FILES_PER_FAULT = 5
SCORE_TOLERANCE = 0.05
LEAST_SHARE, MOST_GROWTH = 0.8, 0.1


def attempt(port: int, kind: str, file: Path, score: float | None) -> bool:
    """Whether the server did right."""
    if kind.startswith("dropped"):
        body = form(file.read_bytes())
        begin_post(port, body, len(body) // (2 if kind.endswith("sending") else 1)).close()
        return True
    try:
        bad = {"undecodable": b"not audio\n" * 10_000, "empty": b""}
        status, record = post(port, bad.get(kind, file))
    except OSError:
        return False
    if kind != "good" or status != 200:
        return kind != "good" and status == 422
    if score is None or record["score"] is None:
        return record["score"] == score
    return math.isclose(record["score"], score, abs_tol=SCORE_TOLERANCE)


def load(port: int, scores: Mapping[Path, float | None], clients: int, seed: int) -> list[str]:
    """Posts each file once, with faults among them, and names the requests that went wrong."""
    rng, files = random.Random(seed), list(scores)
    faults = FAULTS * math.ceil(len(files) / FILES_PER_FAULT / len(FAULTS))
    work = [("good", file) for file in files] + [(kind, rng.choice(files)) for kind in faults]
    rng.shuffle(work)
    with ThreadPoolExecutor(clients) as pool:
        results = list(pool.map(lambda job: attempt(port, *job, scores[job[1]]), work))
    return [f"{kind}: {file}" for (kind, file), ok in zip(work, results, strict=True) if not ok]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--files", type=int, default=120)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=4, help="times that each file is posted")
    options = parser.parse_args()
    clips = random.Random(0).sample(read_manifest(options.manifest), options.files)
    files = [clip.path for clip in clips]

    # A server starts only once, so the command's start-up, timed on one file, is taken off.
    one, whole = timed(EARWITNESS, "detect", files[0]), timed(EARWITNESS, "detect", *files)
    records = [json.loads(line) for line in whole.output.splitlines()]
    audio = sum(record["seconds"] for record in records)
    command = (audio - records[0]["seconds"]) / (whole.seconds - one.seconds)
    scores = {file: record["score"] for file, record in zip(files, records, strict=True)}

    print("| Round | Wall s | Audio s per s | Wrong or lost | Server MB |\n|--:|--:|--:|--:|--:|")
    wrong, seconds, megabytes = [], [], []
    with serving() as (port, _):
        for number in range(1, options.rounds + 1):
            start = time.perf_counter()
            wrong += (lost := load(port, scores, options.clients, number))
            seconds.append(time.perf_counter() - start)
            megabytes.append(metric(port, "process_resident_memory_bytes") / 1e6)
            figures = number, seconds[-1], audio / seconds[-1], len(lost), megabytes[-1]
            print("| {} | {:.1f} | {:.1f} | {} | {:.0f} |".format(*figures), flush=True)

    server = audio * options.rounds / sum(seconds)
    growth = megabytes[-1] / megabytes[0] - 1
    print(f"\nThe server scored {server:.1f} s of audio per s, for {options.clients} clients.")
    print(
        f"That is {server / command:.0%} of `detect` after its start-up ({command:.1f}),", end=" "
    )
    print(f"and {server * whole.seconds / audio:.0%} with it ({audio / whole.seconds:.1f}).")
    print(f"Memory changed by {growth:+.1%} after the first round.")
    if wrong or growth > MOST_GROWTH or server < LEAST_SHARE * command:
        raise SystemExit("\n".join(["A goal was missed.", *wrong]))


if __name__ == "__main__":
    main()
