"""A gallery of format 1, in which the human sample is enrolled. Mend the code, not the file."""

import gzip
from pathlib import Path

from recordings import HUMAN, SYNTHETIC

import earwitness


def test_a_gallery_keeps_its_names_and_finds_them(tmp_path):
    packed = Path(__file__).with_name("gallery-1.db.gz").read_bytes()
    (path := tmp_path / "voices.db").write_bytes(gzip.decompress(packed))
    gallery = earwitness.Gallery(path)
    assert [one.path for one in gallery.recordings("Zoë")] == ["human.flac"]
    assert not gallery.enroll("made", SYNTHETIC, force=True).refused
    (match,) = gallery.search(HUMAN).matches
    assert (match.name, match.tags) == ("Zoë", ("customer", "watchlist"))
