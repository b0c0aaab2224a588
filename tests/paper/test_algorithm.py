"""`regularized_em` against a plain transcription of the paper's formulas, row by row, with CVXPY for the M-step."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from regem import Schedule, datasets, regularized_em
from regem.models import (
    DiagonalQuadratic,
    IsotropicMissingCovariates,
    RowQuadratic,
    SymmetricGaussianMixture,
    SymmetricMixedRegression,
)
from regem.penalties import L1, Nuclear, SparsePenalty


def gaussian_mixture(beta, x, y, sigma):
    return np.tanh(x @ beta / sigma**2) * x, np.eye(x.size)


def mixed_regression(beta, x, y, sigma):
    return np.tanh(y * (x @ beta) / sigma**2) * y * x, np.outer(x, x)


def missing_covariates(beta, x, y, sigma):
    z, x0 = np.isnan(x) * 1.0, np.nan_to_num(x)
    b = z * beta
    v = sigma**2 + b @ b
    mu = x0 + b * (y - beta @ x0) / v
    return y * mu, np.outer(mu, mu) + np.diag(z) - np.outer(b, b) / v


def transcription(row_terms, X, y, sigma, beta, strength, kappa, delta, n_iter, resample):
    path, strengths, m = [beta], [], len(X) // n_iter
    for t in range(n_iter):
        rows = range(t * m, (t + 1) * m) if resample else range(len(X))
        terms = [row_terms(path[-1].ravel(), X[i].ravel(), None if y is None else y[i], sigma) for i in rows]
        c, G = (np.mean(part, axis=0) for part in zip(*terms, strict=True))
        strength = kappa * strength + delta
        variable = cp.Variable(beta.shape)
        flat, norm = cp.vec(variable, order="C"), cp.norm1 if beta.ndim == 1 else cp.normNuc
        objective = c @ flat - cp.quad_form(flat, cp.psd_wrap(G)) / 2 - strength * norm(variable)
        cp.Problem(cp.Maximize(objective)).solve(cp.SCS, eps=1e-9)
        path.append(variable.value)
        strengths.append(strength)
    return np.array(path), strengths


CASES = {
    "gaussian": (SymmetricGaussianMixture, gaussian_mixture, datasets.make_symmetric_clusters, 30, L1()),
    "sparse": (SymmetricMixedRegression, mixed_regression, datasets.make_symmetric_regression, 30, L1()),
    "low rank": (SymmetricMixedRegression, mixed_regression, datasets.make_symmetric_low_rank, (4, 6), Nuclear()),
    "missing": (IsotropicMissingCovariates, missing_covariates, datasets.make_isotropic_missing, 30, L1()),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.parametrize(("sigma", "n_rows"), [(1.0, 80), (1.7, 83)])
def test_every_iterate_is_the_papers(name, resample, sigma, n_rows):
    """The batches of 20 rows have fewer rows than columns."""
    model, row_terms, simulate, shape, penalty = CASES[name]
    X, y, truth = simulate(n_rows, shape, signal=3.0, noise_std=sigma)
    start = truth + 0.3 * np.random.default_rng(1).normal(size=truth.shape)
    schedule = Schedule(initial=0.4, kappa=0.6, delta=0.08)
    result = regularized_em(
        model(noise_std=sigma), X, y, penalty=penalty, start=start, schedule=schedule, n_iter=4, resample=resample
    )
    path, strengths = transcription(row_terms, X, y, sigma, start, 0.4, 0.6, 0.08, 4, resample)
    assert result.path.shape == (5, *truth.shape)
    assert result.solved.all()
    assert np.linalg.norm(result.coef) > 1
    np.testing.assert_allclose(result.path, path, rtol=0, atol=1e-4)
    np.testing.assert_allclose(result.strengths, strengths)


X, Y, TRUTH = datasets.make_symmetric_regression(40, 12)
MATRICES = {"X": X.reshape(40, 3, 4), "start": TRUTH.reshape(3, 4)}


def run(**changes):
    arguments = {"model": SymmetricMixedRegression(), "X": X, "y": Y, "penalty": L1(), "start": TRUTH, "n_iter": 3}
    return regularized_em(**(arguments | {"schedule": Schedule(0.1, 0.7, 0.05)} | changes))


def spoiled(array, value):
    array = array.copy()
    array.flat[14 % array.size] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": TRUTH[:-1]}, r"start has shape \(11,\).*\(12,\)"),
        ({"start": TRUTH[:, None]}, "start has shape"),
        ({**MATRICES, "start": TRUTH.reshape(4, 3), "penalty": Nuclear()}, "start has shape"),
        ({"start": spoiled(TRUTH, np.nan)}, r"start has NaN at start\[2\]"),
        ({"start": None}, "start must be"),
        ({"n_iter": 41, "resample": True}, "n_iter=41 batches.*40 rows"),
        ({"n_iter": 0}, "n_iter"),
        ({"n_iter": 2.5}, "n_iter"),
        ({"resample": "no"}, "resample"),
        ({"schedule": 0.1}, "schedule"),
        ({"penalty": Nuclear()}, "penalty Nuclear needs a matrix"),
        (MATRICES, "penalty L1 needs a vector"),
        ({"penalty": L1}, "penalty must be"),
        ({"penalty": "l1"}, "penalty must be"),
        ({"penalty": SparsePenalty(np.ones(5))}, "factors"),
        ({"penalty": SparsePenalty(-1.0)}, "factors"),
        ({**MATRICES, "penalty": Nuclear(np.ones(4))}, "factors"),
        ({**MATRICES, "penalty": Nuclear(np.array([3.0, 2, 1]))}, "factors"),
        ({"penalty": SparsePenalty(boundaries=np.array([0, 20]))}, "boundaries"),
        ({"penalty": SparsePenalty(concavity=1.0)}, "concavity"),
        ({"model": SymmetricMixedRegression}, "model must be"),
        ({"model": SymmetricGaussianMixture()}, "takes no y"),
        ({**MATRICES, "model": IsotropicMissingCovariates(), "penalty": Nuclear()}, r"needs X of shape \(n, p\)"),
        ({"y": None}, "needs y"),
        ({"y": Y[1:]}, "y has shape"),
        ({"y": Y[:, None]}, "y has shape"),
        ({"y": spoiled(Y, np.nan)}, r"y has NaN at y\[14\]"),
        ({"X": spoiled(X, np.nan)}, r"X has NaN at X\[1, 2\]. IsotropicMissingCovariates"),
        ({"X": spoiled(X, np.inf), "model": IsotropicMissingCovariates()}, "X has infinity"),
        ({"X": sparse.csr_array(X)}, "X must be a dense array"),
        ({"X": np.full(X.shape, "a")}, "X must be a dense array"),
    ],
)
def test_bad_input_is_refused_by_name_before_any_work(changes, message, monkeypatch):
    monkeypatch.setattr("regem.paper.algorithm.run_em", None)
    with pytest.raises(ValueError, match=message):
        run(**changes)


@pytest.mark.parametrize("noise_std", [0, -1.0, np.nan, np.inf, "1"])
def test_a_bad_noise_level_is_refused(noise_std):
    with pytest.raises(ValueError, match="noise_std"):
        SymmetricGaussianMixture(noise_std)


def test_any_form_of_the_same_numbers_gives_the_same_path_and_is_untouched():
    whole, missing = np.round(X), np.random.default_rng(0).random(X.shape) < 0.2
    incomplete = np.where(missing, np.nan, whole)
    incomplete.flags.writeable = False
    expected = run(model=IsotropicMissingCovariates(), X=incomplete).path
    forms = (
        np.asfortranarray(incomplete),
        incomplete.astype(np.float32),
        incomplete.tolist(),
        pd.DataFrame(incomplete).astype("Int64"),
        np.ma.masked_array(whole.astype(int), missing),
    )
    for form in forms:
        found = run(model=IsotropicMissingCovariates(), X=form, y=pd.Series(Y), start=list(TRUTH)).path
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_batches_of_one_row_work():
    result = run(n_iter=40, resample=True, schedule=Schedule.toward(1e-4))
    assert result.solved.all()
    assert np.count_nonzero(result.path[1:], axis=1).max() == 1


class Fixed:
    """A model whose E-step always gives the same answer."""

    def __init__(self, answer):
        self.answer = answer

    def quadratic(self, coef, X, y):
        return self.answer


def test_an_m_step_that_stops_short_says_so():
    unbounded = RowQuadratic(np.ones((1, 12)), np.ones(1), np.arange(12.0))
    with pytest.warns(ConvergenceWarning, match=r"t = \[1, 2, 3\]") as caught:
        result = run(model=Fixed(unbounded))
    assert len(caught) == 1
    assert not result.solved.any()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((np.ones(12), np.eye(12)), "must return a quadratic"),
        (DiagonalQuadratic(1.0, np.ones(5)), r"c of shape \(5,\), but start has shape \(12,\)"),
        (DiagonalQuadratic(1.0, np.full(12, np.nan)), "not finite"),
    ],
)
def test_a_wrong_answer_from_a_users_model_is_named(answer, message):
    with pytest.raises(ValueError, match=f"Fixed.quadratic .*{message}"):
        run(model=Fixed(answer))
