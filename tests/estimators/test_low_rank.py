"""What LowRankRegressionMixture finds, and its options."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

from regem import LowRankRegressionMixture
from regem.datasets import make_low_rank_mixture


def error(fit, data):
    orders = map(list, itertools.permutations(range(len(data.coef))))
    return min(np.linalg.norm(fit.coef_[order] - data.coef) for order in orders) / np.linalg.norm(data.coef)


@pytest.fixture(scope="module")
def data():
    return make_low_rank_mixture(400, (6, 8), weights=(3, 2), intercepts=(2, -1), noise_std=(0.5, 1))


@pytest.fixture(scope="module")
def fitted(data):
    return LowRankRegressionMixture().fit(data.X, data.y)


def test_every_parameter_is_recovered(data, fitted):
    assert fitted.converged_
    assert fitted.penalty_ == "mcp"
    assert fitted.ranks_.tolist() == [2, 2]
    np.testing.assert_allclose(fitted.coef_, data.coef, atol=0.3)
    np.testing.assert_allclose(fitted.intercept_, [2, -1], atol=0.35)
    np.testing.assert_allclose(fitted.noise_std_, [0.5, 1], rtol=0.15)
    np.testing.assert_allclose(fitted.weights_, [0.6, 0.4], atol=0.06)
    assert np.mean(fitted.labels_ == data.labels) > 0.88


def test_the_factors_multiply_to_the_coefficients(fitted):
    for k, coef in enumerate(fitted.coef_):
        left, right = fitted.left_factors_[k], fitted.right_factors_[k]
        np.testing.assert_allclose(left * fitted.singular_values_[k] @ right.T, coef, atol=1e-10)
        np.testing.assert_allclose(right.T @ right, np.eye(2), atol=1e-10)
        np.testing.assert_array_equal(left.max(axis=0), np.abs(left).max(axis=0))


def test_the_methods_agree_with_the_attributes(data, fitted):
    means = np.einsum("ijl,kjl->ik", data.X, fitted.coef_) + fitted.intercept_
    np.testing.assert_allclose(fitted.predict_components(data.X), means)
    np.testing.assert_allclose(fitted.predict(data.X), means @ fitted.weights_)
    np.testing.assert_array_equal(fitted.posterior(data.X, data.y).argmax(axis=1), fitted.labels_)
    assert fitted.score(data.X, data.y) * 400 == pytest.approx(fitted.log_likelihood_)
    assert fitted.history_["log_likelihood"][-1] == pytest.approx(fitted.log_likelihood_)
    assert fitted.support_.shape == (6, 8)


@pytest.mark.parametrize(
    ("problem", "bound"),
    [
        ({"shape": (40, 4), "symmetric": True}, 0.17),
        ({"shape": (4, 40)}, 0.17),
        ({"n_components": 3, "n_samples": 800}, 0.12),
        ({"weights": (4, 1), "n_samples": 800}, 0.15),
        ({"correlation": 0.7}, 0.25),
        ({"n_components": 1, "n_samples": 300, "shape": (30, 30), "rank": 3}, 0.3),
        ({"n_samples": 9000, "shape": (3, 4)}, 0.02),
        ({"noise_std": 0}, 1e-5),
    ],
    ids=["tall opposite", "wide", "three", "unequal", "correlated", "one, scarce", "many rows", "noiseless"],
)
def test_a_cold_start_finds_the_matrices_and_their_ranks(problem, bound):
    data = make_low_rank_mixture(**problem)
    fit = LowRankRegressionMixture(len(data.coef)).fit(data.X, data.y)
    assert error(fit, data) < bound
    assert (fit.ranks_ == problem.get("rank", 2)).all()


def test_opposite_components_are_found_with_fewer_rows_than_entries():
    data = make_low_rank_mixture(600, (30, 30), rank=3, symmetric=True, random_state=1)
    fit = LowRankRegressionMixture(symmetric=True).fit(data.X, data.y)
    assert error(fit, data) < 0.2
    np.testing.assert_array_equal(fit.coef_[0], -fit.coef_[1])


@pytest.mark.parametrize("kind", ["heavy tails", "rare ones", "row sizes", "shared factors", "symmetric matrices"])
def test_the_entries_need_not_be_gaussian_or_independent(kind):
    rng, data = np.random.default_rng(0), make_low_rank_mixture(500, (10, 10), symmetric=True)
    X = {
        "heavy tails": rng.standard_t(3, data.X.shape) / 3**0.5,
        "rare ones": 4.0 * (rng.random(data.X.shape) < 0.06),
        "row sizes": data.X * rng.lognormal(0, 0.4, (500, 1, 1)),
        "shared factors": data.X + np.tensordot(rng.normal(0, 0.5, (500, 3)), rng.standard_normal((3, 10, 10)), 1),
        "symmetric matrices": (data.X + data.X.mT) / 2**0.5,
    }[kind]
    if kind == "symmetric matrices":
        data = data._replace(coef=np.array([1, -1])[:, None, None] * (data.coef[0] @ data.coef[0].T) / 3.5)
    y = np.einsum("ijk,ijk->i", X, data.coef[data.labels]) + rng.standard_normal(500)
    assert error(LowRankRegressionMixture().fit(X, y), data) < 0.17


@pytest.mark.parametrize(("n_components", "symmetric"), [(1, False), (2, False), (2, True)])
def test_no_signal_gives_rank_zero(n_components, symmetric):
    rng = np.random.default_rng(0)
    fit = LowRankRegressionMixture(n_components, symmetric=symmetric)
    fit.fit(rng.standard_normal((100, 20, 20)), rng.standard_normal(100))
    assert not fit.ranks_.any()
    assert not fit.support_.any()
    assert fit.left_factors_[0].shape == (20, 0)


def test_a_signal_of_full_rank_gets_the_shrunk_fit_and_honest_noise():
    data = make_low_rank_mixture(1150, (12, 12), 1, rank=12)
    X, y, new_X, new_y = data.X[:150], data.y[:150], data.X[150:], data.y[150:]
    auto, sparse = (LowRankRegressionMixture(1, penalty=penalty).fit(X, y) for penalty in ("auto", "mcp"))
    assert auto.penalty_ == "nuclear"
    assert r2_score(new_y, auto.predict(new_X)) > r2_score(new_y, sparse.predict(new_X)) + 0.2
    assert auto.noise_std_[0] == pytest.approx(np.std(new_y - auto.predict(new_X)), rel=0.35)


def test_real_images_are_predicted_as_well_as_by_least_squares():
    digits = load_digits()
    train, test = next(KFold(4, shuffle=True, random_state=0).split(digits.data))
    fit = LowRankRegressionMixture(1).fit(digits.images[train], digits.target[train])
    plain = (
        LinearRegression().fit(digits.data[train], digits.target[train]).score(digits.data[test], digits.target[test])
    )
    assert r2_score(digits.target[test], fit.predict(digits.images[test])) > plain - 0.02


def test_a_component_that_loses_its_rows_is_reported():
    data = make_low_rank_mixture(400, (10, 12), 1)
    with pytest.warns(UserWarning, match="lost all its rows"):
        fit = LowRankRegressionMixture(2).fit(data.X, data.y)
    assert fit.ranks_.tolist() == [2, 0]


def test_skewed_noise_is_not_trimmed_into_a_biased_mean():
    data = make_low_rank_mixture(3000, (3, 4), 1, noise_std=0)
    noise = np.random.default_rng(0).lognormal(0, 0.7, 3000)
    fit = LowRankRegressionMixture(1).fit(data.X, data.y + noise)
    assert fit.intercept_[0] == pytest.approx(noise.mean(), abs=0.02)


def test_no_penalty_is_least_squares(data):
    fit = LowRankRegressionMixture(1, penalty=None, tol=1e-13).fit(data.X, data.y)
    columns = np.c_[data.X.reshape(400, -1), np.ones(400)]
    expected, squares = np.linalg.lstsq(columns, data.y)[:2]
    np.testing.assert_allclose(np.r_[fit.coef_.ravel(), fit.intercept_], expected, atol=1e-5)
    assert fit.noise_std_**2 == pytest.approx(squares / 400)


def test_alpha_is_the_strength_of_the_nuclear_norm_on_standardised_matrices():
    rng = np.random.default_rng(0)
    columns = np.linalg.qr(np.c_[np.ones(60), rng.standard_normal((60, 12))])[0][:, 1:] * 60**0.5
    y = 7 * (columns @ rng.standard_normal(12) + rng.standard_normal(60))
    fit = LowRankRegressionMixture(1, penalty="nuclear", alpha=9, shape=(3, 4), robust=False).fit(columns, y)
    coef = cp.Variable((3, 4))
    loss = cp.sum_squares(y - columns @ cp.vec(coef, order="C")) / 120
    cp.Problem(cp.Minimize(loss + 9 * cp.normNuc(coef))).solve(solver=cp.SCS, eps=1e-8)
    np.testing.assert_allclose(fit.coef_[0], coef.value, atol=1e-3)
    assert fit.alpha_ == pytest.approx(9)


def test_equal_noise(data):
    assert np.ptp(LowRankRegressionMixture(equal_noise=True).fit(data.X, data.y).noise_std_) == 0


@pytest.mark.parametrize("kind", ["labels", "responsibilities", "model"])
def test_a_start_of_ones_own_reaches_the_same_fit(data, fitted, kind):
    init = {"labels": np.array(["b", "a"])[data.labels], "responsibilities": 0.1 + np.eye(2)[data.labels]}
    fit = LowRankRegressionMixture(init=init.get(kind, fitted)).fit(data.X, data.y)
    np.testing.assert_allclose(fit.coef_, fitted.coef_, atol=2e-3)


def test_weight_two_is_a_repeated_row_and_weight_zero_a_deleted_one(data):
    weights = np.random.default_rng(0).integers(3, size=400)
    rows = np.repeat(np.arange(400), weights)
    y = np.where(weights == 0, 1e6, data.y)
    weighted = LowRankRegressionMixture(alpha=0.4, init=data.labels).fit(data.X, y, weights)
    repeated = LowRankRegressionMixture(alpha=0.4, init=data.labels[rows]).fit(data.X[rows], y[rows])
    for name in ("coef_", "intercept_", "noise_std_", "weights_", "log_likelihood_"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("weight", [1e-3, 1e3])
def test_a_self_tuned_fit_reads_weights_as_relative(data, fitted, weight):
    fit = LowRankRegressionMixture().fit(data.X, data.y, np.full(400, weight))
    np.testing.assert_allclose(fit.coef_, fitted.coef_, atol=1e-6)


def test_the_rows_of_a_group_share_a_component():
    data = make_low_rank_mixture(400, (6, 8), noise_std=3)
    groups = 1000 * data.labels + np.arange(400) // 40
    fit = LowRankRegressionMixture().fit(data.X, data.y, groups=groups)
    assert all(np.ptp(fit.labels_[groups == group]) == 0 for group in set(groups))
    assert max(np.mean(fit.labels_ == data.labels), np.mean(fit.labels_ != data.labels)) > 0.98


@pytest.mark.parametrize("options", [{"max_iter": 2}, {"alpha": 1e-8}])
def test_an_unfinished_or_interpolating_fit_warns_once(options):
    data = make_low_rank_mixture(60, (10, 10))
    with pytest.warns(ConvergenceWarning) as caught:
        fit = LowRankRegressionMixture(**options).fit(data.X, data.y)
    assert len(caught) == 1
    assert not fit.converged_


@pytest.mark.parametrize("n_components", [2, 3])
def test_auto_counts_the_subgroups(n_components):
    data = make_low_rank_mixture(500, (6, 8), n_components)
    fit = LowRankRegressionMixture("auto").fit(data.X, data.y)
    assert fit.n_components_ == n_components
    assert error(fit, data) < 0.15
    assert fit.selection_["n_components"][fit.selection_["score"].argmax()] == n_components


@pytest.mark.parametrize("noise", ["normal", "heavy", "skewed", "all"])
def test_auto_invents_no_subgroups(noise):
    rng, data = np.random.default_rng(1), make_low_rank_mixture(300, (6, 8), 1, noise_std=0)
    errors = {"heavy": rng.standard_t(3, 300), "skewed": rng.lognormal(0, 0.7, 300)}.get(noise, rng.normal(size=300))
    fit = LowRankRegressionMixture("auto").fit(data.X, errors + data.y * (noise != "all"))
    assert fit.ranks_.tolist() == [0 if noise == "all" else 2]


@pytest.mark.parametrize(("signal", "one_start"), [(5, True), (1.5, False)])
def test_only_a_decisive_start_ends_the_search(signal, one_start, caplog):
    data = make_low_rank_mixture(500, (6, 8), signal=signal)
    with caplog.at_level("INFO", logger="regem.low_rank"):
        LowRankRegressionMixture(penalty="mcp").fit(data.X, data.y)
    assert (len(caplog.records) == 1) == one_start
