import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.studies import cltm
from earwitness.studies.shift import shift

REFERENCE_NAMES = {
    "rfd1": "rfd1",
    "asym_rel": "asym_rel",
    "cos_rows": "avg_row_cosine",
    "prop_positive": "prop_positive_offdiag",
    "prop_negative": "prop_negative_offdiag",
    "prop_above_1": "prop_gt1_offdiag",
    "reciprocity": "reciprocity_pos_unweighted",
    "intra_family": "intra_family_pos_mass_frac_offdiag",
    "spectral_radius": "spectral_radius",
    "condition_number": "svd_cond",
    "components": "n_components_80pct_var",
}
PLANTED = np.array([[1, 0.8, -0.5], [0.6, 1, 0], [-1.5, 0.2, 1]])


@pytest.mark.parametrize("system", ["mhubert", "ecapa_tdnn", "siamese", "speechllm"])
def test_diagnostics_match_the_reference(shared, system):
    reference = json.loads((shared / "reference/expected.json").read_text())["cltm"][f"sv_{system}"]
    _, *rows = csv.reader((shared / "reference" / reference["file"]).read_text().splitlines())
    listed = csv.reader((shared / "reference/cltm/families.csv").read_text().splitlines())
    families = {code: family for code, _, family in listed}
    found = cltm.diagnostics([row[1:] for row in rows], [families[row[0]] for row in rows])
    for ours, theirs in REFERENCE_NAMES.items():
        assert found[ours] == pytest.approx(reference["expected"][theirs], rel=1e-6), ours
    for name, value in reference["published"].items():
        assert found[name] == pytest.approx(value, abs=0.01)


def test_diagnostics_of_the_ideal_and_of_an_undefined_matrix():
    ideal = cltm.diagnostics(np.ones((3, 3)), ["a", "a", ""])
    expected = {"rfd1": 0, "asym_rel": 0, "gini": 0, "entropy": np.log(6), "intra_family": 1 / 3}
    assert {name: ideal[name] for name in expected} == pytest.approx(expected)
    assert cltm.diagnostics([[1, 1], [-1, 1]])["gini"] == 0.5
    assert np.isnan(list(cltm.diagnostics([[np.nan, np.nan], [0, 1]]).values())).all()


def runs(rng, gains, count=100, noise=0.005):
    start, gains = np.array([0.7, 0.8, 0.6]), np.array(gains)
    baseline = start + rng.normal(0, noise, (count, 3))
    return baseline, start[:, None] + PLANTED * gains[:, None] + rng.normal(0, noise, (count, 3, 3))


def test_a_planted_structure_is_recovered_with_true_errors():
    rng = np.random.default_rng(0)
    found = [cltm.transfer(*runs(rng, [0.05, 0.03, 0.08])) for _ in range(300)]
    assert found[0].matrix == pytest.approx(PLANTED, abs=0.06)
    spread = np.std([one.matrix for one in found], axis=0)
    assert np.mean([one.errors for one in found], axis=0) == pytest.approx(spread, rel=0.15)
    assert not any(one.doubtful.any() for one in found)


def test_rows_without_a_clear_self_gain_are_flagged():
    rng = np.random.default_rng(0)
    assert cltm.transfer(*runs(rng, [0.05, -0.05, 1e-4])).doubtful.tolist() == [False, True, True]
    assert cltm.transfer(*runs(rng, [0.05] * 3, count=1)).doubtful.all()
    assert np.isnan(cltm.transfer(*runs(rng, [0, 0.1, 0.1], noise=0)).matrix[0]).all()
    # Many seeds on two draws that disagree are no evidence.
    baseline, added = runs(rng, [0.05] * 3)
    added[:50] += 0.06
    added[50:] -= 0.06
    assert not cltm.transfer(baseline, added).doubtful.any()
    assert cltm.transfer(baseline, added, np.arange(100) // 50).doubtful.all()


def test_the_dynamic_interval():
    assert cltm.interval_index([0.8, 0.8], [0.9, 0.9]) == pytest.approx(0.1 / 0.04)
    assert cltm.interval_index([0.5, 0.5], [0.6, 0.6]) == pytest.approx(2 / np.log(2))
    assert cltm.interval_index([0.5, 0.7], [0.6, 0.8]) == pytest.approx(0.1 / (1.3 * 0.2))
    assert cltm.interval_index([0.9], [0.8]) == 0
    sizes = [125, 250, 500, 1000, 2000, 4000]
    assert cltm.dynamic_interval(sizes, [30, 0.8, 1.5, 2, 1.2, 0.3]) == 1000
    assert cltm.dynamic_interval(sizes, [0.1, 0.2, 0.9, 0.3, 0.1, 0]) is None
    assert cltm.dynamic_interval([1000], [1.2]) == 1000


def speakers(rng, move, clips, noise):
    voices = rng.normal(0, 1 / 16, (60, 1, 256))
    voices /= np.linalg.norm(voices, axis=2, keepdims=True)
    one, other = rng.normal(0, noise / 16, (2, 60, clips, 256))
    return list(zip(voices + one, voices + move + other, strict=True))


def test_a_planted_shift_is_recovered():
    rng = np.random.default_rng(0)
    planted = shift(speakers(rng, 0.2 * np.eye(256)[0], 20, 0.05))
    assert planted.magnitude == pytest.approx(0.2, abs=0.01) and planted.consistency > 0.95
    scattered = shift(speakers(rng, rng.normal(0, 0.2 / 16, (60, 1, 256)), 20, 0.05))
    assert scattered.magnitude == pytest.approx(0.2, abs=0.01) and abs(scattered.consistency) < 0.01
    none = shift(speakers(rng, 0, 2, 0.5))
    assert none.magnitude == pytest.approx(none.floor, rel=0.03)


@given(st.integers(0, 1000), st.integers(1, 4))
def test_shift_ignores_direction_and_scale(seed, count):
    sides = np.random.default_rng(seed).normal(size=(count, 2, 3, 5))
    assert vars(shift(list(sides))) == pytest.approx(
        vars(shift(list(3 * sides[:, ::-1]))), abs=1e-5
    )


def test_more_seeds_on_the_same_draws_do_not_shrink_the_errors():
    rng = np.random.default_rng(0)
    baseline, added = rng.normal(0.7, 0.01, (6, 2)), rng.normal(0.8, 0.01, (6, 2, 2))
    once = cltm.transfer(baseline, added, range(6))
    repeated = cltm.transfer(baseline.repeat(5, 0), added.repeat(5, 0), np.arange(6).repeat(5))
    np.testing.assert_allclose(repeated.errors, once.errors)
    assert once.errors[0, 1] > 0
