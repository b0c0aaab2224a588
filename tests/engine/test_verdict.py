"""The verdict on one more component: its simulation, its three forms and its record."""

from itertools import repeat

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from regem import SparseRegressionMixture
from regem.data.block import Block
from regem.datasets import make_regression_mixture
from regem.engine.predictive import Predictive
from regem.engine.subjects.posterior import Effects
from regem.engine.verdict import Verdict
from regem.families import Gaussian, Poisson


@pytest.mark.parametrize("chance", [stats.norm(0, 4), stats.gumbel_r(0, 2)], ids=["normal", "long tail"])
def test_evidence_that_is_only_chance_is_seldom_accepted(chance):
    tables = chance.rvs((2000, 20), random_state=0)
    assert np.mean([Verdict.of_search(observed, draws).distinct for observed, *draws in tables]) < 0.05


@pytest.mark.parametrize(("evidence", "distinct"), [(-np.inf, False), (1, False), (40, True)])
def test_only_a_close_call_is_simulated(evidence, distinct):
    verdict = Verdict.of_search(evidence, map(pytest.fail, repeat("simulated")))
    assert (verdict.distinct, verdict.undecided) == (distinct, False)


def test_a_close_call_that_chance_matches_is_undecided():
    verdict = Verdict.of_search(5, [-3, 1, 6, -8])
    assert (verdict.distinct, verdict.undecided, verdict.p_value) == (False, True, 1 / 3)


@pytest.mark.parametrize("family", [Gaussian(), Poisson()])
def test_simulated_responses_have_the_mixtures_mean(family):
    rows = Block(y=np.ones(4000))
    mixture = Predictive(family, np.outer([0.5, 2], rows.y), 1.0, np.array([0.7, 0.3]))
    assert_allclose(mixture.simulated(rows, np.random.default_rng(0)).y.mean(), mixture.mean(rows)[0], rtol=0.06)


def test_a_simulated_subject_has_one_effect_and_a_censored_row_keeps_its_bound():
    rows = Block(y=np.zeros(2000), groups=np.arange(2000) // 2, censored=np.repeat([0, 1], 1000))
    mixture = Predictive(Gaussian(), np.zeros((1, 2000)), 1.0, np.ones(1), Effects(np.ones((1, 2000)), np.eye(1) * 2))
    drawn = mixture.simulated(rows, np.random.default_rng(0))
    assert_allclose(np.cov(drawn.y[:1000].reshape(-1, 2).T), [[5, 4], [4, 5]], atol=0.7)
    assert drawn.y[1000:].max() == 0
    assert np.array_equal(drawn.censored == 1, drawn.y == 0)


def test_two_lines_in_a_small_table_are_borne_out_by_simulation():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(60, 5))
    fit = SparseRegressionMixture("auto", n_init=6).fit(X, 3 * X[:, 0] + 6 * (np.arange(60) % 2) + rng.normal(size=60))
    assert fit.n_components_ == 2
    assert fit.selection_["p_value"][1] < 0.01


@pytest.mark.parametrize(("n_rows", "finding"), [(30, "The 30 rows are too few to tell"), (300, "No subgroups were")])
def test_the_summary_tells_no_subgroups_from_too_few_rows(n_rows, finding):
    data = make_regression_mixture(n_rows, 4, n_informative=1, weights=(1,))
    assert str(SparseRegressionMixture("auto").fit(data.X, data.y).summary()).startswith(finding)


def test_the_record_has_each_numbers_usual_figures():
    data = make_regression_mixture(400, 3, n_informative=2)
    fit = SparseRegressionMixture("auto", penalty=None).fit(data.X, data.y)
    record, probabilities = fit.selection_, fit.posterior(data.X, data.y)
    assert record["n_parameters"][:2].tolist() == [5, 11]
    assert_allclose(record["log_likelihood"][1], fit.log_likelihood_, atol=0.1)
    assert_allclose(record["bic"] - record["aic"], record["n_parameters"] * (np.log(400) - 2))
    assert_allclose(record["entropy"][1], 1 - stats.entropy(probabilities, base=2, axis=1).mean(), atol=0.01)
    assert abs(record["smallest_size"][1] - np.bincount(fit.labels_).min()) <= 1
