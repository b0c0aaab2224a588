"""Tables that once gave a regression a confident wrong answer."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone

import regem
from regem import LowRankRegressionMixture, MissingCovariateRegression, infer
from regem import SparseRegressionMixture as Mixture
from regem.datasets import make_low_rank_mixture, make_regression_mixture

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ESTIMATORS = {
    "mixture": Mixture("auto"),
    "one": MissingCovariateRegression(),
    "low rank": LowRankRegressionMixture("auto"),
}


def table(name, seed):
    if name == "low rank":
        return make_low_rank_mixture(250, (4, 5), rank=1, random_state=seed)[:2]
    weights = (1,) if name == "one" else (0.6, 0.4)
    return make_regression_mixture(150, 60, n_informative=2, weights=weights, random_state=seed)[:2]


def finding(estimator, X, y, weights=None):
    fitted = clone(estimator).fit(X, y, weights).fitted_
    return fitted.n_components, fitted.support.tolist(), np.sort(getattr(fitted, "ranks", [])).tolist()


@pytest.mark.parametrize("name", ESTIMATORS)
@settings(max_examples=2, phases=[Phase.generate], deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 4), st.sampled_from([1e-6, 0.37, 1000]))
def test_repeating_rows_rescaling_weights_and_recoding_change_no_finding(name, seed, times, factor):
    estimator, (X, y), rng = ESTIMATORS[name], table(name, seed), np.random.default_rng(seed)
    rows, weights, yes = np.tile(np.arange(len(y)), times), rng.integers(2, 5, len(y)), y > np.median(y)
    assert finding(estimator, X[rows], y[rows]) == finding(estimator, X, y)
    assert finding(estimator, X, y, weights * factor) == finding(estimator, X, y, weights)
    expected = finding(estimator, X, yes)
    assert finding(estimator, X[rows], yes[rows]) == expected
    assert finding(estimator, X, times + factor * yes) == expected
    assert finding(estimator, X, np.where(yes, "case", "Control")) == expected


@pytest.mark.parametrize("seed", range(3))
def test_rare_columns_do_not_fit_a_response_full_of_ties_or_a_skewed_one(seed):
    rng = np.random.default_rng(seed)
    X, skewed = 1.0 * (rng.random((80, 1500)) < 0.025), rng.lognormal(size=80)
    for y in (1.0 + (rng.random(80) < 0.4), skewed * (rng.random(80) < 0.4), skewed):
        fit = Mixture(1).fit(X, y)
        assert not fit.support_.any()
        assert infer(fit, X, y).q_value.min() > 0.05


@pytest.mark.parametrize(("seed", "low"), [(0, 0), (1, 0), (2, -np.inf), (3, -np.inf)])
def test_a_pile_of_zeros_in_noise_is_no_subgroup(seed, low):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(70, 400)), rng.normal(size=70)
    fit = Mixture("auto").fit(X, (np.exp(y) if low == 0 else y) * (rng.random(70) < 0.35))
    assert (fit.n_components_, fit.support_.sum()) == (1, 0)


@pytest.mark.parametrize("estimator", [Mixture(1), MissingCovariateRegression(), LowRankRegressionMixture(1)])
def test_rare_cases_of_a_response_with_two_values_are_no_outliers(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 6))
    y = 1 + (rng.random(800) < expit(1.2 * X[:, 0] - 3.8))
    fit = estimator.fit(X, y)
    assert not fit.outliers_.any()
    assert np.argmax(fit.coef_) == 0
    assert fit.predict(X).mean() == pytest.approx(y.mean(), abs=0.005)


@pytest.mark.parametrize("n_columns", [5, 400])
def test_a_sign_seen_only_in_cases_has_a_finite_estimate_and_a_small_p_value(n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, n_columns)), np.arange(300) < 90
    X[:, 0] = np.arange(300) < 20
    fit = Mixture(1, family="binomial").fit(X, y)
    result = infer(fit, X, y)
    assert 3 < fit.coef_[0, 0] < 8
    assert 1 < result.lower[0, 0] < 5
    assert result.p_value[0, 0] < np.sqrt(stats.fisher_exact([[20, 0], [70, 210]]).pvalue)


@pytest.mark.parametrize("estimator", [Mixture(), LowRankRegressionMixture()])
def test_the_scale_of_the_weights_does_not_matter_to_groups(estimator):
    data = make_regression_mixture(300, 6, n_informative=2, signal=2)
    groups, weights = np.arange(300) // 6 * 2 + data.labels, np.random.default_rng(0).uniform(0.5, 2, 300)

    def results(weights):
        fit, arguments = (
            estimator.fit(data.X, data.y, weights, groups=groups),
            {"sample_weight": weights, "groups": groups},
        )
        return [*fit.labels_, *fit.posterior(data.X, data.y, **arguments)[:, 0], fit.score(data.X, data.y, **arguments)]

    for factor in (1000, 1 / weights.sum()):
        assert_allclose(results(weights * factor), results(weights), atol=1e-6)


def test_whole_survey_weights_are_relative_and_frequencies_are_asked_for_by_name():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 50))
    y = rng.random(600) < expit(X[:, 0] + X[:, 1])
    assert Mixture(1, family="binomial").fit(X, y, rng.integers(1000, 4000, 600)).support_.sum() == 2

    exposed, ill, counts = np.array([[0.0], [0], [1], [1]]), np.array([0, 1, 0, 1]), np.array([400, 100, 300, 200])
    assert not Mixture(1, family="binomial").fit(exposed, ill, counts).support_.any()
    table = Mixture(1, family="binomial", frequency_weights=True).fit(exposed, ill, counts)
    rows = Mixture(1, family="binomial").fit(exposed.repeat(counts, axis=0), ill.repeat(counts))
    assert_allclose([table.coef_[0, 0], rows.coef_[0, 0]], np.log(8 / 3), rtol=0.01)
    error = infer(table, exposed, ill, sample_weight=counts).std_error[0, 0]
    assert error == pytest.approx(np.sqrt(np.sum(1 / counts)), rel=0.01)


def test_a_bootstrap_sample_of_noise_has_no_discovery():
    rng = np.random.default_rng(0)
    rows = rng.integers(100, size=300)
    X, y = rng.normal(size=(100, 200))[rows], rng.poisson(5, 100)[rows]
    fit = Mixture("auto", family="poisson").fit(X, y)
    assert (fit.n_components_, fit.support_.sum()) == (1, 0)
    assert infer(fit, X, y).q_value.min() > 0.05


def test_a_whole_table_of_few_values_that_is_entered_twice_is_no_more_evidence():
    rng = np.random.default_rng(0)
    X, y = 1.0 * rng.integers(2, size=(150, 4)), rng.integers(3, size=150)
    errors = [infer(Mixture(1).fit(*data), *data).std_error for data in [(X, y), (np.tile(X, (2, 1)), np.tile(y, 2))]]
    assert_allclose(*errors, rtol=0.05)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_samples_that_are_measured_three_times_count_once(binary, grouped):
    rng = np.random.default_rng(1)
    samples, rows = rng.normal(size=(60, 300)), rng.permutation(180) // 3
    X, groups = samples[rows] + 0.3 * rng.normal(size=(180, 300)), rows if grouped else None
    for slope in (0, 4):
        y = (slope * samples[:, 7] + rng.normal(size=60))[rows]
        fit = Mixture("auto").fit(X, y > 0 if binary else y, groups=groups)
        assert (fit.n_components_, np.flatnonzero(fit.support_).tolist()) == (1, [7] if slope else [])
        assert np.delete(infer(fit, X, y > 0 if binary else y, groups=groups).q_value, 7).min() > 0.05


def test_near_neighbours_in_a_narrow_table_are_no_replicates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = rng.random(300) < expit(2 * X[:, 0])
    errors = infer(Mixture(1, family="binomial").fit(X, y), X, y).std_error[0]
    assert_allclose(errors, sm.Logit(y, sm.add_constant(X)).fit(disp=0, cov_type="HC0").bse[1:], rtol=0.12)


@pytest.mark.parametrize("estimator", [Mixture(), LowRankRegressionMixture()])
def test_a_start_whose_components_are_equal_is_parted(estimator):
    data = make_regression_mixture(300, 6, n_informative=2)
    expected = clone(estimator).fit(data.X, data.y).coef_
    assert_allclose(clone(estimator).set_params(init=np.ones((300, 2))).fit(data.X, data.y).coef_, expected, atol=0.02)


@pytest.mark.parametrize("family", ["poisson", "binomial", "negative_binomial", "ordinal"])
def test_no_penalty_with_more_columns_than_rows_is_refused_in_every_family(family):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="needs more rows than coefficients"):
        Mixture(1, family=family, penalty=None).fit(rng.normal(size=(30, 40)), rng.integers(2, size=30))


def test_a_fit_that_selects_nothing_knows_the_strongest_column():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(400, 10)) * 3
    y = 0.04 * X[:, 4] + rng.normal(size=400)
    fit, alone = Mixture(1).fit(X, y), stats.linregress(X[:, 4], y)
    assert not fit.support_.any()
    assert fit.fitted_.near_miss == pytest.approx((4, alone.slope, alone.stderr), rel=0.07)


def test_alpha_with_trials_is_the_fit_to_one_row_for_each_trial():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    trials = np.where(X[:, 0] > 0.5, 20, 2)
    y = rng.binomial(trials, expit(X[:, 0] - X[:, 1]))
    single = np.concatenate([np.arange(m) < k for m, k in zip(trials, y, strict=True)])
    model = Mixture(1, family="binomial", alpha=0.05, robust=False, tol=1e-12)
    expected = clone(model).fit(X.repeat(trials, axis=0), single).coef_
    assert_allclose(model.fit(X, y, trials=trials).coef_, expected, atol=1e-5)


def test_a_model_that_requests_metadata_is_saved_with_its_requests(tmp_path):
    data = make_regression_mixture(100, 5)
    with config_context(enable_metadata_routing=True):
        fit = Mixture().set_fit_request(groups=True).set_score_request(groups="subject").fit(data.X, data.y)
    regem.save(fit, tmp_path / "model.npz")
    loaded = regem.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(data.X), fit.predict(data.X))
    assert str(loaded.get_metadata_routing()) == str(fit.get_metadata_routing())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_unpenalised_low_rank_fit_chooses_its_number_of_components(seed):
    data = make_low_rank_mixture(40, (3, 3), rank=1, random_state=seed)
    fit = LowRankRegressionMixture("auto", penalty=None).fit(data.X, data.y)
    assert np.isfinite([*fit.predict(data.X), fit.log_likelihood_]).all()
