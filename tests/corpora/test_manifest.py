from dataclasses import replace

import pytest

from earwitness.corpora.manifest import Clip, read_manifest, write_manifest
from earwitness.errors import TableError


def test_fields_and_defaults(tmp_path):
    (tmp_path / "m.csv").write_text(
        "Path;Label;Codec\na/x.wav;Bona-Fide;gsm\nb\\y.wav;FAKE\nz.wav\n"
    )
    first, second, third = read_manifest(tmp_path / "m.csv")
    row = {"path": "a/x.wav", "label": "Bona-Fide", "codec": "gsm"}
    assert first == Clip(tmp_path / "a/x.wav", "a/x.wav", "bonafide", "", "", "", row, "a/x.wav")
    assert (second.path, second.label, third.label) == (tmp_path / "b/y.wav", "spoof", None)


def test_a_copy_elsewhere_points_to_the_same_audio(tmp_path):
    clips = [
        Clip(tmp_path / "s.tar", "=1", "spoof", "Ann, B", columns={"note": "x"}, span=(512, 9)),
        Clip(tmp_path / "-a.wav", "two", language="eu"),
    ]
    write_manifest(tmp_path / "lists/m.csv", clips)
    again = read_manifest(tmp_path / "lists/m.csv")
    assert [clip.listed for clip in again] == ["../s.tar", "../-a.wav"]
    assert again[0].columns["note"] == "x"
    for old, new in zip(clips, again, strict=True):
        assert replace(new, path=new.path.resolve(), listed="", columns=old.columns) == old


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.wav,spoof\n", "header line"),
        ("id,label\na,spoof\n", "no column 'path'"),
        ("path\n", "no recordings"),
        ("path,label\n,spoof\n", "path is empty: line 2"),
        ("path,label\na.wav,1\n", "1 and 0 are ambiguous"),
        ("path,tar_offset,tar_size\na.tar,-1,3\n", "byte counts"),
    ],
)
def test_faults(tmp_path, text, cause):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(TableError, match=cause):
        read_manifest(tmp_path / "m.csv")


def test_labels_can_be_ignored(tmp_path):
    (tmp_path / "m.csv").write_text("path,label\na.wav,maybe\n")
    assert read_manifest(tmp_path / "m.csv", labels=False)[0].label is None
