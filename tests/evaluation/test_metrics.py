import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.errors import DataError
from earwitness.evaluation import metrics
from earwitness.evaluation.ranking import Ranking
from earwitness.evaluation.tandem import AsvRates, a_dcf, min_tdcf, t_eer

tied_scores = st.lists(st.integers(-4, 4), min_size=1, max_size=15)


def test_official_hand_cases(shared):
    for case in json.loads((shared / "reference/expected.json").read_text())["hand_cases"]:
        pair, expected = (case["bonafide"], case["spoof"]), case["expected"]
        for name in ("eer", "min_dcf", "act_dcf", "cllr"):
            assert getattr(metrics, name)(*pair) == pytest.approx(expected[name], abs=1e-9)
        assert metrics.eer_threshold(Ranking.between(*pair)) == expected["eer_threshold"]


def test_the_official_costs_on_a_worked_case():
    """At ASVspoof 5's threshold, -ln 1.9, one human is missed and one fake passes."""
    humans, fakes = [-1, 0, 2, 3], [-2, -0.5]
    assert metrics.act_dcf(humans, fakes) == pytest.approx(1.9 / 4 + 1 / 2)
    assert metrics.min_dcf(humans, fakes) == pytest.approx(1.9 / 4)
    assert metrics.cllr([0, math.log(3)], [-math.log(7)]) == pytest.approx(0.450082, abs=1e-6)


def test_ties_count_against_the_system():
    assert metrics.eer([0, 0], [0, 0]) == 1
    assert metrics.eer([1, 1, 2, 3], [0, 0, 1, 1]) == 0.5


@given(tied_scores, tied_scores)
def test_against_the_definitions(positive, negative):
    ranked = [label for _, label in sorted([(s, 0) for s in positive] + [(s, 1) for s in negative])]
    rates = [
        (ranked[:k].count(0) / len(positive), ranked[k:].count(1) / len(negative))
        for k in range(len(ranked) + 1)
    ]
    assert metrics.eer(positive, negative) == sum(min(rates, key=lambda r: abs(r[0] - r[1]))) / 2
    assert metrics.min_dcf(positive, negative) == pytest.approx(min(1.9 * m + f for m, f in rates))
    wins = np.sign(np.subtract.outer(positive, negative)).mean()
    assert metrics.auc(positive, negative) == pytest.approx((wins + 1) / 2)


@given(tied_scores, tied_scores)
def test_min_cllr_is_that_of_isotonic_regression(positive, negative):
    levels = sorted({*positive, *negative})
    p, n = (np.array([s.count(v) / len(s) for v in levels]) for s in (positive, negative))
    size = len(levels)
    fitted = np.array(
        [
            max(
                min(p[a:b].sum() / (p + n)[a:b].sum() for b in range(i + 1, size + 1))
                for a in range(i + 1)
            )
            for i in range(size)
        ]
    )
    bits = -(p[p > 0] @ np.log2(fitted[p > 0]) + n[n > 0] @ np.log2(1 - fitted[n > 0])) / 2
    assert metrics.min_cllr(positive, negative) == pytest.approx(bits, abs=1e-12)


def test_the_bayes_threshold_accepts_a_score_equal_to_it():
    threshold = math.log(metrics.ASVSPOOF5_COSTS.weights[1] / metrics.ASVSPOOF5_COSTS.weights[0])
    assert threshold == pytest.approx(-math.log(1.9))
    assert metrics.act_dcf([threshold], [threshold]) == 1


def test_cllr_does_not_overflow():
    assert metrics.cllr([-1e4], [-1e4]) == pytest.approx(1e4 / 2 / math.log(2))


@pytest.mark.parametrize("pair", [([], [1]), ([1], []), ([math.nan], [1]), ([1], [math.inf])])
def test_unfit_scores(pair):
    with pytest.raises(DataError):
        metrics.eer(*pair)


def test_tandem_extremes():
    assert a_dcf([3], [1], [2]) == 0
    assert a_dcf([2], [1], [3]) == pytest.approx(0.5 / 0.595)
    assert min_tdcf([1], [0], AsvRates(0.1, 0, 1), 2019) == 0
    assert min_tdcf([1], [0], AsvRates(0.1, 0, 1)) == pytest.approx(0.09405 / 0.59405)
    with pytest.raises(DataError, match="accepts no spoof"):
        min_tdcf([1], [0], AsvRates(0, 0, 0))
    assert t_eer(np.array([1.0, 1, 0]), np.array([1.0, 0, 1]), np.arange(3, dtype=np.int8)) == 0
