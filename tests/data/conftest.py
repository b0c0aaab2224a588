import pytest
from sklearn.base import BaseEstimator

from regem.data import arithmetic, design, lines, storage
from regem.estimators.matrix import validate_matrix


@pytest.fixture
def read():
    """X's storage, as an estimator gets it."""
    return lambda X: validate_matrix(BaseEstimator(), X, reset=True)


@pytest.fixture
def tiny_limits(monkeypatch):
    """Small matrices take the paths of large ones: several blocks, no standardised copy, streamed working sets."""
    for module, name, value in [
        (design, "SMALL_ENTRIES", 0),
        (storage, "BLOCK_ENTRIES", 500),
        (storage, "NEARBY_ENTRIES", 100),
        (storage, "LEAST_RUN", 30),
        (storage, "PIECE_ENTRIES", 1),
        (arithmetic, "PIECE_ENTRIES", 1),
        (lines, "CONVERTED_ENTRIES", 0),
    ]:
        monkeypatch.setattr(module, name, value)
