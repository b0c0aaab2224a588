"""Overdispersed counts, floors and caps, survival times and ratings, and the choice among the families."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import regem
from regem import SparseRegressionMixture as Mixture
from regem.datasets import make_regression_mixture

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")

DESIGNS = {
    "negative_binomial": {"signal": 1.5, "intercept": 3, "noise_std": 0.3},
    "weibull": {"signal": 1.5, "noise_std": 0.3},
    "ordinal": {"signal": 6, "trials": 6},
    "gaussian": {},
}


def draw(family, n_rows=400, n_columns=450, **options):
    """A table, and the arguments of its fit. A quarter of the times and of the measurements are censored."""
    data = make_regression_mixture(n_rows, n_columns, n_informative=3, family=family, **DESIGNS[family] | options)
    if family not in ("weibull", "gaussian"):
        return data, {}
    end = np.random.default_rng(1).choice(np.quantile(data.y, [0.6, 0.7, 0.95]), n_rows)
    return data._replace(y=np.minimum(data.y, end)), {"censored": data.y > end}


def error(fit, data):
    return np.linalg.norm(fit.coef_ - data.coef) / np.linalg.norm(data.coef)


def test_the_negative_binomial_is_statsmodels():
    data, _ = draw("negative_binomial", 300, 3, weights=(1,), signal=0.5)
    reference = sm.NegativeBinomial(data.y, sm.add_constant(data.X)).fit(disp=0, method="newton")
    fit = Mixture(1, family="negative_binomial", penalty=None, tol=1e-12).fit(data.X, data.y)
    assert fit.log_likelihood_ == pytest.approx(reference.llf, abs=1e-5)
    assert_allclose([*fit.coef_[0], fit.noise_std_[0] ** 2], reference.params[1:], atol=1e-4)
    assert_allclose(regem.infer(fit, data.X, data.y).std_error[0], reference.bse[1:-1], rtol=1e-3)


def test_the_ordinal_family_is_statsmodels():
    data, _ = draw("ordinal", 300, 3, weights=(1,), signal=3)
    model = OrderedModel(data.y, data.X, distr="logit")
    reference = model.fit(disp=0, method="newton")
    fit = Mixture(1, family="ordinal", penalty=None, tol=1e-12).fit(data.X, data.y)
    assert fit.log_likelihood_ == pytest.approx(reference.llf, abs=1e-5)
    assert_allclose(fit.coef_[0], reference.params[:3], atol=1e-3)
    cutpoints = fit.fitted_.family.cutpoints - fit.intercept_
    assert_allclose(cutpoints, model.transform_threshold_params(reference.params)[1:-1], atol=1e-3)
    assert_allclose(regem.infer(fit, data.X, data.y).std_error[0], reference.bse[:3], rtol=2e-3)
    assert_allclose(1 - fit.predict_survival(data.X, range(1, 8)), reference.predict().cumsum(axis=1), atol=1e-3)


@pytest.mark.parametrize(("family", "noise"), [("weibull", stats.gumbel_l), ("gaussian", stats.norm)])
def test_censoring_on_both_sides_gives_the_maximum_of_the_likelihood_and_its_errors(family, noise):
    data, arguments = draw(family, 300, 3, weights=(1,))
    least = np.quantile(data.y, 0.2)
    y, censored = np.maximum(data.y, least), arguments["censored"] - 1 * (data.y < least)
    linked = np.log(y) if family == "weibull" else y

    def loss(parameters):
        at = noise(parameters[0] + data.X @ parameters[1:4], np.exp(parameters[4]))
        exact = at.logpdf(linked) - linked * (family == "weibull")
        return -np.choose(censored + 1, [at.logcdf(linked), exact, at.logsf(linked)]).sum()

    fit = Mixture(1, family=family, penalty=None, tol=1e-12).fit(data.X, y, censored=censored)
    found = np.r_[fit.intercept_, fit.coef_[0], np.log(fit.noise_std_)]
    assert fit.log_likelihood_ == pytest.approx(-loss(found))
    assert_allclose(optimize.minimize(loss, found).x, found, atol=1e-4)
    errors = np.sqrt(np.linalg.inv(sm.tools.numdiff.approx_hess(found, loss)).diagonal())
    assert_allclose(regem.infer(fit, data.X, y, censored=censored).std_error[0], errors[1:4], rtol=2e-3)


@pytest.fixture(scope="module", params=DESIGNS)
def wide(request):
    data, arguments = draw(request.param)
    return data, arguments, Mixture("auto", family=request.param).fit(data.X, data.y, **arguments)


def test_a_wide_mixture_is_found_from_a_cold_start_and_tested(wide):
    data, arguments, fit = wide
    assert fit.n_components_ == 2
    assert error(fit, data) < 0.15
    assert_array_equal(regem.infer(fit, data.X, data.y, **arguments).q_value < 0.001, data.coef != 0)


def test_a_saved_model_predicts_and_scores_the_same(wide, tmp_path):
    data, arguments, fit = wide
    regem.save(fit, tmp_path / "model.npz")
    loaded = regem.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_quantiles(data.X[:9], [0.1, 0.9]), fit.predict_quantiles(data.X[:9], [0.1, 0.9]))
    assert loaded.score(data.X, data.y, **arguments) == pytest.approx(fit.log_likelihood_ / len(data.y))


def test_a_fitted_model_is_a_start(wide):
    data, arguments, fit = wide
    again = Mixture(2, family=fit.family, init=fit).fit(data.X, data.y, **arguments)
    assert_allclose(again.coef_, fit.coef_, atol=0.02)


@pytest.mark.parametrize("family", DESIGNS)
def test_one_population_is_one_component(family):
    data, arguments = draw(family, 250, 100, weights=(1,))
    assert Mixture("auto", family=family).fit(data.X, data.y, **arguments).n_components_ == 1


@pytest.mark.parametrize("family", DESIGNS)
def test_missing_entries_gates_and_weights_together(family):
    data, arguments = draw(family, 700, 30, gating=2, correlation=0.6)
    rng = np.random.default_rng(2)
    X, weights = np.where(rng.random(data.X.shape) < 0.05, np.nan, data.X), rng.uniform(1, 2, 700)
    fit = Mixture(family=family, gating_features=range(5)).fit(X, data.y, weights, **arguments)
    assert error(fit, data) < 0.2
    assert fit.gating_coef_[:, 0].any()
    assert (regem.infer(fit, X, data.y, sample_weight=weights, **arguments).q_value[data.coef != 0] < 0.01).all()


@pytest.mark.parametrize("family", DESIGNS)
def test_other_storages_give_the_same_answer(family, monkeypatch):
    import dask.array

    data, arguments = draw(family, 300, 12)
    expected = Mixture(family=family).fit(data.X, data.y, **arguments).coef_
    monkeypatch.setattr("regem.data.design.WORKING_ENTRIES", 0)
    for X in (sparse.csr_array(data.X), dask.array.from_array(data.X, (150, -1))):
        with dask.config.set(scheduler="synchronous"):
            found = Mixture(family=family, init=data.labels).fit(X, data.y, **arguments).coef_
        assert_allclose(found, expected, atol=0.02)


def overdispersed():
    data = make_regression_mixture(1500, 10, weights=(1,), family="negative_binomial", signal=0.5, intercept=1.5)
    return data.X, data.y


def test_poisson_keeps_the_tail_of_overdispersed_counts_but_not_an_absurd_count():
    X, y = overdispersed()
    assert Mixture(1, family="poisson").fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.01)
    for family in ("poisson", "negative_binomial"):
        fit = Mixture(1, family=family).fit(X, np.r_[99_999, y[1:]])
        assert_array_equal(np.flatnonzero(fit.outliers_), [0])
        assert fit.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)


@pytest.mark.parametrize("estimator", [Mixture("auto"), regem.MissingCovariateRegression()], ids=["mixture", "one"])
@pytest.mark.parametrize(("floor", "cap"), [(-np.inf, 1.2), (0.5, np.inf), (-1, 1.5)])
def test_a_floor_or_a_cap_is_recognised(estimator, floor, cap):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 40))
    y = np.clip(2 * X[:, 0] - X[:, 1] + rng.normal(size=500), floor, cap)
    fit = estimator.fit(X, y)
    assert (fit.fitted_.n_components, fit.fitted_.family.floor, fit.fitted_.family.cap) == (1, floor, cap)
    assert_allclose(np.ravel(fit.coef_)[:2], [2, -1], atol=0.2)
    assert fit.predict(X).mean() == pytest.approx(y.mean(), abs=0.03)
    assert floor <= fit.predict(10 * X).min() <= fit.predict(10 * X).max() <= cap


def test_a_fit_that_is_not_self_tuned_takes_y_at_face_value():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = np.maximum(X[:, 0] + rng.normal(size=200), 0)
    assert_allclose(Mixture(1, penalty=None).fit(X, y).coef_[0], sm.OLS(y, sm.add_constant(X)).fit().params[1:])


def test_two_subgroups_under_a_cap_are_two():
    data = make_regression_mixture(400, 50, n_informative=3)
    fit = Mixture("auto").fit(data.X, np.minimum(data.y, 2))
    assert fit.n_components_ == 2
    assert error(fit, data) < 0.1


@pytest.mark.parametrize("cuts", [(-1, 0, 1), (-2.5, -2, -1.6, -1.2, 1.2, 1.5, 1.9, 2.6), (-2, -1.8, 0, 0.2, 0.4, 2.5)])
def test_the_steps_of_a_coarse_response_are_no_subgroups(cuts):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 10))
    fit = Mixture("auto").fit(X, np.searchsorted(cuts, X[:, 0] + rng.normal(size=800)))
    assert fit.n_components_ == 1
    assert fit.support_[0]


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("poisson", {"signal": 0.8, "intercept": 1}),
        ("poisson", {"signal": 1, "intercept": 2, "weights": (0.6, 0.4)}),
        ("negative_binomial", {"signal": 0.8, "intercept": 1.5, "noise_std": 0.7}),
        ("binomial", {"signal": 2, "trials": 1}),
    ],
)
def test_auto_chooses_the_family_that_made_the_data(family, options):
    data = make_regression_mixture(400, 20, family=family, **{"weights": (1,)} | options)
    fit = Mixture("auto", family="auto").fit(data.X, data.y)
    assert (fit.family_, fit.n_components_) == (family, len(data.coef))


def test_auto_tells_whole_measurements_from_counts_and_uneven_ratings_from_both():
    data = make_regression_mixture(400, 20, weights=(1,), intercept=40, signal=8, noise_std=2)
    ratings = np.searchsorted([30, 31, 32, 48, 49], data.y)
    found = [Mixture(1, family="auto").fit(data.X, y).family_ for y in (data.y.round(), 5 * data.y.round(), ratings)]
    assert found == ["gaussian", "gaussian", "ordinal"]


def test_auto_takes_censored_times_for_weibull():
    data, arguments = draw("weibull", 300, 10, weights=(1,))
    assert Mixture(1, family="auto").fit(data.X, data.y, **arguments).family_ == "weibull"


@pytest.mark.parametrize("family", ["auto", "gaussian", "ordinal"])
def test_an_ordered_categorical_is_ordinal_in_its_own_order(family):
    data, _ = draw("ordinal", 200, 5, weights=(1,), trials=2)
    stages = pd.Categorical.from_codes(data.y - 1, ["mild", "bad", "awful", "unseen"], ordered=True)
    fit, expected = Mixture(1, family=family).fit(data.X, stages), Mixture(1, family="ordinal").fit(data.X, data.y)
    assert fit.fitted_.level_names == ("mild", "bad", "awful")
    assert_allclose(fit.coef_, expected.coef_)
    assert fit.score(data.X, pd.Series(stages)) == pytest.approx(expected.score(data.X, data.y))


def test_survival_curves_match_the_share_that_survives():
    data = make_regression_mixture(1000, 5, n_informative=2, family="weibull", **DESIGNS["weibull"])
    fit, times = Mixture(family="weibull").fit(data.X, data.y), [0, 0.3, 1, 3]
    curves = fit.predict_survival(data.X, times)
    assert_allclose(curves.mean(axis=0), (data.y[:, None] > times).mean(axis=0), atol=0.03)
    assert_allclose(
        sum(w * fit.predict_survival(data.X, times, component=k) for k, w in enumerate(fit.weights_)),
        curves,
        atol=1e-12,
    )


@pytest.mark.parametrize("penalty", ["auto", None])
@pytest.mark.parametrize("family", ["weibull", "gaussian"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_component_with_no_event_stays_finite(family, penalty):
    data = make_regression_mixture(300, 3, n_informative=1, family="weibull", signal=0.5, noise_std=0.3)
    cured = data.labels == 1
    y = np.where(cured, np.random.default_rng(0).uniform(20, 30, 300), data.y)
    fit = Mixture(family=family, penalty=penalty, max_iter=200).fit(data.X, y, censored=cured)
    assert np.isfinite([*fit.coef_.ravel(), *fit.noise_std_, *fit.predict(data.X), fit.log_likelihood_]).all()
    assert np.mean(fit.labels_ == cured) > 0.98


def test_a_level_with_one_row_keeps_its_place():
    data, _ = draw("ordinal", 200, 5, weights=(1,), signal=2)
    fit = Mixture(1, family="ordinal").fit(data.X, np.r_[3.5, 9, data.y[2:]])
    assert (np.diff(fit.fitted_.family.cutpoints) > 0).all()
    assert error(fit, data) < 0.3


Y = np.arange(1.0, 201)


@pytest.mark.parametrize(
    ("family", "y", "arguments", "message"),
    [
        ("weibull", Y - 1, {}, "y must hold times above 0, but has one that is not at row 0"),
        ("weibull", Y, {"censored": np.ones(200)}, "censored marks every row as censored"),
        ("gaussian", Y, {"censored": Y % 3}, "censored must be 0 for an exact y.* at row 1"),
        ("poisson", Y, {"censored": Y % 2}, "censored belongs to family='gaussian' or family='weibull'"),
        ("weibull", Y, {"trials": 300}, "trials belongs to family='binomial'"),
        ("negative_binomial", Y / 2, {}, "whole counts"),
        ("ordinal", Y, {}, "takes 2 to 101 levels, but y has 200"),
        ("ordinal", 0 * Y, {}, "takes 2 to 101 levels, but y has 1"),
        ("poisson", np.where(Y % 2, "yes", "no"), {}, "y holds 2 categories"),
    ],
)
def test_bad_input_names_its_cause(family, y, arguments, message):
    with pytest.raises(ValueError, match=message):
        Mixture(1, family=family).fit(np.random.default_rng(0).normal(size=(200, 3)), y, **arguments)
