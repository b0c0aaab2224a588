import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from regem.engine.agreement import LEFT_OUT, agreement, co_membership, subsamples


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), found=st.integers(1, 4))
def test_counts_agree_with_a_walk_over_all_pairs(seed, found):
    generator = np.random.default_rng(seed)
    reference = np.arange(18) % 3
    held = np.array(list(subsamples(np.arange(18), 14, 6, generator)))
    labellings = np.where(held, generator.integers(found, size=held.shape), LEFT_OUT)
    result = agreement(reference, labellings, 3)

    both = held[:, :, None] & held[:, None, :] & ~np.eye(18, dtype=bool)
    joined = both & (labellings[:, :, None] == labellings[:, None, :])
    expected = both & (reference[:, None] == reference)
    members = np.eye(3)[reference]
    assert_allclose(result.together, (members.T @ joined.sum(0) @ members) / (members.T @ both.sum(0) @ members))
    overlaps = (joined & expected).sum(2) / np.maximum((joined | expected).sum(2), 1)
    assert_allclose(result.rows, overlaps.sum(0) / held.sum(0))
    indices = [
        adjusted_rand_score(reference[mask], labels[mask]) for mask, labels in zip(held, labellings, strict=True)
    ]
    assert_allclose(result.subsamples, indices, atol=1e-12)
    paired = both.any(axis=0)
    assert_allclose(co_membership(labellings)[paired], joined.sum(0)[paired] / both.sum(0)[paired])


def test_subsamples_hold_whole_units_and_draw_each_about_equally():
    units = np.repeat(np.arange(10), 3)
    masks = np.array(list(subsamples(units, 7, 9, np.random.default_rng(0)))).reshape(9, 10, 3)
    assert (masks == masks[:, :, :1]).all()
    assert (masks[:, :, 0].sum(axis=1) == 7).all()
    assert np.ptp(masks.sum(axis=0)) <= 1


def test_rows_that_never_meet_have_no_share():
    matrix = co_membership(np.array([[0, LEFT_OUT, 0], [LEFT_OUT, 1, 0]]))
    assert_allclose(matrix, [[1, np.nan, 1], [np.nan, 1, 0], [1, 0, 1]])
