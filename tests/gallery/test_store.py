"""The file: who may read it, what survives, and what does not."""

import json
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import earwitness
from earwitness.errors import DataError, ModelError, UsageError
from earwitness.gallery.store import Store
from earwitness.inference.linking import grouped

WRITER = """
import itertools, resource, sys
import numpy as np
from earwitness.gallery.store import Store
from earwitness.inference.embeddings import Embedding
path, prefix, count, limit = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
Store(path).create("head", "model")
for n in range(int(count)):
    one = Embedding(path="a", id="a", vector=np.ones(384, "f4"), speech_seconds=5, head="head")
    Store(path).add([(f"{prefix}{n}", [one], ())])
    print(f"{prefix}{n}", flush=True)
"""


def writer(path, prefix, count, limit=2**40):
    command = [sys.executable, "-c", WRITER, *map(str, (path, prefix, count, limit))]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def names(path):
    return {entry.name for entry in Store(path).entries()}


def test_processes_write_at_once_and_a_kill_loses_nothing_confirmed(tmp_path):
    path = tmp_path / "g.db"
    with writer(path, "a", 30) as a, writer(path, "b", 30) as b, writer(path, "c", 10**6) as c:
        confirmed = [c.stdout.readline().strip() for _ in range(20)]
        c.kill()
        confirmed += [name for one in (a, b, c) for name in one.communicate()[0].split()]
    assert (a.returncode, b.returncode) == (0, 0) and len(confirmed) >= 80
    assert names(path) >= set(confirmed) and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_full_disk_is_named_and_loses_nothing_confirmed(tmp_path):
    with writer(path := tmp_path / "g.db", "a", 1000, 300_000) as full:
        confirmed, error = full.communicate()
    assert f"DataError: {path}" in error and names(path) == set(confirmed.split()) != set()


def test_a_removed_name_leaves_no_bytes(gallery, made_up, tmp_path):
    gallery.open()
    people = {f"person-{n:03}-x": made_up(n) for n in range(300)}
    for part in range(3):  # out of order, so that rows move between pages
        gallery.add((name, [one], [f"tag-of-{name}"]) for name, one in [*people.items()][part::3])
    assert gallery.nearest(made_up(7, 1))[0][0] == "person-007-x"
    gallery.remove(*(gone := list(people)[::7]))
    gallery.rename("person-001-x", "somebody")
    data = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert people["person-002-x"].vector[
        :8
    ].tobytes() in data and b"person-001-x" not in data.replace(b"-of-p", b"")
    for name in gone:
        assert name.encode() not in data and people[name].vector[:8].tobytes() not in data
    assert not gallery.nearest(made_up(7, 1)) and gallery.nearest(made_up(1, 1))[0][0] == "somebody"
    with pytest.raises(UsageError, match="no name 'absent'"):
        gallery.remove("somebody", "absent")
    assert "somebody" in names(gallery.path)


def test_an_open_gallery_sees_what_another_writes(default, gallery, made_up):
    gallery.enroll("first", made_up(1))
    assert not gallery.nearest(made_up(2, 1))
    other = earwitness.Gallery(gallery.path, default)
    other.enroll("second", made_up(2), tags="watchlist")
    other.enroll("first", [made_up(1, 1), made_up(1)])
    assert [(name, tags) for name, _, tags in gallery.nearest(made_up(2, 1))] == [
        ("second", ("watchlist",))
    ]
    assert [entry.recordings for entry in gallery.entries()] == [2, 1]


def test_more_matches_than_a_shortlist_are_all_found(gallery, made_up):
    gallery.open()
    gallery.add((f"{n}", [made_up(n % 2, n)], ()) for n in range(200))
    assert len(gallery.nearest(made_up(1, 999))) == 100


def test_an_export_is_whole_and_private(cli, gallery, made_up, tmp_path):
    gallery.enroll("her", [made_up(1), made_up(1, 1)], tags=["customer"])
    for name in "copy.jsonl", "copy.sqlite":
        assert not cli("gallery", gallery.path, "export", tmp_path / name).status
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    person = json.loads((tmp_path / "copy.jsonl").read_text())
    assert person["tags"] == ["customer"] and person["recordings"][1]["source"] == "1-1.wav"
    assert person["recordings"][0]["vector"] == made_up(1).vector.tolist()
    assert Store(tmp_path / "copy.sqlite").entries() == gallery.entries()
    for taken in "copy.sqlite", "voices.db":
        assert cli("gallery", gallery.path, "export", tmp_path / taken).status == 2


def test_other_heads_formats_and_files_are_refused_untouched(default, gallery, made_up, tmp_path):
    gallery.enroll("her", made_up(1))
    with pytest.raises(ModelError, match=r"from the model default@.*but speaker-0.2@"):
        earwitness.Gallery(gallery.path, earwitness.load("speaker-0.2"))
    with pytest.raises(ModelError, match="speaker head other"):
        gallery.enroll("him", replace(made_up(2), head="other"))
    with closing(sqlite3.connect(gallery.path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(DataError, match="newer earwitness"):
        gallery.entries()
    (notes := tmp_path / "notes").write_text("Not a database. " * 20)
    with closing(sqlite3.connect(foreign := tmp_path / "foreign.db")) as db:
        db.execute("CREATE TABLE people (name)")
    for path in notes, foreign:
        before = path.read_bytes()
        with pytest.raises(DataError, match=path.name):
            earwitness.Gallery(path, default).enroll("her", made_up(1))
        assert path.read_bytes() == before


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40))
def test_link_groups_takes_by_person_in_any_order(default, made_up, people):
    groups = grouped([made_up(person, n) for n, person in enumerate(people)], default.comparer)
    assert sorted(groups) == sorted(
        [n for n, person in enumerate(people) if person == one] for one in set(people)
    )
