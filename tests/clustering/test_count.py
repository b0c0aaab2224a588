import numpy as np
import pytest

from regem import SparseGaussianMixture
from regem.datasets import make_sparse_clusters


def with_factors(rng, shape):
    return rng.normal(size=shape) + rng.normal(size=(shape[0], 3)) @ rng.normal(0, 0.5, (3, shape[1]))


ONE_POPULATION = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "heavy cells": lambda rng, shape: rng.standard_t(3, shape),
    "heavy rows": lambda rng, shape: rng.normal(size=shape) / np.sqrt(rng.chisquare(4, (shape[0], 1))),
    "factors": with_factors,
    "skewed factors": lambda rng, shape: np.exp(with_factors(rng, shape) / 2),
    "binary": lambda rng, shape: rng.random(shape) < rng.random(shape[1]),
    "mostly zeros": lambda rng, shape: rng.lognormal(1, 0.5, shape) * (rng.random(shape) < 0.33),
}


@pytest.mark.parametrize("shape", [(100, 300), (400, 4)])
@pytest.mark.parametrize("kind", ONE_POPULATION)
def test_one_population_has_one_cluster(kind, shape):
    model = SparseGaussianMixture("auto").fit(ONE_POPULATION[kind](np.random.default_rng(0), shape))
    assert model.n_components_ == 1
    assert not model.support_.any()


@pytest.mark.parametrize("seed", range(4))
def test_the_most_bimodal_of_many_columns_or_factors_is_no_cluster(seed):
    flat = np.random.default_rng(seed).random((120, 800))
    factors = make_sparse_clusters(200, 400, 1, n_factors=20, shared_variance=0.6, random_state=seed).X
    assert [SparseGaussianMixture("auto").fit(X).n_components_ for X in (flat, factors)] == [1, 1]


@pytest.mark.parametrize(("n_components", "n_factors"), [(2, 0), (3, 3), (7, 0)])
def test_the_number_of_real_clusters_is_found(n_components, n_factors):
    data = make_sparse_clusters(350, 300, n_components, separation=7.5, n_factors=n_factors)
    model = SparseGaussianMixture("auto").fit(data.X)
    assert model.n_components_ == n_components
    table = model.selection_
    assert table["bic"][n_components - 1] < table["bic"][n_components - 2]
    assert table["entropy"][n_components - 1] > 0.95
    assert table["n_components"][table["distinct"]].max() == n_components < table["n_components"].max()
