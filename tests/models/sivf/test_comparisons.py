import numpy as np
import pytest
from scipy import stats

from srcg.models.sivf.comparisons import SIGNIFICANCE_LEVEL, adjust_p_values, compute_p_value


def test_p_value_matches_the_paired_t_test_and_needs_five_seeds():
    differences = [0.1, 0.3, -0.1, 0.4, 0.2]
    assert compute_p_value(differences) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)
    assert [compute_p_value(values) for values in ([1.0] * 5, [0.0] * 5, [1.0] * 4)] == [0, 1, 1]


def test_holm_correction_of_known_p_values():
    assert adjust_p_values([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])
    assert adjust_p_values([]) == []


def test_twenty_null_comparisons_rarely_give_any_rejection():
    experiments = np.random.default_rng(0).normal(size=(300, 20, 5))
    smallest = [min(adjust_p_values([compute_p_value(row) for row in experiment])) for experiment in experiments]
    assert np.mean(np.less_equal(smallest, SIGNIFICANCE_LEVEL)) < 0.08
