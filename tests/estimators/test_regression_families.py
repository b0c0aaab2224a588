import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from regression_problems import matched, relative_error, two_lines
from scipy import special, stats

from regem import SparseRegressionMixture
from regem.datasets import make_regression_mixture

FAMILIES = ["gaussian", "poisson", "binomial"]


def simulate(family, *shape, **options):
    """Data, and the row arguments that go with them."""
    signal = {"gaussian": 5, "poisson": 1, "binomial": 2}[family]
    options = {"signal": signal, "intercept": 1.5 if family == "poisson" else 0, **options}
    data = make_regression_mixture(*shape, family=family, trials=20, **options)
    return data, {"trials": np.full(shape[0], 20)} if family == "binomial" else {}


@pytest.mark.parametrize("family", FAMILIES)
def test_one_unpenalised_component_is_the_glm(family):
    data, rows = simulate(family, 200, 6, weights=(1,))
    offset = np.random.default_rng(0).normal(0, 0.3, 200)
    fit = SparseRegressionMixture(1, family=family, penalty=None).fit(data.X, data.y, offset=offset, **rows)
    y = np.c_[data.y, 20 - data.y] if rows else data.y
    glm = sm.GLM(y, sm.add_constant(data.X), getattr(sm.families, family.title())(), offset=offset).fit()
    np.testing.assert_allclose(np.r_[fit.intercept_, fit.coef_[0]], glm.params, atol=1e-7)
    assert fit.log_likelihood_ == pytest.approx(glm.llf)
    np.testing.assert_allclose(fit.predict(data.X, offset=offset, **rows), glm.mu * rows.get("trials", 1), rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_numeric_alpha_meets_the_lassos_optimality_condition(family):
    data, rows = simulate(family, 100, 150, weights=(1,))
    fit = SparseRegressionMixture(1, family=family, penalty="l1", alpha=0.03, robust=False).fit(data.X, data.y, **rows)
    gradient = stats.zscore(data.X).T @ (data.y - fit.predict(data.X, **rows)) / (2000 if rows else 100)
    np.testing.assert_allclose(gradient[fit.support_], 0.03 * np.sign(fit.coef_[0, fit.support_]), atol=1e-6)
    assert np.abs(gradient).max() < 0.03 + 1e-6


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_wide_count_mixtures_are_found_from_a_cold_start_despite_an_outlier(family):
    data, rows = simulate(family, 500, 600)
    outlying = np.argmin((data.X @ data.coef.T).max(axis=1))
    data.y[outlying] = 20 if rows else 100_000
    fit = SparseRegressionMixture(family=family).fit(data.X, data.y, **rows)
    assert matched(fit.coef_, data.coef)[data.coef != 0].all()
    assert relative_error(fit.coef_, data.coef) < 0.15
    assert fit.outliers_[outlying]


def test_overdispersed_counts_are_neither_outliers_nor_a_reason_for_more_columns():
    data, _ = simulate("poisson", 400, 300, weights=(1,))
    y = np.random.default_rng(1).negative_binomial(5, 5 / (5 + np.exp(6 + data.X @ data.coef[0])))
    fit = SparseRegressionMixture("auto", family="poisson").fit(data.X, y)
    assert fit.n_components_ == 1
    assert fit.outliers_.mean() < 0.02
    assert relative_error(fit.coef_, data.coef) < 0.25


@pytest.mark.parametrize(("family", "peer"), [("poisson", stats.poisson), ("binomial", stats.binom)])
def test_count_quantiles_and_scores_are_scipys(family, peer):
    data, rows = simulate(family, 100, 5, weights=(1,))
    fit = SparseRegressionMixture(1, family=family, penalty=None).fit(data.X, data.y, **rows)
    mean = fit.predict(data.X, **rows)
    law = peer(20, mean / 20) if rows else peer(mean)
    for level in (0.02, 0.5, 0.95):
        np.testing.assert_array_equal(fit.predict_quantiles(data.X, level, **rows), law.ppf(level))
    assert fit.score(data.X, data.y, **rows) == pytest.approx(law.logpmf(data.y).mean())


def test_gates_are_found_among_many_columns_and_improve_prediction():
    data = make_regression_mixture(800, 500, gating=3)
    (X, new_X), (y, new_y) = np.split(data.X, 2), np.split(data.y, 2)
    gated, plain = (SparseRegressionMixture(gating_features=gates).fit(X, y) for gates in (range(500), None))
    assert np.flatnonzero(gated.gating_coef_.any(axis=0)).tolist() == [0]
    assert np.ptp(gated.gating_coef_[:, 0]) == pytest.approx(3, rel=0.25)
    assert relative_error(gated.coef_, data.coef) < 0.06
    prior = special.softmax(new_X @ gated.gating_coef_.T + gated.gating_intercept_, axis=1)
    np.testing.assert_allclose(gated.predict_gating(new_X), prior)
    assert np.var(new_y - gated.predict(new_X)) < 0.7 * np.var(new_y - plain.predict(new_X))


def test_groups_stay_together_and_separate_what_single_rows_cannot():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(600, 100)), np.repeat(np.arange(40), 15)
    truth = (groups % 2).astype(bool)
    y = np.where(truth, 0.8, -0.8) * X[:, 0] + rng.normal(size=600)
    names = [f"subject {group}" for group in groups]
    fit = SparseRegressionMixture().fit(X, y, groups=names)
    assert max(np.mean(fit.labels_ == truth), np.mean(fit.labels_ != truth)) > 0.97
    assert not np.ptp(fit.posterior(X, y, groups=names).reshape(40, 15, 2), axis=1).any()
    assert fit.score(X, y, groups=names) == pytest.approx(fit.log_likelihood_ / 600)
    exact = SparseRegressionMixture(penalty=None).fit(X[:, :1], y, groups=groups)
    rows = stats.norm.logpdf(y[:, None], exact.predict_components(X[:, :1]), exact.noise_std_)
    total = special.logsumexp(rows.reshape(40, 15, 2).sum(axis=1), b=exact.weights_, axis=1).sum()
    assert exact.log_likelihood_ == pytest.approx(total)


def test_shared_kept_excluded_and_grouped_columns():
    X, y, _ = two_lines(n_columns=30)
    level = np.random.default_rng(1).integers(4, size=300)
    frame = pd.DataFrame(X).add_prefix("x").join(pd.get_dummies(level, prefix="site", drop_first=True))
    sites = ["site_1", "site_2", "site_3"]
    fit = SparseRegressionMixture(
        shared_features=["x1"], penalty_factors={"x2": 0, "x3": np.inf}, feature_groups=[sites]
    ).fit(frame, y + X[:, 1] + 0.2 * X[:, 3] + (level == 1))
    coef = pd.DataFrame(fit.coef_, columns=frame.columns)
    assert coef["x1"][0] == coef["x1"][1] == pytest.approx(1, abs=0.07)
    assert coef[["x2", *sites]].all(axis=None)
    assert not coef["x3"].any()
    assert fit.support_.sum() <= 8


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("grouped", [False, True])
def test_weight_two_is_a_repeated_row_and_weight_zero_a_deleted_one(family, grouped):
    data, rows = simulate(family, 200, 20)
    weights = np.random.default_rng(0).integers(3, size=200)
    if grouped:
        rows["groups"] = np.arange(200) // 6 * 2 + data.labels
    copies = np.repeat(np.arange(200), weights)
    options = {"family": family, "penalty": "l1", "alpha": 0.02, "tol": 1e-12, "gating_features": [0]}
    weighted = SparseRegressionMixture(init=data.labels, **options).fit(data.X, data.y, weights, **rows)
    repeated = SparseRegressionMixture(init=data.labels[copies], **options)
    repeated.fit(data.X[copies], data.y[copies], **{name: values[copies] for name, values in rows.items()})
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-6)
    np.testing.assert_allclose(weighted.weights_, repeated.weights_, atol=1e-6)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_)


def test_the_scale_of_the_weights_does_not_change_a_self_tuned_fit():
    data, weights = make_regression_mixture(300, 400), np.random.default_rng(0).integers(1, 5, 300)
    small, large = (SparseRegressionMixture().fit(data.X, data.y, weights * unit) for unit in (1e-3, 1e3))
    np.testing.assert_allclose(small.coef_, large.coef_, atol=1e-6)
    assert small.support_.sum() <= 13


@pytest.mark.parametrize("penalty", ["auto", "mcp", "l1", None])
def test_perfect_separation_stays_finite(penalty):
    X, _, _ = two_lines()
    fit = SparseRegressionMixture(1, family="binomial", penalty=penalty).fit(X, X[:, 0] > 0)
    assert np.isfinite(fit.coef_).all()
    assert np.mean((fit.predict(X) > 0.5) == (X[:, 0] > 0)) > 0.97


@pytest.mark.parametrize("penalty", ["auto", None])
def test_a_component_of_only_zeros_stays_finite(penalty):
    X, _, labels = two_lines()
    y = labels * np.random.default_rng(1).poisson(np.exp(2.5 + 0.5 * X[:, 0]))
    fit = SparseRegressionMixture(family="poisson", penalty=penalty).fit(X, y)
    assert fit.converged_
    assert np.isfinite(fit.coef_).all()
    assert fit.coef_[np.argmax(fit.intercept_), 0] == pytest.approx(0.5, abs=0.05)
    # The likelihood is largest when the component of zeros also takes part of the one row whose count is 1.
    assert np.median(fit.predict_components(X), axis=0).min() < (y == 1).sum() / (y == 0).sum()


@pytest.mark.filterwarnings("ignore:The data support only")
def test_single_trials_without_groups_are_not_identified():
    X, y, _ = two_lines()
    with pytest.warns(UserWarning, match="can identify only 1 component"):
        SparseRegressionMixture(family="binomial").fit(X, y > 0)
    assert SparseRegressionMixture("auto", family="binomial").fit(X, y + 3 * X[:, 1] > 0).n_components_ == 1


def test_a_logistic_fit_whose_penalty_cycles_ends_at_the_likelihood_of_its_columns():
    data = make_regression_mixture(
        400, 500, weights=(1,), family="binomial", trials=1, signal=2.5, correlation=0.5, random_state=21
    )
    fit = SparseRegressionMixture(1, family="binomial").fit(data.X, data.y)
    np.testing.assert_array_equal(fit.support_, data.coef[0] != 0)
    plain = SparseRegressionMixture(1, family="binomial", penalty=None).fit(data.X[:, fit.support_], data.y)
    assert fit.converged_
    np.testing.assert_allclose(fit.coef_[:, fit.support_], plain.coef_, rtol=0.02)
