"""Whatever is wrong with a file, reading it gives a result or a named error."""

import gzip
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from damage import VALUES, altered, damaged, result_or_named_error, seeds
from recordings import tone, write
from released.record import FORMAT_1, workshop
from safetensors.numpy import load, save

import earwitness
from earwitness.corpora.manifest import read_manifest
from earwitness.corpora.trials import read_trials
from earwitness.errors import ModelError, UsageError
from earwitness.evaluation.calibration import Condition
from earwitness.evaluation.plots import distribution_figure
from earwitness.evaluation.report import evaluate
from earwitness.inference.embeddings import read_embeddings
from earwitness.models.folder import read_model
from earwitness.settings import overridden, parse_assignments
from earwitness.studies import spec
from earwitness.tables.rendering import render
from earwitness.training import recipe

MANIFEST = b'path,label,speaker,tar_offset,tar_size\na.wav,real,"x, y",0,9\nb.wav,fake,z,,\n'
ROWS = [("a", "bonafide", 2.5), ("b", "bonafide", 0), ("c", "spoof", 1), ("d", "spoof", -3.25)]
RECORDS = [
    {"path": f"x/{n}.wav", "verdict": "spoof", "score": s, "windows": []} for n, _, s in ROWS
]


def lines(form, header=""):
    return (header + "".join(form.format(*row) + "\n" for row in ROWS)).encode()


def parquet(text):
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(text)), file := io.BytesIO())
    return file.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def report(scores, key):
    evaluation = evaluate(scores, key)
    return json.dumps(evaluation.as_json(), allow_nan=False), render(evaluation.grids(), "table")


def as_scores(path):
    return report(path, "good-key.txt")


def as_key(path):
    return report("good-scores.txt", path)


TABLES = {
    "manifest.csv": (read_manifest, MANIFEST),
    "manifest.csv.gz": (read_manifest, gzip.compress(MANIFEST, mtime=0)),
    "manifest.parquet": (read_manifest, parquet(MANIFEST)),
    "trials.txt": (read_trials, b"1 a.wav b.wav\n0 a.wav c.wav\n"),
    "trials.csv": (read_trials, b'known,questioned,label\n"a;b",c,target\na,d,spoof\n'),
    "scores.txt": (as_scores, lines("{0} {2}")),
    "scores.csv": (
        as_scores,
        lines("x/{0}.wav;{2}", "path;score\n").replace(b".25", b",25").replace(b".5", b",5"),
    ),
    "scores.jsonl": (as_scores, json_lines(RECORDS)),
    "key.txt": (as_key, lines("S {0} none t A1 {1} notrim eval")),
    "key.csv": (as_key, lines("{0}.flac,{1}", "path,label\n")),
    "pairs.txt": (
        lambda path: report(path, path),
        b"a b target 2\na c nontarget 0\na d spoof 1\nb c nontarget -1.5\n",
    ),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path):
    with workshop(tmp_path):
        Path("good-key.txt").write_bytes(lines("S {0} - A1 {1}"))
        Path("good-scores.txt").write_bytes(lines("{0} {2}"))
        yield


@pytest.mark.parametrize("name", TABLES)
def test_tables(name):
    (read, good), path = TABLES[name], Path(name)
    path.write_bytes(good)
    assert read(path)
    for rng in seeds(100):
        path.write_bytes(data := damaged(good, rng))
        with result_or_named_error(data, name):
            read(path)


def test_records_with_values_of_any_type():
    for rng in seeds(150):
        Path("scores.jsonl").write_bytes(data := json_lines(altered(RECORDS, rng)))
        with result_or_named_error(data, "scores.jsonl"):
            as_scores("scores.jsonl")


@pytest.mark.parametrize("scores", ["0 0 0 0", "1e308 1e308 -1e308 1e308", "1e-9 0 0 0"])
def test_extreme_scores(scores):
    Path("scores.txt").write_text(
        "\n".join(map(" ".join, zip("abcd", scores.split(), strict=True)))
    )
    with result_or_named_error(scores, "scores.txt"):
        as_scores("scores.txt")
        evaluation = evaluate("scores.txt", "good-key.txt", replicates=20)
        json.dumps(evaluation.as_json(), allow_nan=False)
        distribution_figure(evaluation.scores, evaluation.classes, ["bonafide", "spoof"])


def use_recipe(name, overrides=None):
    return recipe.load_recipe(name, overrides).first_stage()


def use_spec(name, overrides=None):
    loaded = spec.load_spec(name, overrides)
    axes = getattr(loaded, "grid", {})
    return loaded.recipe_for({key: values[0] for key, values in axes.items() if values != "all"})


@pytest.mark.parametrize(("module", "use"), [(recipe, use_recipe), (spec, use_spec)])
def test_recipes_and_specs(module, use):
    files = [path.read_text() for path in sorted(module.BUILT_IN.glob("*.toml"))]
    for rng in seeds(400):
        head = rng.choice(files).splitlines()
        place = rng.choice([n for n, line in enumerate(head) if " = " in line])
        value = json.dumps(rng.choice(VALUES)).replace(":", "=").replace("NaN", "nan")
        head[place] = f"{head[place].partition(' = ')[0]} = {value}"
        data = damaged(rng.choice(files).encode(), rng) if place % 2 else "\n".join(head).encode()
        Path("own.toml").write_bytes(data)
        with result_or_named_error(data):
            use("own.toml")


@pytest.mark.parametrize(
    ("use", "name"), [(use_recipe, "frozen-aasist"), (use_spec, "coverage"), (use_spec, "iberian")]
)
def test_assignments(use, name):
    keys = sorted({*recipe.Recipe.model_fields, *spec.GridSpec.model_fields, "design", ""})
    for rng in seeds(300):
        key = ".".join(rng.sample([*keys, "kind", "name", "recipe"], rng.choice([1, 1, 2])))
        value = json.dumps(rng.choice(VALUES)).replace(":", "=").encode()
        text = (value if rng.random() < 0.8 else damaged(value, rng)).decode(errors="replace")
        with result_or_named_error((key, text)):
            use(name, parse_assignments([f"{key}={text}"]))


def test_a_recipe_name_too_long_for_a_file():
    Path("own.toml").write_text(f'recipe = "{"x" * 300}"')
    with pytest.raises(UsageError, match="not a file"):
        use_spec("own.toml")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_the_bytes_of_a_model(name):
    path = shutil.copytree(FORMAT_1 / "calibrated", Path("model")) / name
    good = path.read_bytes()
    for rng in seeds(200):
        path.write_bytes(data := damaged(good, rng))
        with result_or_named_error(data, name):
            assert read_model("model").version


def test_a_model_that_opens_gives_finite_scores():
    folder = shutil.copytree(FORMAT_1 / "calibrated", Path("model"))
    config = json.loads((folder / "config.json").read_text())
    tensors = load((folder / "model.safetensors").read_bytes())
    for network in config["speaker"]["network"], config["detector"]["members"][0]["network"]:
        del network["recipe"]  # never read
    assert earwitness.load(folder).verify("voice0.wav", "voice1.wav").score
    for rng in seeds(100):
        settings, weights = altered(config, rng), dict(tensors)
        if rng.random() < 0.15:
            settings, name = config, rng.choice([*sorted(tensors), "speaker.cohort"])
            weights[name] = rng.choice([np.zeros(0), np.ones((2, 3)), np.zeros((), bool)])
        (folder / "config.json").write_text(json.dumps(settings))
        (folder / "model.safetensors").write_bytes(save(weights))
        with result_or_named_error((settings, {name: t.shape for name, t in weights.items()})):
            trial = earwitness.load(folder).verify("voice0.wav", "voice1.wav")
            json.dumps(vars(trial), allow_nan=False, default=vars)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("network.head.hidden", 10**13, "larger than its weights"),
        ("network.heads", 10**9, "larger than its weights"),
        ("network.encoder.name", "a\0b", "NUL"),
        ("calibration.scale", 1e308, "infinite"),
        ("adjustment.conditions.x", dict.fromkeys(Condition.model_fields, 1), "unknown condition"),
        ("cohort_top", 2, "cohort does not fit"),
    ],
)
def test_a_model_that_could_not_run_is_refused_as_it_opens(key, value, cause):
    folder = shutil.copytree(FORMAT_1 / "calibrated", Path("model"))
    config, weights = folder / "config.json", folder / "model.safetensors"
    settings = overridden(json.loads(config.read_text()), {f"speaker.{key}": value})
    config.write_text(json.dumps(settings))
    weights.write_bytes(save(load(weights.read_bytes()) | {"speaker.cohort": np.ones((2, 3))}))
    with pytest.raises(ModelError, match=rf"config\.json.*{cause}"):
        read_model(folder)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3"])
def test_damaged_audio_gives_one_finite_record_each(suffix):
    codec = {"wav": "pcm_f32le", "flac": "flac", "mp3": "libmp3lame"}[suffix]
    good = write(Path(f"good.{suffix}"), tone(0.1), codec).read_bytes()
    files = [damaged(good[:99], rng) + damaged(good[99:], rng) for rng in seeds(25)]
    with result_or_named_error(suffix):
        records = list(earwitness.load(FORMAT_1 / "calibrated").detect_many(files))
    assert len(records) == len(files)
    for record in records:
        json.dumps(record, allow_nan=False, default=vars)
        assert record.verdict != "error" or record.error.startswith("<bytes>: ")


def use_embeddings(path):
    for one in read_embeddings(path):
        assert 0 < np.linalg.norm(one.vector) < np.inf and 0 < one.speech_seconds < np.inf


@pytest.mark.parametrize("name", ["embeddings.safetensors", "embeddings.npz"])
def test_the_bytes_of_embeddings(name):
    for rng in seeds(300):
        Path(name).write_bytes(data := damaged((FORMAT_1 / name).read_bytes(), rng))
        with result_or_named_error(data, name):
            use_embeddings(name)


def test_embeddings_with_arrays_of_any_shape():
    model = earwitness.load(FORMAT_1 / "calibrated")
    good = dict(np.load(FORMAT_1 / "embeddings.npz"))
    values = [*VALUES[1:7], "x", [], [1, 1], [[1], [1]], np.zeros((2, 4)), np.full((2, 4), "x")]
    changes = [{key: value} for key in good for value in [*values, [np.inf, 1]]]
    for change in [*changes, {key: array[:0] for key, array in good.items() if array.ndim}]:
        np.savez("own.npz", **good | change)
        with result_or_named_error(change, "own.npz"):
            use_embeddings("own.npz")
            assert np.isfinite(model.verify("own.npz", "voice2.wav").speaker_score)
