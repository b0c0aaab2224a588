"""Repeated measures: random effects, and classes of trajectories."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from panels import DOSE, TIME, TRAIT, panel
from scipy import optimize, stats
from sklearn.metrics import adjusted_rand_score

import regem
from regem import LowRankRegressionMixture, MissingCovariateRegression, SparseRegressionMixture
from regem.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
DATA = panel()
Y = DATA.response(1, 0.5)


@pytest.fixture(scope="module")
def fitted():
    return SparseRegressionMixture(1).fit(DATA.X, Y, groups=DATA.subjects)


def covariance_of(data, random_covariance, noise_std):
    Z = np.column_stack([np.ones(len(data.X)), data.X[:, TIME]])
    return (data.subjects[:, None] == data.subjects) * (Z @ random_covariance @ Z.T) + np.diag(noise_std**2 * Z[:, 0])


def test_without_a_penalty_the_fit_is_the_maximum_of_the_mixed_models_likelihood():
    data = panel((1, 3, 5) * 8, 4)
    X, y = data.X[:, :3], data.response(1, 0.5)
    fit = SparseRegressionMixture(1, penalty=None, random_effects=[TIME]).fit(X, y, groups=data.subjects)

    def loss(values):
        root = np.array([[values[4], 0], values[5:7]])
        return -stats.multivariate_normal.logpdf(
            y, values[0] + X @ values[1:4], covariance_of(data, root @ root.T, values[7])
        )

    root = np.linalg.cholesky(fit.random_covariance_)
    found = np.r_[fit.intercept_, fit.coef_[0], root[0, 0], root[1], fit.noise_std_]
    assert fit.log_likelihood_ == pytest.approx(-loss(found))
    assert np.abs(optimize.approx_fprime(found, loss)).max() < 0.02
    design = np.column_stack([np.ones(len(X)), X])
    information = design.T @ np.linalg.solve(covariance_of(data, fit.random_covariance_, fit.noise_std_[0]), design)
    errors = regem.infer(fit, X, y, groups=data.subjects).std_error[0]
    # The errors also make up for the degrees of freedom that maximum likelihood ignores: 2 of 24 subjects for a trait.
    ratios = errors / np.sqrt(np.linalg.inv(information).diagonal()[1:])
    np.testing.assert_allclose(ratios, np.sqrt([24 / 22, 24 / 22, 72 / 68]), rtol=0.03)


def test_the_interval_of_a_trait_has_the_degrees_of_freedom_of_the_subjects():
    data = panel((50,) * 8, 4)
    X, y = data.X[:, [TRAIT]], data.X[:, TRAIT] + 2 * data.level + data.noise
    fit = SparseRegressionMixture(1, penalty=None, random_effects="intercept").fit(X, y, groups=data.subjects)
    of_means = stats.linregress(*(np.bincount(data.subjects, values) / 50 for values in (X[:, 0], y)))
    result = regem.infer(fit, X, y, groups=data.subjects)
    assert (result.std_error.item(), result.p_value.item()) == pytest.approx(
        (of_means.stderr, of_means.pvalue), rel=0.03
    )


def test_a_common_noise_level_maximises_the_likelihood_of_classes_with_unequal_visits():
    kind = np.bincount(DATA.subjects)[DATA.subjects] > 4
    y = DATA.response(1, 0.5) + 6 * kind + DATA.noise * kind
    model = SparseRegressionMixture(penalty=None, equal_noise=True, random_effects=[TIME])
    fit = model.fit(DATA.X[:, :3], y, groups=DATA.subjects)
    best, scores = fit.fitted_, []
    for factor in (0.995, 1, 1.005):
        fit.fitted_ = type(best)(**vars(best) | {"noise_std": factor * best.noise_std})
        scores.append(fit.score(DATA.X[:, :3], y, groups=DATA.subjects))
    assert np.argmax(scores) == 1


@pytest.mark.parametrize(("level", "slope", "expected"), [(0, 0, None), (1, 0, []), (1, 0.5, [TIME])])
def test_the_default_takes_the_effects_that_there_are_and_no_column_that_only_tells_subjects_apart(
    level, slope, expected
):
    data = panel(n_columns=200)
    fit = SparseRegressionMixture(1).fit(data.X, data.response(level, slope), groups=data.subjects)
    assert (None if fit.random_features_ is None else fit.random_features_.tolist()) == expected
    assert fit.support_[:3].all()
    assert fit.support_.sum() <= 4


def test_more_slopes_are_found_than_the_search_for_components_carries():
    data = panel((12,) * 60)
    y = data.response(1, 0.5) + np.vecdot(data.rng.normal(size=(60, 3))[data.subjects], data.X[:, 2:8:2])
    fit = SparseRegressionMixture(1, penalty="mcp").fit(data.X, y, groups=data.subjects)
    assert sorted(fit.random_features_) == [TIME, 2, 4, 6]


def test_units_and_the_order_of_rows_do_not_matter(fitted):
    frame, order = pd.DataFrame(DATA.X).add_prefix("x"), np.argsort(DATA.subjects)
    frame["x0"] = 1.7e9 + 3e7 * frame["x0"]
    fit = SparseRegressionMixture(1, random_effects=["x0"]).fit(
        frame.iloc[order], Y[order] / 1e4, groups=DATA.subjects[order]
    )
    np.testing.assert_allclose(1e4 * fit.predict(frame), fitted.predict(DATA.X), atol=0.01)
    assert fit.random_covariance_[1, 1] * (3e7 * 1e4) ** 2 == pytest.approx(fitted.random_covariance_[1, 1], rel=0.01)


def test_a_slope_is_found_beside_one_subject_with_very_many_rows_in_linear_memory():
    data = panel((20_000, *[5] * 60), 4)
    y = data.response(1, 0.5) - 0.5 * data.slope * data.X[:, TIME] * (data.subjects == 0)
    tracemalloc.start()
    fit = SparseRegressionMixture(1, penalty="mcp").fit(data.X, y, groups=data.subjects)
    errors, peak = regem.infer(fit, data.X, y, groups=data.subjects).std_error, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.random_features_.tolist() == [TIME]
    assert errors[0, TIME] == pytest.approx(0.5 / np.sqrt(60), rel=0.35)
    assert peak < 100e6


def test_few_subjects_do_not_let_in_one_trait_after_another():
    data = panel((6,) * 24, 200, seed=2)
    y = data.response() + 2 * data.X[:, 3:11:2].sum(axis=1)
    fit = SparseRegressionMixture(1, penalty="mcp", penalty_factors=dict.fromkeys(range(1, 21, 2), 0))
    fit.fit(data.X, y, groups=data.subjects)
    means = np.bincount(data.subjects, y - data.X[:, [TIME, DOSE]] @ fit.coef_[0, [TIME, DOSE]]) / 6
    traits = np.column_stack([np.ones(24), data.X[np.unique(data.subjects, return_index=True)[1], 1:21:2]])
    unbiased = np.linalg.lstsq(traits, means)[1][0] / (24 - 11) - 0.25 / 6
    assert fit.support_[1::2].sum() == 10
    assert fit.random_covariance_.item() == pytest.approx(unbiased, rel=0.25)


def test_outliers_do_no_harm_and_do_not_take_their_subjects_with_them(fitted):
    spoiled = np.unique(DATA.subjects, return_index=True)[1][3::8]
    y = Y.copy()
    y[spoiled] += np.geomspace(8, 1e5, spoiled.size)
    fit = SparseRegressionMixture(1).fit(DATA.X, y, groups=DATA.subjects)
    assert np.flatnonzero(fit.outliers_).tolist() == sorted(spoiled)
    np.testing.assert_allclose(fit.coef_, fitted.coef_, atol=0.02)
    np.testing.assert_allclose(fit.random_covariance_, fitted.random_covariance_, atol=0.08)


def test_a_subject_that_is_far_off_as_a_whole_does_not_widen_the_effects(fitted):
    fit = SparseRegressionMixture(1).fit(DATA.X, Y + 60 * (DATA.subjects == 3), groups=DATA.subjects)
    assert (fit.outliers_ == (DATA.subjects == 3)).all()
    np.testing.assert_allclose(fit.random_covariance_, fitted.random_covariance_, atol=0.08)


def test_a_trait_with_missing_values_is_filled_from_its_subjects_other_rows(fitted):
    X = np.where(np.random.default_rng(1).random(DATA.X.shape) < [0, *[0.3] * 11], np.nan, DATA.X)
    fit = MissingCovariateRegression().fit(X, Y, groups=DATA.subjects)
    np.testing.assert_allclose(fit.coef_[:3], fitted.coef_[0, :3], atol=0.1)
    assert regem.infer(fit, X, Y, groups=DATA.subjects).q_value[TRAIT] < 1e-3


@pytest.mark.parametrize(("family", "shift"), [("poisson", 0), ("poisson", -4), ("binomial", -1), ("ordinal", 0)])
def test_other_families_get_the_intercept(family, shift):
    data = panel((8,) * 200, 4)
    predictor, rng = shift + 0.3 * data.X[:, TIME] + 0.7 * data.X[:, TRAIT] + data.level, data.rng
    latent = predictor + rng.logistic(size=predictor.size)
    y = {"poisson": rng.poisson(np.exp(predictor)), "binomial": latent > 0, "ordinal": np.digitize(latent, [-1, 0, 2])}
    fit = SparseRegressionMixture(1, family=family, penalty="mcp").fit(data.X, y[family] * 1, groups=data.subjects)
    assert fit.random_features_.size == 0
    assert np.sqrt(fit.random_covariance_.item()) == pytest.approx(1, abs=0.25)
    np.testing.assert_allclose(fit.coef_[0], [0.3, 0.7, 0, 0], atol=0.25)


@pytest.mark.parametrize("kind", ["normal", "skewed", "curved"])
def test_subjects_that_differ_by_degrees_are_one_component(kind):
    data = panel((4,) * 300, 4)
    extra = {
        "normal": data.slope * data.X[:, TIME],
        "skewed": 2 * np.exp(0.7 * data.slope),
        "curved": 2 * np.abs(data.X[:, TRAIT]) ** 1.5,
    }
    model = SparseRegressionMixture("auto", penalty="mcp")
    assert model.fit(data.X, data.response(0.4) + extra[kind], groups=data.subjects).n_components_ == 1


def test_classes_of_trajectories_are_found_among_many_traits():
    data = panel((6,) * 150, 120, seed=3)
    falling = data.subjects < 60
    fit = SparseRegressionMixture("auto", penalty="mcp").fit(
        data.X, data.response(2, 0.3) + data.X[:, TRAIT] - 2 * falling * data.X[:, TIME], groups=data.subjects
    )
    assert adjusted_rand_score(falling, fit.labels_) > 0.94
    np.testing.assert_allclose(fit.subject_counts_, [90, 60], atol=2)
    np.testing.assert_allclose(fit.coef_[:, TIME], [0.5, -1.5], atol=0.15)
    assert fit.support_.sum() <= 4


def test_groups_that_share_only_their_component_get_no_effects():
    y = np.where(DATA.subjects % 3, 1, -1) * DATA.X[:, 2:8:2].sum(axis=1) + DATA.noise
    fit = SparseRegressionMixture("auto").fit(DATA.X, y, groups=DATA.subjects)
    assert fit.n_components_ == 2
    assert fit.random_covariance_ is None


@pytest.mark.parametrize("options", [{"penalty": None}, {"alpha": 0.1}, {"random_effects": None}])
def test_the_default_adds_nothing_to_a_fit_that_is_not_self_tuned(options):
    assert SparseRegressionMixture(1, **options).fit(DATA.X, Y, groups=DATA.subjects).random_covariance_ is None


def test_a_known_subject_is_predicted_from_its_earlier_rows_and_a_new_one_from_the_population(fitted):
    later, new = (DATA.X[:, TIME] > 3.5) | (DATA.subjects == 0), DATA.subjects == 0
    known, covariance = ~later, covariance_of(DATA, fitted.random_covariance_, fitted.noise_std_[0])
    population, y = fitted.predict(DATA.X), np.where(later, np.nan, Y)
    gain = np.linalg.solve(covariance[known][:, known], covariance[known][:, later]).T
    mean, std = fitted.predict_subjects(DATA.X, y, groups=DATA.subjects, return_std=True)
    np.testing.assert_allclose(mean[later], population[later] + gain @ (Y - population)[known], atol=0.02)
    variances = covariance.diagonal()[later] - np.vecdot(gain, covariance[later][:, known])
    np.testing.assert_allclose(std[later] ** 2, variances, rtol=0.01)
    np.testing.assert_allclose(mean[new], population[new])
    effects = fitted.subject_effects(DATA.X, y, groups=DATA.subjects)
    np.testing.assert_allclose(population + effects[:, 0] + effects[:, 1] * DATA.X[:, TIME], mean)
    upper = population + stats.norm.ppf(0.9) * np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(fitted.predict_quantiles(DATA.X, 0.9), upper)


def test_the_mean_count_of_a_new_subject_is_that_over_all_subjects():
    y, X = np.random.default_rng(0).poisson(np.exp(1 + DATA.level)), DATA.X[:, :1]
    model = SparseRegressionMixture(1, family="poisson", penalty=None, random_effects="intercept")
    fit = model.fit(X, y, groups=DATA.subjects)
    expected = np.exp(fit.intercept_ + X @ fit.coef_[0] + fit.random_covariance_.item() / 2)
    np.testing.assert_allclose(fit.predict(X), expected, rtol=1e-4)


def test_a_model_file_and_a_start_keep_the_effects(fitted, tmp_path):
    regem.save(fitted, tmp_path / "model.npz")
    opened = regem.load(tmp_path / "model.npz")
    assert opened.score(DATA.X, Y, groups=DATA.subjects) == fitted.log_likelihood_ / Y.size
    assert opened.subject_counts_.tolist() == [80]
    again = SparseRegressionMixture(1, init=opened).fit(DATA.X, Y, groups=DATA.subjects)
    np.testing.assert_allclose(again.random_covariance_, fitted.random_covariance_, atol=1e-3)


def test_stability_draws_whole_subjects_and_keeps_their_effects():
    model = SparseRegressionMixture(1, penalty="mcp")
    result = regem.stability(model, DATA.X, DATA.response(2) + DATA.X[:, TRAIT], groups=DATA.subjects, n_subsamples=5)
    assert (result.frequency[:3] == 1).all()
    assert result.frequency[3:].mean() < 0.15


@pytest.mark.parametrize("constant", [False, True])
def test_the_low_rank_mixture_gets_the_intercept(constant):
    rng, subjects = np.random.default_rng(1), np.repeat(np.arange(200), 4)
    X, coef = rng.normal(size=(800, 6, 6))[subjects if constant else slice(None)], np.outer(*rng.normal(size=(2, 6)))
    y = np.tensordot(X, coef) + rng.normal(size=800)
    fit = LowRankRegressionMixture(1).fit(X, y + 3 * rng.normal(size=200)[subjects], groups=subjects)
    assert fit.ranks_.tolist() == [1]
    assert np.linalg.norm(fit.coef_ - coef) < (1.1 if constant else 0.2)
    np.testing.assert_allclose([np.sqrt(fit.random_covariance_.item()), *fit.noise_std_], [3, 1], rtol=0.15)
    assert LowRankRegressionMixture(1).fit(X, y, groups=subjects).random_covariance_ is None


@pytest.mark.parametrize(
    ("effects", "groups", "cause"),
    [
        ("intercept", None, "needs groups"),
        ("intercept", np.zeros(400), "only one subject"),
        ("intercept", np.arange(400), "every subject one row"),
        ([TRAIT], DATA.subjects, "column 1 .* never varies within a subject"),
        ("slope", DATA.subjects, "names the column 'slope'"),
        (True, DATA.subjects, "must be 'auto', 'intercept' or None, or a list"),
        (list(range(9)), DATA.subjects, "the limit is 8"),
    ],
)
def test_effects_that_the_rows_cannot_have_are_refused_with_the_cause(effects, groups, cause):
    with pytest.raises(InputError, match=cause):
        SparseRegressionMixture(1, random_effects=effects).fit(DATA.X, Y, groups=groups)


@pytest.mark.parametrize("groups", [np.zeros(400), np.arange(400)])
def test_the_default_has_no_effects_for_one_subject_or_one_row_each(groups):
    assert SparseRegressionMixture(1, penalty="mcp").fit(DATA.X, Y, groups=groups).random_covariance_ is None


def test_replicates_with_one_response_have_no_effects():
    y = DATA.X[:, TRAIT] + DATA.level
    assert SparseRegressionMixture(1, penalty="mcp").fit(DATA.X, y, groups=DATA.subjects).random_covariance_ is None
    with pytest.raises(InputError, match="the same y"):
        SparseRegressionMixture(1, random_effects="intercept").fit(DATA.X, y, groups=DATA.subjects)


@pytest.mark.parametrize(("level", "expected"), [(0, 0), (1e5, 1e5)])
def test_a_variance_that_is_zero_or_dwarfs_the_noise_settles_at_once(level, expected):
    noise = DATA.noise - (np.bincount(DATA.subjects, DATA.noise) / np.bincount(DATA.subjects))[DATA.subjects]
    model = SparseRegressionMixture(1, penalty=None, random_effects="intercept")
    fit = model.fit(DATA.X[:, :1], level * DATA.level + noise, groups=DATA.subjects)
    assert np.sqrt(fit.random_covariance_.item()) == pytest.approx(expected, rel=0.2)
    assert fit.n_iter_ < 20
