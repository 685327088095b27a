"""Enrolling, searching, linking and the worklist, on audio."""

import csv
import io
import json

import pytest
from recordings import HUMAN, RATE, SYNTHETIC, in_turns, other_person, speech, write

NAME = "=1+1 <b>'; DROP TABLE people; --\x1b[2J"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    write(folder / "other.wav", other_person())
    write(folder / "short.wav", speech()[: 2 * RATE])
    write(folder / "again.wav", speech()[RATE // 2 :])
    write(folder / "both.wav", in_turns(speech(), other_person())[0])
    write(folder / "fake.wav", in_turns(other_person(), speech(SYNTHETIC), speech(SYNTHETIC))[0])
    return folder


def records(run):
    return list(map(json.loads, run.out.splitlines()))


@pytest.mark.parametrize(
    ("file", "cause", "insisting"),
    [
        ("short.wav", "too_short", ["--force"]),
        (SYNTHETIC, "synthetic", ["--force"]),
        ("both.wav", "unclear", ["--voice", 1]),
        ("other.wav", "mismatch", ["--force"]),
    ],
)
def test_each_refusal_has_its_cause_and_a_way_to_insist(
    cli, gallery, folder, file, cause, insisting
):
    gallery.enroll("her", HUMAN)
    run = cli("enroll", gallery.path, "her", folder / file)
    assert (run.status, records(run)[0]["refused"]) == (1, cause) and insisting[0] in run.err
    assert gallery.entries()[0].recordings == 1
    assert not cli("enroll", gallery.path, "her", folder / file, *insisting).status
    assert gallery.entries()[0].recordings == 2


def test_a_manifest_enrols_many_and_a_second_name_is_pointed_out(cli, gallery, folder, tmp_path):
    rows = ["Customers", "Path;Name;Tags", f"{HUMAN};her;a,b", "", f"{folder}/other.wav;him;"]
    rows += ["absent.wav;nobody;", f"{folder}/again.wav;alias;"]
    (manifest := tmp_path / "people.csv").write_text("\n".join(rows))
    run = cli("enroll", gallery.path, manifest, "--tag", "new")
    assert run.status == 1 and [one["refused"] for one in records(run)] == [
        None,
        None,
        "unreadable",
        None,
    ]
    assert records(run)[-1]["also_named"] == ["her"] and "also there as her" in run.err
    assert gallery.entries()[1].tags == ("a", "b", "new")


def test_a_spreadsheets_spaces_and_numbers_read_as_plain_ones(gallery, folder, tmp_path):
    rows = f"path,name,voice\n{folder}/both.wav,A\N{NO-BREAK SPACE}B,2.0"
    (manifest := tmp_path / "people.csv").write_text(rows, "utf-8")
    assert [one.name for one in gallery.enroll_many(manifest) if one.added] == ["A B"]
    assert gallery.search(folder / "other.wav").matches[0].name == "A B"


def test_search_names_each_voice_and_a_clone_as_that(cli, gallery, folder):
    gallery.enroll("her", HUMAN)
    gallery.enroll("him", folder / "other.wav")
    gallery.enroll("cloned", SYNTHETIC, force=True)
    both, fake = records(cli("search", gallery.path, folder / "both.wav", folder / "fake.wav"))
    assert {(one["name"], one["voice"]) for one in both["matches"]} == {("her", 1), ("him", 2)}
    assert both["matches"][0]["score"] >= both["matches"][1]["score"]
    assert {one["name"]: one["clone"] for one in fake["matches"]} == {"him": False, "cloned": True}
    gallery.remove("her")
    assert not gallery.search(folder / "again.wav").matches
    assert cli("search", gallery.path.with_name("absent.db"), HUMAN).status == 2
    assert not gallery.path.with_name("absent.db").exists()


def test_verify_takes_a_name_and_ignore_a_tag(cli, gallery, folder):
    gallery.enroll("her", HUMAN)
    gallery.enroll("menu", SYNTHETIC, tags=["agent"], force=True)
    (trial,) = records(cli("verify", "--gallery", gallery.path, "her", folder / "both.wav"))
    assert (trial["known"], trial["voice"]) == ("her", 1) and trial["speaker_score"] > 2
    assert cli("verify", "--gallery", gallery.path, "nobody", HUMAN).status == 2
    (call,) = records(
        cli("detect", folder / "fake.wav", "--gallery", gallery.path, "--ignore", "agent")
    )
    assert call["verdict"] != "spoof" and call["voices"][1]["ignored"]


def test_link_gives_each_groups_recordings_and_times(cli, default, folder):
    files = [folder / f"{name}.wav" for name in ("both", "again", "other", "fake")]
    groups = records(cli("link", *files))
    found = [[(one["path"], one["voice"]) for one in group["voices"]] for group in groups]
    both, again, other, fake = map(str, files)
    assert found == [[(both, 2), (other, 1), (fake, 1)], [(both, 1), (again, 1)], [(fake, 2)]]
    assert groups[0]["voices"][0]["turns"][0]["start"] == pytest.approx(7.7, abs=0.5)
    assert json.loads(json.dumps(default.link(files), default=vars)) == groups


def test_the_worklist_is_ranked_and_names_stay_text(cli, gallery, folder, tmp_path):
    gallery.enroll(NAME, folder / "other.wav", tags=["watchlist"])
    gallery.enroll("her", HUMAN)
    gallery.enroll("reader", SYNTHETIC, force=True)
    claims = {"again": "her", "short": "reader", "fake": "", "absent": "her"}
    rows = [f"{folder}/{name}.wav,{name},{claimed}" for name, claimed in claims.items()]
    (manifest := tmp_path / "calls.csv").write_text("\n".join(["path,id,claimed", *rows]))
    run = cli("triage", gallery.path, manifest, "--format", "csv")
    calls = {row["id"]: row for row in csv.DictReader(io.StringIO(run.out))}
    assert run.status == 1 and next(iter(calls)) == "fake"
    assert calls["fake"]["flags"] == "synthetic_caller;watchlist_match"
    assert "imitates reader" in calls["fake"]["why"] and calls["fake"]["listen"].startswith("0:0")
    assert "claim" in calls["short"]["flags"] and "claim" not in calls["again"]["flags"]
    assert calls["absent"]["flags"] == "unreadable"
    assert [call.id for call in gallery.triage(manifest)] == list(calls)

    cli("triage", gallery.path, manifest, "-o", page := tmp_path / "list.html")
    assert "&lt;b&gt;&#39;; DROP" in page.read_text()
    for command in ("gallery", gallery.path, "list"), ("search", gallery.path, folder / "fake.wav"):
        assert "\x1b" not in (table := cli(*command, "--format", "table").out) and "DROP" in table
        assert "'=1+1" in cli(*command, "--format", "csv").out
