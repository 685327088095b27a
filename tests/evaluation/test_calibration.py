import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.evaluation.calibration import Targets, fit_adjustment, fit_calibration


def gaussians(separation, count=20_000, seed=0):
    """The true log likelihood ratio is `separation` times the score."""
    positive = np.arange(count) % 2 == 0
    noise = np.random.default_rng(seed).normal(size=count)
    return noise + separation * (positive - 0.5), positive


def test_ratios_and_both_rates_hold_on_new_scores():
    fitted = fit_calibration(*gaussians(3), Targets())
    assert (fitted.scale, fitted.offset) == pytest.approx((3, 0), abs=0.1)
    scores, positive = gaussians(3, seed=1)
    decisions = np.array([fitted.decide(score) for score in fitted.apply(scores)])
    assert np.mean(decisions[positive] == "reject") == pytest.approx(0.003, abs=0.0015)
    assert np.mean(decisions[~positive] == "accept") == pytest.approx(0.02, abs=0.005)
    assert fitted.rates.false_reject <= 0.003 and fitted.rates.false_accept <= 0.02


def test_crossed_thresholds_become_one():
    fitted = fit_calibration(*gaussians(8), Targets())
    assert fitted.reject_below == fitted.accept_above


@given(st.integers(0, 999))
def test_few_scores_do_not_put_the_threshold_among_the_humans(seed):
    scores, positive = gaussians(2, 30, seed)
    fitted = fit_calibration(scores, positive, Targets())
    assert fitted.reject_below <= fitted.apply(scores[positive]).min()


def test_reversed_scores_are_never_flipped(caplog):
    scores, positive = gaussians(3)
    fitted = fit_calibration(-scores, positive, Targets())
    assert fitted.scale > 0 and np.abs(fitted.apply(-scores)).max() < 0.01
    assert "say nothing" in caplog.text


def test_conditions_scale_the_evidence_but_are_none_themselves():
    rng, positive = np.random.default_rng(0), np.arange(40_000) % 2 == 0
    long = rng.random(len(positive)) < np.where(positive, 0.8, 0.3)
    scores = rng.normal(size=len(positive)) + np.where(long, 3, 1) * (positive - 0.5)
    fitted = fit_adjustment(scores, {"seconds": 1 + long}, positive)
    found = fitted.apply([0, 0, 1, 1, 1], {"seconds": [1, 2, 1, 2, 99]})
    assert found == pytest.approx([0, 0, 1, 3, 3], abs=0.15)


def test_with_groups_the_targets_hold_in_the_worst_one():
    scores, positive = gaussians(3)
    hard = np.arange(len(scores)) < 2000
    scores = np.where(hard & ~positive, scores + 1.5, scores)
    pooled, worst = (fit_calibration(scores, positive, Targets(), groups=g) for g in (None, hard))
    passed = [np.mean(c.apply(scores[hard & ~positive]) >= c.accept_above) for c in (pooled, worst)]
    assert passed[0] > 0.1 and 0.015 < passed[1] <= 0.02
    assert worst.rates.false_accept == pytest.approx(passed[1])
