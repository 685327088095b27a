"""A full disk or a kill, during any write, leaves earlier results whole."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from failing import die_at_step, die_while_writing, in_child, no_room_for
from released.record import FORMAT_1, SPECS, workshop

from earwitness.errors import UsageError
from earwitness.models.config import SpeakerConfig
from earwitness.models.folder import read_model, write_model

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and size limits"),
    pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning"),
]
EVALUATE = "evaluate scores.csv --key test.csv --overwrite"
DETECT = "detect test.csv --model calibrated --overwrite"
TRAIN = "train recipe.toml --train train.csv --dev dev.csv -o fused --overwrite"
GRID, TRANSFER = "study grid.toml -o grid", "study transfer.toml -o transfer"
CALIBRATE = "calibrate scores.csv --key test.csv --model calibrated"
MODELS = "--model calibrated --model calibrated"
FUSE = "fuse --dev scores.csv,scores.csv --key test.csv --method logistic"
# Each file that the product writes, and a command that writes it.
WRITES = [
    ("out.json", f"{EVALUATE} -o out.json"),
    (
        "out.md",
        "compare scores.csv scores.csv --key test.csv --replicates 20 -o out.md --overwrite",
    ),
    ("det.pdf", f"{EVALUATE} --plots . --plot-format pdf"),
    ("out.csv", f"{FUSE} scores.csv scores.csv -o out.csv --overwrite"),
    ("fused/config.json", f"{FUSE} {MODELS} --save fused --overwrite"),
    ("fused/model.safetensors", f"{CALIBRATE} -o fused --overwrite"),
    ("wild-all.csv", "prepare folders wild -o ."),
    ("out.jsonl", f"{DETECT} -o out.jsonl"),
    ("out.zip", f"{DETECT} -o out.zip --format ara-df-track1"),
    ("*.earwitness-resume", f"{DETECT} -o out.jsonl"),
    ("out.svg", "detect test0.wav --model calibrated --plot out.svg --overwrite"),
    ("out.csv", "verify voice0.wav voice1.wav --model calibrated -o out.csv --overwrite"),
    ("embeddings.npz", "embed voice2.wav --model calibrated -o embeddings.npz"),
    ("embeddings.safetensors", "embed voice2.wav --model calibrated -o embeddings.safetensors"),
    ("features/*/*.features", TRAIN),
    ("fused/*/*.safetensors", TRAIN),  # a checkpoint
    ("fused/curves.png", TRAIN),
    ("summary.json", f"{GRID} --set seeds=[42,1]"),
    ("test-*.csv", f"{GRID} --set seeds=[42,1]"),
    ("results.csv", GRID),
    ("report.html", GRID),
    ("scores.npz", TRANSFER),
    ("figures/*.png", TRANSFER),
]


@pytest.fixture
def earlier(tmp_path, cli, monkeypatch):
    """A folder of earlier results, as the working one. Gives a check that they are still whole."""
    monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path / "cache"))
    with workshop(tmp_path):
        shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
        shutil.rmtree(min(Path("transfer/cells").iterdir()))
        Path("wild/real").mkdir(parents=True)
        shutil.copy("test0.wav", "wild/real")
        Path("recipe.toml").write_text(SPECS["grid"].partition("[set]")[2])
        version = read_model("calibrated").version
        rows = (f"test{n}.wav,{n - 9 * (n % 2)},{version}\n" for n in range(8))
        Path("scores.csv").write_text("path,score,model\n" + "".join(rows))
        for name in [name for name, _ in WRITES[:12] if "*" not in name] + ["grid/report.html"]:
            if not Path(name).exists():
                Path(name).write_text("an earlier result")
        before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

        def check(pattern):
            for path, content in before.items():
                # A study writes its report again, file by file, from the cells.
                is_report = path.parent.name in ("grid", "transfer") and not path.match(pattern)
                now = path.read_bytes()
                assert now == content or (is_report and now.endswith(b"\n")), path

        yield check


@pytest.mark.parametrize(("pattern", "command"), WRITES)
def test_a_full_disk_is_named_and_spoils_nothing(cli, earlier, pattern, command):
    with no_room_for(pattern):
        run = cli(*command.split())
    (error, *_) = (line for line in run.err.splitlines() if "File too large" in line)
    assert run.status == 1 and error.startswith("error: ")
    assert any(Path(word.rstrip(":")).match(pattern) for word in error.split() if "." in word)
    assert not list(Path().rglob(".partial-*"))
    earlier(pattern)


KILLS = ["out.jsonl", "*.earwitness-resume", "embeddings.npz", "features/*/*.features"]
KILLS += ["fused/*/*.safetensors", "summary.json", "results.csv"]


@pytest.mark.parametrize("pattern", KILLS)
def test_a_kill_in_mid_write_spoils_nothing_and_the_job_goes_on(cli, earlier, tmp_path, pattern):
    command = dict(WRITES)[pattern]
    assert in_child(die_while_writing, pattern, tmp_path, command) == -signal.SIGXFSZ
    earlier(pattern)
    run = cli(*command.split())
    assert run.status == 0, run.err


@pytest.mark.parametrize("replaces", [True, False])
def test_a_model_killed_at_any_step_is_the_old_one_or_the_new(tmp_path, replaces):
    """All three files differ, and any mix of them would open."""
    base = read_model(FORMAT_1 / "calibrated")
    config = base.config.model_copy(update={"speaker": SpeakerConfig(network="onnx")})
    old, new = (
        replace(
            base,
            config=config.model_copy(update={"name": name}),
            tensors={key: tensor + len(name) for key, tensor in base.tensors.items()},
            onnx=name.encode(),
        )
        for name in ("old", "newer")
    )
    found = []
    for step in count():
        folder = tmp_path / str(step)
        if replaces:
            write_model(folder, old)
        status = in_child(die_at_step, step, partial(write_model, overwrite=True), folder, new)
        try:
            found.append(read_model(folder).version)
        except UsageError:
            found.append(None)
        write_model(folder, base, overwrite=found[-1] is not None)
        assert read_model(folder).version == base.version and not (folder / ".incoming").exists()
        if status != -signal.SIGKILL:
            break
    assert status == 0
    assert list(dict.fromkeys(found)) == [old.version if replaces else None, new.version]


def test_a_replaced_model_keeps_its_permissions_and_its_neighbours(tmp_path):
    write_model(tmp_path, model := read_model(FORMAT_1 / "fused"))
    (tmp_path / "model.safetensors").chmod(0o600)
    (tmp_path / "notes.txt").touch()
    write_model(tmp_path, model, overwrite=True)
    assert (tmp_path / "model.safetensors").stat().st_mode & 0o777 == 0o600
    assert {p.name for p in tmp_path.iterdir()} == {"config.json", "model.safetensors", "notes.txt"}


def test_a_full_device_is_named(cli, earlier):
    run = cli(*EVALUATE.split(), "-o", "/dev/full")
    assert (run.status, run.err) == (1, "error: /dev/full: No space left on device\n")


def test_a_full_standard_output_is_one_line(earlier):
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "earwitness", *EVALUATE.split()]
        run = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    (line,) = run.stderr.splitlines()
    assert run.returncode == 1 and "standard output" in line and "No space left" in line
