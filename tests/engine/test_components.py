import numpy as np
import pytest

from regem import SparseRegressionMixture
from regem.datasets import make_regression_mixture
from regem.engine.components import Figures, ScoredFit, choose
from regem.engine.verdict import Verdict

ONE_POPULATION = {
    "normal": lambda X, rng: rng.normal(size=len(X)),
    "heavy tails": lambda X, rng: rng.standard_t(3, len(X)),
    "contaminated": lambda X, rng: rng.normal(0, rng.choice([0.05, 1], len(X))),
    "skew": lambda X, rng: rng.lognormal(0, 0.8, len(X)),
    "exponential": lambda X, rng: rng.exponential(size=len(X)),
    "uniform": lambda X, rng: rng.uniform(-2, 2, len(X)),
    "growing spread": lambda X, rng: np.exp(X[:, 0] / 2) * rng.normal(size=len(X)),
    "random slope": lambda X, rng: (0.3 + np.abs(X[:, 1])) * rng.normal(size=len(X)),
    "curvature": lambda X, rng: X[:, 0] ** 2 + 0.5 * rng.normal(size=len(X)),
    "interaction": lambda X, rng: X[:, 0] * X[:, 1] + 0.5 * rng.normal(size=len(X)),
    "step": lambda X, rng: 3 * (X[:, 0] > 0) + 0.5 * rng.normal(size=len(X)),
}


@pytest.mark.parametrize("shape", [(300, 400), (1500, 4)])
@pytest.mark.parametrize("kind", ONE_POPULATION)
def test_one_population_gets_one_component(kind, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    fit = SparseRegressionMixture("auto").fit(X, 2 * X[:, 0] - X[:, 1] + ONE_POPULATION[kind](X, rng))
    assert fit.n_components_ == 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": (0.4, 0.35, 0.25)},
        {"weights": (0.3, 0.3, 0.2, 0.2)},
        {"signal": 0.01, "intercept": (0, 5)},
        {"family": "poisson", "signal": 1, "intercept": 2},
    ],
)
def test_subgroups_are_counted(options):
    data = make_regression_mixture(600, 200, n_informative=3, **options)
    fit = SparseRegressionMixture("auto", family=options.get("family", "gaussian")).fit(data.X, data.y)
    assert fit.n_components_ == len(data.coef)
    assert fit.selection_["n_components"][fit.selection_["distinct"]].max() == len(data.coef)
    assert fit.selection_["n_components"].max() > len(data.coef)


def test_subgroups_with_heavy_tails_get_no_component_for_the_tails():
    data, rng = make_regression_mixture(1500, 20, noise_std=0), np.random.default_rng(0)
    assert SparseRegressionMixture("auto").fit(data.X, data.y + rng.standard_t(3, 1500)).n_components_ == 2


def test_a_few_tied_values_at_a_floor_are_no_subgroup():
    data = make_regression_mixture(300, 5, weights=(1,), signal=2)
    assert SparseRegressionMixture("auto").fit(data.X, np.maximum(data.y, np.quantile(data.y, 0.03))).n_components_ == 1


@pytest.mark.parametrize(("effects", "expected"), [("normal", 1), ("two kinds", 2)])
def test_subjects_that_differ_by_degrees_are_one_population(effects, expected):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(900, 10)), np.arange(900) // 15
    shifts = rng.normal(size=60) if effects == "normal" else rng.choice([-1, 1], 60)
    y = X[:, 0] + shifts[groups] + rng.normal(size=900)
    assert SparseRegressionMixture("auto").fit(X, y, groups=groups).n_components_ == expected


def test_copies_of_rows_are_no_new_evidence():
    data = make_regression_mixture(60, 6, n_informative=1, noise_std=0.3)
    once, often = (SparseRegressionMixture("auto").fit(np.tile(data.X, (n, 1)), np.tile(data.y, n)) for n in (1, 5))
    assert often.n_components_ == 2
    np.testing.assert_allclose(often.coef_, once.coef_, atol=1e-3)


@pytest.mark.parametrize("limits", [(None, 2), (-1, None), (-3, 3)])
@pytest.mark.parametrize("rounded", [False, True])
def test_rows_at_a_cap_or_a_detection_limit_are_no_subgroup(limits, rounded):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 50))
    y = np.clip(2 * X[:, 0] - X[:, 1] + rng.normal(size=500), *limits)
    assert SparseRegressionMixture("auto").fit(X, y.round(1) if rounded else y).n_components_ == 1


@pytest.mark.parametrize("level", [0, 10])
def test_rows_at_zero_whatever_their_columns_are_a_subgroup(level):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 50))
    y = (level + 2 * X[:, 0] + rng.normal(size=500)) * (rng.random(500) < 0.7)
    fit = SparseRegressionMixture("auto").fit(X, y)
    assert fit.n_components_ == 2
    assert "Component 2 is the rows where y is exactly 0." in str(fit.summary())


def test_few_rows_of_skewed_data_are_seldom_split():
    found = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(50, 50))
        y = X[:, :8].sum(axis=1) + rng.lognormal(size=50)
        found.append(SparseRegressionMixture("auto").fit(X, y).n_components_)
    assert found.count(1) >= 28


def test_three_components_are_tried_even_where_two_are_no_better_than_one():
    figures, scores = Figures(0, 0, 0, 0, 1, 0), [0, -5, 40, 30, 99]
    fits = (ScoredFit(number, score, figures, lambda *_: Verdict(True)) for number, score in enumerate(scores, 1))
    best, record = choose(fits, 100)
    assert best == 3
    assert record["score"].tolist() == [0, -5, 40, 30]
