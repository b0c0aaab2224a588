"""SparseGaussianMixture as users call it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, f1_score
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import parametrize_with_checks

from regem import SparseGaussianMixture
from regem.datasets import make_sparse_clusters


@pytest.mark.filterwarnings("ignore:No features were selected", "ignore:Found . of the")
@parametrize_with_checks([SparseGaussianMixture()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_features": 2000, "n_samples": 300, "separation": 5.5},
        {"unit_spread": 1.0},
        {"unit_spread": 0.4},
        {"n_factors": 4, "n_samples": 300},
        {"n_factors": 4, "n_samples": 300, "unit_spread": 1.0},
    ],
    ids=["weak", "raw units", "mild units", "factors", "factors in raw units"],
)
def test_finds_the_clusters_and_their_markers(settings):
    data = make_sparse_clusters(n_components=3, weights=(0.5, 0.3, 0.2), **settings)
    model = SparseGaussianMixture(3).fit(data.X)
    assert adjusted_rand_score(data.labels, model.labels_) > 0.93
    assert f1_score(data.support, model.support_) > 0.9
    assert model.n_factors_ == settings.get("n_factors", 0)
    assert model.converged_
    assert (np.abs(model.means_ - data.means) < 0.8 * data.X.std(axis=0)).all()


def test_finds_clusters_that_shift_every_column_a_little():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    X = rng.normal(size=(200, 500)) + 0.3 * labels[:, None]
    assert adjusted_rand_score(labels, SparseGaussianMixture().fit_predict(X)) > 0.9


def test_a_row_level_that_all_columns_share_is_not_the_answer():
    data = make_sparse_clusters(100, 500, separation=8)
    X = data.X + np.random.default_rng(0).normal(size=(100, 1))
    assert adjusted_rand_score(data.labels, SparseGaussianMixture().fit_predict(X)) == 1


def test_parallel_cigars_are_not_cut_across():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    X = np.c_[10 * rng.normal(size=300), rng.normal(size=300) + 7 * labels] @ [[1, 1], [-1, 1]]
    assert adjusted_rand_score(labels, SparseGaussianMixture().fit_predict(X)) > 0.97


def test_wine():
    X, cultivar = load_wine(return_X_y=True)
    assert adjusted_rand_score(cultivar, SparseGaussianMixture(3).fit_predict(X)) > 0.85


def test_attributes_agree_with_the_methods():
    data = make_sparse_clusters(n_components=3, weights=(2, 5, 3))
    X = pd.DataFrame(data.X).add_prefix("gene")
    model = SparseGaussianMixture(3).set_output(transform="pandas").fit(X)
    assert (np.diff(model.weights_) < 0).all()
    assert model.weights_.sum() == pytest.approx(1)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.log_likelihood_ == pytest.approx(model.score(X) * len(X))
    np.testing.assert_array_equal(model.support_, np.ptp(model.means_, axis=0) > 0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)
    pd.testing.assert_frame_equal(model.transform(X), X.loc[:, model.support_])


@pytest.mark.parametrize("n_factors", [0, 2])
def test_score_is_the_density_of_the_observed_entries(n_factors):
    X = make_sparse_clusters(60, 8, n_markers=2, n_factors=2, unit_spread=1).X
    X[np.random.default_rng(0).random(X.shape) < 0.15] = np.nan
    model = SparseGaussianMixture(n_factors=n_factors, robust=False).fit(X)
    covariance = model.loadings_.T @ model.loadings_ + np.diag(model.variances_)
    joint = np.log(model.weights_) + [
        [multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)]) for mean in model.means_]
        for row, seen in zip(X, ~np.isnan(X), strict=True)
    ]
    assert model.score(X) == pytest.approx(logsumexp(joint, axis=1).mean())
    reliability = model.fitted_.mixture.reliability
    tempered = reliability * joint
    assert 0.9 < reliability <= 1
    np.testing.assert_allclose(model.predict_proba(X), softmax(tempered, axis=1), atol=1e-9)


def test_without_a_penalty_one_column_gives_the_maximum_likelihood_mixture():
    X = make_sparse_clusters(400, 2, n_markers=1, separation=5).X[:, :1]
    model = SparseGaussianMixture(penalty=None, robust=False, tol=1e-12).fit(X)
    peer = GaussianMixture(2, covariance_type="tied", tol=1e-12, reg_covar=0, max_iter=999, random_state=0).fit(X)
    assert model.score(X) == pytest.approx(peer.score(X), abs=1e-8)


@pytest.mark.filterwarnings("ignore:Found 1 of the 2")
def test_penalties_and_alpha():
    data = make_sparse_clusters()
    gaps = {
        penalty: np.ptp(SparseGaussianMixture(penalty=penalty).fit(data.X).means_, axis=0)
        for penalty in ("auto", "group", None)
    }
    assert (gaps["group"] < gaps["auto"])[data.support].all()
    assert gaps[None].all()
    sizes = [SparseGaussianMixture(alpha=alpha).fit(data.X).support_.sum() for alpha in (0.1, 0.4, 5)]
    assert sizes[0] > sizes[1] == data.support.sum() > sizes[2] == 0


def test_covariance_type_follows_the_data():
    equal, unequal = make_sparse_clusters().X, make_sparse_clusters(unit_spread=0.3).X
    assert SparseGaussianMixture().fit(unequal).covariance_type_ == "diag"
    assert np.ptp(SparseGaussianMixture(covariance_type="diag").fit(equal).variances_) > 0.1
    np.testing.assert_allclose(SparseGaussianMixture().fit(equal).variances_, 1, atol=0.02)


def test_samples_have_the_fitted_distribution():
    model = SparseGaussianMixture(n_factors=1).fit(make_sparse_clusters(300, 10, n_markers=2, n_factors=1).X)
    X, labels = model.sample(20_000)
    np.testing.assert_allclose(np.bincount(labels) / len(X), model.weights_, atol=0.02)
    covariance = model.loadings_.T @ model.loadings_ + np.diag(model.variances_)
    np.testing.assert_allclose(np.cov((X - model.means_[labels]).T), covariance, atol=0.05)


def test_missing_values_are_left_out():
    data = make_sparse_clusters(400, 500, 3, n_markers=8, unit_spread=1)
    X = np.where(np.random.default_rng(0).random(data.X.shape) < 0.25, np.nan, data.X)
    X[0] = np.nan
    model = SparseGaussianMixture(3).fit(X)
    assert adjusted_rand_score(data.labels, model.labels_) > 0.9
    np.testing.assert_allclose(model.missing_, np.isnan(X).mean(axis=0))
    np.testing.assert_allclose(model.predict_proba(X[:1])[0], model.weights_)
    # Filling with means would shrink the gaps by the missing share.
    gaps = np.ptp(model.means_, axis=0)[data.support] / np.ptp(data.means, axis=0)[data.support]
    assert gaps.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("form", [np.asarray, lambda batch: pd.DataFrame({"batch": np.array(list("abc"))[batch]})])
def test_a_batch_effect_does_not_become_the_answer(form):
    data, rng = make_sparse_clusters(300, 400, 3, unit_spread=1), np.random.default_rng(1)
    batch = np.where(rng.random(300) < 0.3, data.labels, rng.integers(3, size=300))
    shifts = 3 * rng.normal(size=(3, 400)) * data.X.std(axis=0)
    X = data.X + shifts[batch]
    assert adjusted_rand_score(batch, SparseGaussianMixture(3).fit_predict(X)) == 1
    model = SparseGaussianMixture(3).fit(X, covariates=form(batch))
    assert adjusted_rand_score(data.labels, model.labels_) > 0.93
    assert (np.abs(model.covariate_effects_ - (shifts[1:] - shifts[0])) < 0.7 * data.X.std(axis=0)).all()
    np.testing.assert_array_equal(model.predict(X[:5], covariates=form(batch[:5])), model.labels_[:5])
    with pytest.raises(ValueError, match="fitted with the covariate"):
        model.predict(X)


def test_a_group_shares_one_cluster():
    data = make_sparse_clusters(300, 40, separation=2)
    groups = data.labels * 1000 + np.arange(300) % 25
    model = SparseGaussianMixture().fit(data.X, groups=groups)
    assert (
        adjusted_rand_score(data.labels, model.labels_) == 1 > adjusted_rand_score(data.labels, model.predict(data.X))
    )


def test_repeats_of_a_subject_are_no_subgroup():
    rng, subjects = np.random.default_rng(0), np.arange(240) % 8
    X = 3 * rng.normal(size=(8, 30))[subjects] + rng.normal(size=(240, 30))
    assert SparseGaussianMixture("auto").fit(X).n_components_ == 8
    assert SparseGaussianMixture("auto").fit(X, groups=subjects).n_components_ == 1
    with pytest.raises(ValueError, match="groups has only 8 values"):
        SparseGaussianMixture(9).fit(X, groups=subjects)


def test_a_weight_counts_a_row_that_many_times():
    data = make_sparse_clusters(120, 50, separation=4)
    counts = np.random.default_rng(0).integers(3, size=120)
    options = {"alpha": 0.3, "tol": 1e-12}
    weighted = SparseGaussianMixture(init=data.labels, **options).fit(data.X, sample_weight=counts)
    repeated = SparseGaussianMixture(init=data.labels.repeat(counts), **options).fit(data.X.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.means_, repeated.means_, atol=1e-5)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_)


def test_the_scale_of_the_weights_does_not_matter_and_light_rows_do_not_decide():
    data = make_sparse_clusters(300, 200)
    data.X[:60, :50] += 10
    weights = np.where(np.arange(300) < 60, 1e-6, 1)
    for scale in (1e-3, 1e3):
        model = SparseGaussianMixture().fit(data.X, sample_weight=scale * weights)
        assert adjusted_rand_score(data.labels[60:], model.labels_[60:]) > 0.95
        np.testing.assert_array_equal(model.support_, data.support)


def test_init_chooses_between_two_groupings():
    strong, weak = make_sparse_clusters(separation=12), make_sparse_clusters(separation=7, random_state=1)
    X = np.c_[strong.X, weak.X]
    assert adjusted_rand_score(strong.labels, SparseGaussianMixture().fit_predict(X)) == 1
    first = SparseGaussianMixture(init=np.array(["a", "b"])[weak.labels]).fit(X)
    assert adjusted_rand_score(weak.labels, first.labels_) > 0.97
    for init in (first, first.predict_proba(X)):
        np.testing.assert_array_equal(SparseGaussianMixture(init=init).fit_predict(X), first.labels_)


def test_transform_reads_only_the_selected_columns_of_a_dask_array():
    X = make_sparse_clusters(100, 40).X
    model = SparseGaussianMixture().fit(X)
    np.testing.assert_array_equal(
        model.transform(pytest.importorskip("dask.array").from_array(X)), X[:, model.support_]
    )


def test_too_few_iterations_give_one_warning():
    with pytest.warns(ConvergenceWarning) as caught:
        model = SparseGaussianMixture(max_iter=1).fit(make_sparse_clusters().X)
    assert len(caught) == 1
    assert not model.converged_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "l2"}, "penalty must be"),
        ({"standardize": "yes"}, "standardize must be"),
        ({"covariance_type": "tied"}, "covariance_type must be"),
        ({"counts": "yes"}, "counts must be"),
        ({"n_factors": -1}, "n_factors must be"),
        ({"n_factors": 20}, "n_factors=20 is too many"),
        ({"init": [0, 1], "n_components": "auto"}, "init fixes the number"),
        ({"init": SparseGaussianMixture()}, "not fitted"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        SparseGaussianMixture(**options).fit(make_sparse_clusters(30, 20).X)


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_split_of_the_widest_columns_does_not_hide_a_stronger_one(seed):
    rng = np.random.default_rng(seed)
    X, narrow, broad = rng.standard_normal((250, 800)), rng.integers(2, size=250), rng.integers(2, size=250)
    X[:, :15] += 2.5 * narrow[:, None]
    X[:, 15:215] += 1.2 * broad[:, None]
    assert adjusted_rand_score(broad, SparseGaussianMixture(2).fit_predict(X)) == 1
