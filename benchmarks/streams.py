"""Measures running verdicts, and loads a server on loopback with live calls.

python benchmarks/streams.py CORPUS [--lists dev] verdicts load
"""

import argparse
import asyncio
import json
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import dialogues
import numpy as np
from dialogues import Dialogue, Person
from processes import EARWITNESS
from websockets.asyncio.client import connect

import earwitness
from earwitness.audio.compression import CODECS, encode
from earwitness.audio.waveform import SAMPLE_RATE
from earwitness.prefetching import prefetched

GENUINE_CALLS, FAKE_CALLS, LIVE_CALLS, LOAD_SECONDS = 40, 100, 30, 45
MESSAGE_SECONDS = 0.02


def verdicts(everyone: Sequence[Person]) -> None:
    """A side of a genuine call repeats its clips. Synthetic callers are alone on their track."""
    model = earwitness.load()
    humans, fakes = ([p for p in everyone if p.human == human] for human in (True, False))

    def flagged(call: Dialogue) -> float | None:
        """How many seconds had been fed."""
        events: list[earwitness.Event] = []
        stream, size = model.stream(SAMPLE_RATE, on_event=events.append), SAMPLE_RATE // 5
        for start in range(0, len(sound := dialogues.by_telephone(call).sound), size):
            stream.feed(sound[start : start + size])
            if events and events[-1].flagged_at:
                return (start + size) / SAMPLE_RATE
        return None

    def genuine(number: int) -> bool:
        rng = np.random.default_rng([6, number])
        party = dict.fromkeys(dialogues.anyone(humans, rng) for _ in range(2))
        return bool(flagged(dialogues.conversation(list(party), 300, rng, repeat=True)))

    def fake(number: int) -> float:
        rng = np.random.default_rng([7, number])
        call = dialogues.conversation([dialogues.anyone(fakes, rng)], 30, rng, repeat=True)
        when = flagged(call)
        return sum(max(0, min(t.end, when) - t.start) for t in call.turns) if when else np.inf

    spoken = np.array(list(prefetched(fake, range(FAKE_CALLS), 3)))
    print("Fakes flagged within", {s: f"{(spoken <= s).mean():.0%}" for s in (8, 12, 30)})
    print(
        f"Genuine calls flagged: {sum(prefetched(genuine, range(GENUINE_CALLS), 3))} of",
        GENUINE_CALLS,
    )


async def place(address: str, data: bytes, delay: float, due: dict[float, float]) -> list[float]:
    """How long after the audio that completes a window its event comes."""
    await asyncio.sleep(delay)
    async with connect(address, proxy=None) as socket:
        start, size = time.monotonic(), int(8000 * MESSAGE_SECONDS)

        async def send() -> None:
            for at in range(0, len(data), size):
                await asyncio.sleep(start + (at + size) / 8000 - time.monotonic())
                await socket.send(data[at : at + size])
            await socket.send('{"event": "end"}')

        sending, late = asyncio.create_task(send()), []
        async for message in socket:
            if (event := json.loads(message)).get("event") == "window":
                late.append(time.monotonic() - start - due[event["end"]])
        await sending
    return late


def load(everyone: Sequence[Person]) -> None:
    """Six calls, five times over, start within a second; one more client floods and never reads."""
    model, calls = earwitness.load(), []
    for number in range(6):
        rng = np.random.default_rng([8, number])
        party = list(dict.fromkeys(dialogues.anyone(everyone, rng) for _ in range(2)))
        sound = dialogues.conversation(party, LOAD_SECONDS, rng, repeat=True).sound.clip(-1, 1)
        data = encode(sound, CODECS["mulaw"], 8000)[-len(sound) // 2 :]
        stream, due = model.stream(8000, encoding="mulaw"), {}
        for at in range(0, len(data), 160):
            due |= {window.end: (at + 160) / 8000 for window in stream.feed(data[at : at + 160])}
        calls.append((data, {w.end: len(data) / 8000 for w in stream.finish().windows} | due))

    async def run(address: str) -> list[list[float]]:
        async with connect(address, proxy=None, max_queue=1, close_timeout=0) as flood:
            await flood.send(calls[0][0] * 10)
            placed = (
                place(address, d, n / LIVE_CALLS, due) for n, (d, due) in enumerate(calls * 5)
            )
            return await asyncio.gather(*placed)

    with subprocess.Popen(
        [EARWITNESS, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            port = re.search(r":(\d+)", server.stderr.readline())[1]
            late = np.concatenate(asyncio.run(run(f"ws://127.0.0.1:{port}/v1/stream")))
            status = Path(f"/proc/{server.pid}/status").read_text()
        finally:
            server.terminate()
    print(f"{len(late)} events, seconds late: median {np.median(late):.2f}, most {late.max():.2f}")
    print(re.findall(r"(?:Threads|VmHWM).*", status))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("parts", nargs="+", choices=["verdicts", "load"])
    parser.add_argument("--lists", choices=dialogues.LISTS, default="test")
    options = parser.parse_intermixed_args()
    for part in options.parts:
        globals()[part](dialogues.people(options.corpus, dialogues.LISTS[options.lists], 10))
