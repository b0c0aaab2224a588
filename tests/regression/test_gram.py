import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from regem.regression.gram import weighted_grams


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(1, 1200), st.integers(1, 11), st.integers(1, 3))
def test_grams_are_the_weighted_products(n_rows, width, count):
    rng = np.random.default_rng(n_rows)
    columns, weights = rng.normal(size=(width, n_rows)), rng.random((count, n_rows))
    np.testing.assert_allclose(weighted_grams(columns, weights), (columns * weights[:, None]) @ columns.T, atol=1e-10)
