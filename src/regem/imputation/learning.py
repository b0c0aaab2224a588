"""Learn a covariate model from a sample, with as many factors as predict held-out entries best."""

from collections.abc import Iterator

import numpy as np

from regem.arrays import Array
from regem.imputation.factors import fit_factors, most_factors, no_factors, prominent_scores, take_out
from regem.imputation.model import CovariateModel, condition, independent_columns
from regem.imputation.neighbours import fit_neighbours

HELD_OUT_SHARE = 0.08  # This share of the entries in some rows is held out of the fit, to compare the candidates.
JUDGING_CELLS = 50_000  # Those rows have this many entries. The 4,000 held out tell errors apart to a percent.
MIN_JUDGING_ROWS = 24  # Entries of one row err together, so a wide table still needs a number of rows.
MIN_HELD_OUT = 10  # With fewer there is nothing to judge by, and the columns stay independent.
MIN_GROWTH = 0.15  # A refit is worth its time only for more than this share of new factors.
WORTHWHILE = 0.99  # More factors must cut the error to this share of the best so far.


def learn_covariates(sample: Array) -> CovariateModel:
    """The best of neighbours alone and of neighbours with ever more factors, for a standardised sample with NaN.

    Candidates are compared by their absolute error, which a few outliers cannot decide.
    """
    sample, held_out = _shuffle_and_hold_out(np.asarray(sample, dtype=np.float32))
    rows = slice(len(held_out))
    truth = sample[rows][held_out]
    best, least = independent_columns(sample.shape[1]), np.inf
    if len(truth) < MIN_HELD_OUT:
        return best
    sample[rows] = np.where(held_out, np.nan, sample[rows])
    for model in _candidates(sample):
        mean, variance = condition(model, sample[rows], np.arange(sample.shape[1]))
        errors = mean[held_out] - truth
        if np.abs(errors).mean() >= WORTHWHILE * least:
            break
        least = np.abs(errors).mean()
        best = model._replace(inflation=max(1.0, float(np.mean(errors**2) / variance[held_out].mean())))
    return best


def _candidates(sample: Array) -> Iterator[CovariateModel]:
    """No factors, then the prominent ones, and more for as long as the residuals show any.

    Missing entries that are read as zeros add noise. It masks the small factors of a nearly collinear table until the
    large ones are taken out.
    """
    factors, scores, residuals = no_factors(sample.shape[1]), np.zeros((len(sample), 0)), sample
    most = most_factors(*sample.shape)
    while True:
        yield CovariateModel(factors, fit_neighbours(residuals, factors.uniqueness))
        rank = scores.shape[1]
        if rank * MIN_GROWTH >= most - rank:
            return
        more = prominent_scores(residuals[rank:], most)[:, : most - rank]
        if more.shape[1] <= rank * MIN_GROWTH:
            return
        factors = fit_factors(sample, np.hstack([scores, more]))
        scores, residuals = take_out(factors, sample)


def _shuffle_and_hold_out(sample: Array) -> tuple[Array, Array]:
    """A copy of the sample with its rows shuffled, and a mask over the observed entries of the first few.

    The draws are made with rows and columns sorted by their content, so they follow them into any order.
    """
    n_rows, n_columns = sample.shape
    squares = np.square(sample)
    np.fmax(squares, 0, out=squares)
    lengths = squares.sum(axis=1, dtype=np.float64)
    generator = np.random.default_rng(0)
    shuffled = sample[generator.permutation(np.argsort(lengths))]
    mask = np.empty((min(n_rows, max(MIN_JUDGING_ROWS, JUDGING_CELLS // n_columns)), n_columns), dtype=bool)
    mask[:, np.argsort(np.einsum("i,ij->j", lengths, squares))] = generator.random(mask.shape) < HELD_OUT_SHARE
    return shuffled, mask & ~np.isnan(shuffled[: len(mask)]) & squares.any(axis=0)
