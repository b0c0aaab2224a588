import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import regem
from regem import SparseRegressionMixture
from regem.datasets import make_regression_mixture


def gating_columns(fit):
    return [] if fit.gating_coef_ is None else np.flatnonzero(fit.gating_coef_.any(axis=0)).tolist()


def crossing(rng, X, log_odds):
    """y has the slope 2 or -2 on the first column, and the log odds are those of the second."""
    return np.where(rng.random(len(X)) < expit(log_odds), -2, 2) * X[:, 0] + rng.normal(size=len(X))


def test_gates_are_found_by_default_and_improve_prediction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 300))
    y = crossing(rng, X, 2 * X[:, 1] - 2 * X[:, 2] - 0.5)
    fit = SparseRegressionMixture("auto").fit(X[:500], y[:500])
    assert np.flatnonzero(fit.support_).tolist() == [0, 1, 2]
    np.testing.assert_allclose(np.diff(fit.gating_coef_[:, 1:3], axis=0)[0], [2, -2], atol=0.5)
    assert np.var(y[500:] - fit.predict(X[500:])) < 0.65 * np.var(y)
    assert "Component 2 is likelier with" in (text := " ".join(fit.summary().split()))
    assert text.count("higher x1") == text.count("lower x1") == 1


def test_a_membership_that_nothing_explains_leaves_the_fit_as_it_is():
    data = make_regression_mixture(300, 200)
    fit, plain = (SparseRegressionMixture(gating_features=gates).fit(data.X, data.y) for gates in ("auto", None))
    assert fit.gating_coef_ is None
    np.testing.assert_array_equal(fit.coef_, plain.coef_)


@pytest.mark.parametrize(
    "options", [{"gating_features": None}, {"penalty": None}, {"alpha": 0.05}, {"penalty_factors": {0: np.inf}}]
)
def test_no_gate_is_sought_against_the_users_word(options):
    data = make_regression_mixture(300, 8, n_informative=2, gating=3)
    assert gating_columns(SparseRegressionMixture().fit(data.X, data.y)) == [0]
    assert SparseRegressionMixture(**options).fit(data.X, data.y).gating_coef_ is None


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "weibull", "ordinal"])
def test_gates_are_found_in_every_family(family):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(700, 10))
    predictor = np.where(rng.random(700) < expit(2 * X[:, 1]), 1.5 - X[:, 0], 1.5 + X[:, 0])
    y = {
        "binomial": rng.binomial(10, expit(predictor - 1.5)),
        "poisson": rng.poisson(np.exp(predictor)),
        "negative_binomial": rng.poisson(np.exp(predictor) * rng.gamma(8, 1 / 8, 700)),
        "weibull": np.exp(predictor) * rng.weibull(3, 700),
        "ordinal": np.digitize(3 * predictor + rng.logistic(size=700), [1, 3, 4.5, 6, 8]),
    }[family]
    trials = 10 if family == "binomial" else None
    assert gating_columns(SparseRegressionMixture(family=family).fit(X, y, trials=trials)) == [1]


def test_a_gate_is_found_through_missing_entries_and_weights():
    data, rng = make_regression_mixture(500, 30, gating=2), np.random.default_rng(0)
    X = np.where(rng.random(data.X.shape) < 0.15, np.nan, data.X)
    assert gating_columns(SparseRegressionMixture().fit(X, data.y, 1000 * rng.uniform(0.3, 3, 500))) == [0]


def test_the_levels_of_a_category_enter_the_gates_together():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(500, 5)), np.eye(4)[rng.integers(4, size=500), 1:]]
    fit = SparseRegressionMixture(feature_groups=[[5, 6, 7]]).fit(X, crossing(rng, X, 3 * X[:, 5] - 1))
    assert gating_columns(fit) == [5, 6, 7]


def test_rare_columns_do_not_explain_a_small_subgroup_by_chance():
    for rng in map(np.random.default_rng, range(4)):
        X = np.c_[rng.normal(size=400), rng.random((400, 300)) < 0.015]
        assert SparseRegressionMixture().fit(X, crossing(rng, X, -2)).gating_coef_ is None


def test_a_subject_is_one_observation_of_membership():
    rng, subjects = np.random.default_rng(1), np.repeat(np.arange(80), 8)
    X = np.c_[rng.normal(size=640), rng.normal(size=(80, 40))[subjects]]
    second = (rng.random(80) < expit(3 * X[::8, 1]))[subjects]
    y = np.where(second, -1, 1) * X[:, 0] + rng.normal(size=640)
    assert gating_columns(SparseRegressionMixture(random_effects=None).fit(X, y, groups=subjects)) == [1]


@pytest.mark.parametrize(
    ("options", "gap"), [({"n_components": "auto", "gating_features": [1]}, 1.5), ({}, 4), ({"penalty": "l1"}, 4)]
)
def test_two_lines_for_the_two_values_of_a_column_are_subgroups(options, gap):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=300), rng.random(300) < 0.4]
    fit = SparseRegressionMixture(**options).fit(X, (1 + gap * X[:, 1]) * X[:, 0] + rng.normal(size=300))
    assert fit.converged_
    assert (fit.predict_gating(X).argmax(axis=1) == X[:, 1]).all()
    assert "Component 1 is likelier without x1. Component 2 is likelier with x1." in " ".join(fit.summary().split())


@pytest.mark.parametrize(
    "departure",
    [
        lambda X, rng: rng.lognormal(0, 0.8, len(X)),
        lambda X, rng: X[:, 0] ** 2 + rng.normal(size=len(X)),
        lambda X, rng: 2 * np.sin(2 * X[:, 0]) + rng.normal(size=len(X)),
        lambda X, rng: 2 * X[:, 0] * X[:, 2] + rng.normal(size=len(X)),
    ],
    ids=["skew", "parabola", "wave", "interaction"],
)
def test_named_gates_find_no_subgroups_in_one_population(departure):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5))
    y = X[:, :3] @ [2, 1.5, -1] + departure(X, rng)
    assert SparseRegressionMixture("auto", gating_features=[0, 1]).fit(X, y).n_components_ == 1


@pytest.mark.parametrize("gate", [0, 1.5])
def test_the_intervals_of_intercepts_weights_and_gates_cover_the_truth(gate):
    """The columns have the mean 3 and the standard deviation 2, so that their units count."""
    weight, covered, errors = expit(gate * norm.ppf(np.arange(0.5, 1000) / 1000) - 0.8).mean(), [], []
    for rng in map(np.random.default_rng, range(40)):
        Z = rng.normal(size=(400, 3))
        second = rng.random(400) < expit(gate * Z[:, 1] - 0.8)
        X, y = 2 * Z + 3, np.where(second, 4 - 2 * Z[:, 0], 2 + 2 * Z[:, 0]) + rng.normal(size=400)
        result = regem.infer(SparseRegressionMixture(init=second).fit(X, y), X, y)
        frames, truth = [result.intercepts, result.weights.loc[[1]]], [-1, 7, weight]
        if gate:
            frames.append(result.gates[result.gates["feature"].isin(["(intercept)", 1])])
            truth += [-0.8 - 1.5 * gate, gate / 2]
        table = pd.concat(frames)
        covered.append((table["lower"] < truth) & (table["upper"] > truth))
        errors.append((table["estimate"] - truth) / table["std_error"])
    assert np.mean(covered) > 0.91
    assert np.mean(covered, axis=0).min() >= 0.85
    np.testing.assert_allclose(np.std(errors, axis=0), 1, atol=0.3)


def test_with_sure_memberships_gates_have_the_errors_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=400), "sex": rng.integers(2, size=400)})
    second = rng.random(400) < expit(X["sex"] - 1.5)
    y = 50 * second + X["dose"] + rng.normal(size=400)
    options = {"gating_features": ["sex"], "penalty_factors": {"sex": np.inf}, "penalty": None, "tol": 1e-12}
    fit = SparseRegressionMixture(**options).fit(X, y)
    result, counts = regem.infer(fit, X, y), pd.crosstab(X["sex"], second).to_numpy()
    gate = result.gates.set_index("feature").loc["sex"]
    assert gate["estimate"] == pytest.approx(np.log(counts[0, 0] * counts[1, 1] / counts[0, 1] / counts[1, 0]), 1e-4)
    assert gate["std_error"] == pytest.approx(np.sqrt(np.sum(1 / counts)), 1e-4)
    assert result.weights.loc[1, "std_error"] == pytest.approx(np.std(second) / 20, 1e-4)
    np.testing.assert_allclose(result.intercepts["estimate"], fit.intercept_, atol=1e-4)


def test_found_gates_are_saved_and_count_as_selected(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    y = crossing(rng, X, 3 * X[:, 1])
    regem.save(fit := SparseRegressionMixture().fit(X, y), tmp_path / "model.npz")
    np.testing.assert_array_equal(regem.load(tmp_path / "model.npz").predict(X), fit.predict(X))
    assert regem.stability(fit, X, y, n_subsamples=3).frequency[1] == 1
