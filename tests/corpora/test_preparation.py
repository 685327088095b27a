import io
import ntpath
import shutil
import tarfile

import pyarrow as pa
import pyarrow.parquet
import pytest

from earwitness.corpora.manifest import read_manifest
from earwitness.corpora.preparation import prepare
from earwitness.corpora.trials import read_trials
from earwitness.errors import DataError
from earwitness.evaluation.keys import read_key


@pytest.fixture
def root(tmp_path):
    return tmp_path / "corpus"


def lay_out(root, *empty, **texts):
    for name, text in {**dict.fromkeys(empty, ""), **texts}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def prepared(corpus, root):
    lists = prepare(corpus, root, root.parent / "out")
    return {one.path.stem.removeprefix(corpus + "-"): one.path for one in lists}


def summary(path, *fields):
    clips = read_manifest(path)
    assert all(clip.path.is_file() for clip in clips)
    return [tuple(getattr(clip, name) for name in fields) for clip in clips]


def test_asvspoof2019_reports_missing_audio(cli, root, tmp_path):
    protocol = "S LA_E_1 - - bonafide\nS LA_E_2 - A11 spoof\nS LA_E_3 - A12 spoof\n"
    lay_out(
        root,
        *(f"LA/ASVspoof2019_LA_eval/flac/LA_E_{n}.flac" for n in ("1", "2", "A1", "A2")),
        "ASVspoof2021_LA_eval/flac/LA_E_3.flac",
        **{
            "LA/cm/ASVspoof2019.LA.cm.eval.trl.txt": protocol,
            "LA/cm/ASVspoof2019.LA.cm.train.trn.txt": "S LA_T_1 - - bonafide\n",
            "LA/asv/ASVspoof2019.LA.asv.eval.gi.trl.txt": "S LA_E_1 bonafide target\n"
            "S LA_E_2 A11 spoof",
            "LA/asv/ASVspoof2019.LA.asv.eval.male.trn.txt": "S LA_E_A1,LA_E_A2\n",
        },
    )
    run = cli("prepare", "asvspoof2019-la", root, "-o", tmp_path)
    assert run.status == 1
    assert "1 of 3 rows" in run.err
    assert "train.csv: not written" in run.err
    assert (tmp_path / "asvspoof2019-la-eval.missing.txt").read_text() == "LA_E_3\n"
    assert summary(tmp_path / "asvspoof2019-la-eval.csv", "id", "label", "speaker", "system") == [
        ("LA_E_1", "bonafide", "S", ""),
        ("LA_E_2", "spoof", "S", "A11"),
    ]
    trials = read_trials(tmp_path / "asvspoof2019-la-eval-trials.csv")
    assert [(tmp_path / name).is_file() for name in trials.known[0].split(";")] == [True, True]
    assert (trials.target.tolist(), trials.speaker) == ([True, False], ["S", "S"])

    lay_out(root, "LA/ASVspoof2019_LA_eval/flac/LA_E_3.flac")
    assert cli("prepare", "asvspoof2019-la", root, "-o", tmp_path).status == 0
    assert not (tmp_path / "asvspoof2019-la-eval.missing.txt").exists()


def test_the_df_key_with_eight_columns_has_no_transmission(root):
    rows = "S DF_E_1 mp3m4a vcc2020 A14 spoof notrim eval\n"
    rows += "S DF_E_2 nocodec asvspoof - bonafide notrim eval\n"
    lay_out(root, "flac/DF_E_1.flac", "flac/DF_E_2.flac", **{"CM/trial_metadata.txt": rows})
    assert read_key(root / "CM/trial_metadata.txt").groups("source")[0] == ["vcc2020", "asvspoof"]
    columns = read_manifest(prepared("asvspoof2021-df", root)["eval"])[0].columns
    assert columns["source"] == "vcc2020" and "transmission" not in columns


def test_a_corpus_on_another_drive_gets_full_paths(root, monkeypatch):
    lay_out(root, "real/a.wav")
    monkeypatch.setattr("os.path.relpath", lambda *_: ntpath.relpath("D:/corpus", "C:/lists"))
    (path,) = prepared("folders", root).values()
    assert summary(path, "listed") == [((root / "real/a.wav").as_posix(),)]


def test_asvspoof2021_without_and_with_keys(root):
    audio = (f"ASVspoof2021_DF_eval/flac/DF_E_{n}.flac" for n in (1, 2))
    lay_out(root, *audio, **{"ASVspoof2021.DF.cm.eval.trl.txt": "DF_E_1\nDF_E_2\n"})
    lists = prepared("asvspoof2021-df", root)
    assert summary(lists["all"], "id", "label") == [("DF_E_1", None), ("DF_E_2", None)]
    keys = {
        "keys/DF/CM/trial_metadata.txt": "S DF_E_1 mp3 vcc A14 spoof notrim progress neural"
        " - - - -\n"
        "S DF_E_2 ogg vcc - bonafide notrim eval bonafide - - - -\n",
        "keys/LA/CM/trial_metadata.txt": "S LA_E_1 alaw ita_tx A07 spoof notrim eval\n",
    }
    lay_out(root, "ASVspoof2021_LA_eval/flac/LA_E_1.flac", **keys)
    lists = prepared("asvspoof2021-df", root)
    assert set(lists) == {"all", "eval", "progress"}
    assert summary(lists["progress"], "id", "system") == [("DF_E_1", "A14")]
    assert read_manifest(lists["eval"])[0].columns["codec"] == "ogg"
    assert summary(prepared("asvspoof2021-la", root)["eval"], "id") == [("LA_E_1",)]


def test_asvspoof5_follows_the_protocol(root):
    protocols = {
        "ASVspoof5.dev.track_1.tsv": "S D_1 F - - - AC3 A05 spoof -\n"
        "S D_2 F - - - - bonafide bonafide -",
        "ASVspoof5.dev.track_2.enroll.tsv": "S D_A1\nT D_A1\n",
        "ASVspoof5.dev.track_2.trial.tsv": "S D_1 F A05 spoof\nS D_2 F bonafide target\n"
        "T D_2 F bonafide nontarget\n",
    }
    lay_out(root, "flac_D/D_1.flac", "flac_D/D_2.flac", "flac_D/D_A1.flac", **protocols)
    lists = prepared("asvspoof5", root)
    assert summary(lists["dev"], "id", "system") == [("D_1", "A05"), ("D_2", "")]
    key = read_key(lists["dev-trials"])
    assert (key.task, key.classes.tolist()) == ("sasv", [2, 0, 1])


def test_in_the_wild(root):
    meta = "file,speaker,label\n0.wav,Alec Guinness,spoof\n4.wav,A B,bona-fide\n"
    lay_out(root / "release_in_the_wild", "0.wav", "4.wav", **{"meta.csv": meta})
    assert summary(prepared("in-the-wild", root)["eval"], "id", "label", "speaker") == [
        ("0.wav", "spoof", "Alec Guinness"),
        ("4.wav", "bonafide", "A B"),
    ]


def test_ara_df_stays_in_its_shards(root, caplog):
    lay_out(root, "data/train/train-000000.tar", "metadata/train.parquet")
    shard = root / "data/train/train-000000.tar"
    with tarfile.open(shard, "w", format=tarfile.USTAR_FORMAT) as archive:
        for name in "abc":
            member = tarfile.TarInfo(f"{name}.flac")
            member.size = 100
            archive.addfile(member, io.BytesIO(name.encode() * 100))
    shard.write_bytes(shard.read_bytes()[: 5 * 512 + 50])
    metadata = pa.table({"id": list("bac"), "label": [1, 0, 0]})
    pyarrow.parquet.write_table(metadata, root / "metadata/train.parquet")
    (result,) = prepare("ara-df", root, root.parent)
    assert result.missing == ["c"]
    assert "not a whole tar file" in caplog.text
    clips = read_manifest(result.path)
    assert [(clip.id, clip.label) for clip in clips] == [("b", "bonafide"), ("a", "spoof")]
    for clip in clips:
        assert clip.path.read_bytes()[clip.span[0] :][: clip.span[1]] == clip.id.encode() * 100


@pytest.mark.parametrize(("release", "locale", "rows"), [("6.1", "ca", 100), ("recent", "en", 250)])
def test_real_common_voice_tables(shared, root, release, locale, rows):
    source = shared / "formats/commonvoice" / release / locale / "validated.tsv"
    lines = [line.split("\t") for line in source.read_text().splitlines()[1:]]
    durations = {"clip_durations.tsv": f"clip\tduration[ms]\n{lines[0][1]}\t1500\n"}
    lay_out(root / locale, *(f"clips/{line[1]}" for line in lines), **durations)
    shutil.copy(source, root / locale)
    clips = read_manifest(prepared("common-voice", root)[f"{locale}-validated"])
    assert len(clips) == rows
    assert [clip.speaker for clip in clips] == [line[0] for line in lines]
    assert (clips[0].language, clips[0].columns["seconds"]) == (locale, "1.5")
    assert "male" in {clip.columns["gender"] for clip in clips}


def test_voxceleb_holds_out_the_test_speakers(root):
    names = ["id10001/v/00001.wav", "id10270/w/00001.wav", "id10270/x/00001.wav"]
    lay_out(
        root, *(f"wav/{name}" for name in names), **{"veri_test2.txt": f"1 {names[1]} {names[2]}"}
    )
    lists = prepared("voxceleb", root)
    assert summary(lists["dev"], "id", "speaker") == [(names[0], "id10001")]
    assert summary(lists["test"], "id") == [(names[1],), (names[2],)]
    trials = read_trials(lists["veri_test2-trials"])
    assert (trials.known, trials.target.tolist()) == ([f"../corpus/wav/{names[1]}"], [True])


def test_folders(root, caplog):
    lay_out(
        root, "train/Real/a.wav", "train/fake/tts/b.MP3", "train/Real/._a.wav", "c.wav", "x.txt"
    )
    (root / "train/loop").symlink_to(root)
    lists = prepared("folders", root)
    assert summary(lists["corpus-train"], "label", "system") == [("bonafide", ""), ("spoof", "tts")]
    assert summary(lists["corpus-all"], "label") == [(None,)]
    assert "1 clips have no label" in caplog.text
    lay_out(root, "real/fake/d.wav")
    with pytest.raises(DataError, match="both classes"):
        prepared("folders", root)


def test_wrong_calls(cli, tmp_path):
    assert cli("prepare", "timit", tmp_path, "-o", tmp_path).status == 2
    run = cli("prepare", "commonvoice", tmp_path, "-o", tmp_path)
    assert (run.status, "validated.tsv" in run.err) == (1, True)
