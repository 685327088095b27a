"""Runs every command of the manual's walk-throughs, on real people and a real generator."""

import json
import re
import shlex
from pathlib import Path

import pytest
from recordings import SYNTHETIC, in_turns, speech, write

from earwitness.corpora.manifest import read_manifest, write_manifest

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"(?:`([\w.]+)`[^`]*)?^```(sh|csv|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Saves a page's files, and gives what each of its commands printed."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        printed = []
        for name, language, text in BLOCK.findall((DOCS / page).read_text()):
            if language != "sh":
                Path(name).write_text(text)
                continue
            for program, *words in map(shlex.split, text.replace("\\\n", "").splitlines()):
                done = cli(*words)
                assert (program, done.status) == ("earwitness", 0), done.err
                printed.append(done.out)
        return printed

    return run


@pytest.fixture
def said(shared):
    """`said(reader, *clips)` is the sound of those of a reader's five clips."""

    def joined(reader, *clips):
        paths = sorted((shared / "samples/librispeech").glob(f"{reader}-*"))
        return in_turns(*(speech(paths[clip]) for clip in clips))[0]

    return joined


def test_the_analysts(follow, said):
    write(Path("host-1.wav"), said(5694, 2, 3))
    write(Path("host-2.wav"), said(5694, 4))
    write(Path("interview.wav"), in_turns(said(5694, 0), speech(SYNTHETIC), said(5694, 1))[0])
    whole, part, host, picked, _ = follow("for-analysts.md")
    assert "Voice 2 sounds synthetic" in whole and "synthetic:" not in part
    assert "same_speaker" in host and "Voice 1 (bonafide) is closest" in host
    assert "Nothing was compared" not in picked
    assert "SHA-256" in Path("interview.html").read_text() and Path("interview.png").exists()


def test_the_fraud_teams(follow, said, shared):
    agent, customer, fraudster = 3081, 5694, 6313
    write(Path("agent.wav"), said(agent, 0, 1, 2))
    write(Path("customer-1.wav"), said(customer, 0, 1))
    write(Path("customer-2.wav"), said(customer, 2))
    write(Path("fraudster.wav"), said(fraudster, 0, 1, 2))
    write(Path("menu.wav"), speech(shared / "samples/edge-tts-voices/en-ZA-LukeNeural.mp3"))
    callers = said(customer, 3, 4), said(fraudster, 3, 4), in_turns(*[speech(SYNTHETIC)] * 2)[0]
    for number, caller in enumerate(callers, 1):
        write(Path(f"call-{number}.wav"), in_turns(said(agent, 3, 4), caller)[0])
    *_, ranked, _, claim, found, _, live, _ = follow("for-fraud-teams.md")
    assert re.search("call-2.wav.*watchlist_match", ranked) and "call-1.wav" not in ranked
    assert re.search("call-3.wav.*synthetic_caller", ranked)
    assert json.loads(claim)["verdict"] == "same_speaker"
    assert {one["name"] for one in json.loads(found)["matches"]} == {"Agent 7", "Case 88"}
    assert json.loads(live.splitlines()[-1])["verdict"] == "spoof"
    assert b"Customer 1041" not in Path("voices.db").read_bytes()


def test_the_researchers(follow, shared):
    clips = sorted(read_manifest(shared / "samples/manifest.csv"), key=lambda clip: clip.label)
    for number, name in enumerate(("train", "dev", "test")):
        write_manifest(Path(f"{name}.csv"), clips[number::7])
    _, _, rates, _, compared, _ = follow("for-researchers.md")
    assert "eer" in rates.lower() and "mhfa" in compared
    assert len(Path("depth/results.csv").read_text().splitlines()) == 1 + 6
