import copy
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import regem
from regem.summary.words import all_shown, number, percent, shown, side_by_side


def prose(fitted, **options):
    return " ".join(fitted.summary(**options).split())


def test_a_mixture_opens_with_its_finding_and_gives_each_component(lines):
    text, sizes = prose(lines.fitted, target="growth"), np.bincount(lines.fitted.labels_)
    assert text.startswith("The 200 rows fall into 2 subgroups")
    assert f"Component 1: {sizes[0]} rows" in text
    assert "growth rises with <b>x, and falls with $x$." in text
    assert f"noise {lines.fitted.noise_std_[1]:#.3g}" in text
    assert "Outliers: 1 (0.5%)" in text
    assert "The fit converged" in text
    assert "Caution" not in text


def test_columns_are_ranked_by_effect_and_not_by_their_units(lines):
    assert "y rises with age and dose." in prose(lines.fitted)
    slope, effect = prose(lines.fitted).partition("per SD age ")[2].split()[:2]
    assert [float(slope), float(effect)] == pytest.approx([0.001, lines.X["age"].std() / 1000], rel=0.02)


def test_clusters_have_sizes_markers_and_missing_values(blobs):
    text = prose(blobs.fitted)
    assert "Cluster 2: 40 rows (40%) It is high in g0 and g1, and low in g2." in text
    assert "differ in 3 of the 12 features" in text
    assert "Missing: 10 values (0.8%) in 1 column: g5 (10%)." in text


def test_matrices_have_ranks_and_a_given_number_is_called_untested(matrices):
    text = prose(matrices.fitted)
    assert text.count("(rank 1)") == 2
    assert re.search(f"on their rows? {np.abs(matrices.fitted.left_factors_[0][:, 0]).argmax() + 1}[, ]", text)
    assert "was given, not tested" in text


def test_noise_has_no_groups_and_no_features(noise):
    assert prose(regem.SparseGaussianMixture("auto").fit(noise.X)).startswith("No clusters were found in the 80 rows.")
    text = prose(regem.SparseRegressionMixture("auto", penalty="mcp").fit(noise.X, noise.y))
    assert text.startswith("The 80 rows are too few to tell whether there are subgroups")
    assert "No column passed the threshold for selection. The strongest is" in text


def test_identical_copies_are_one_component(lines):
    fitted = copy.deepcopy(lines.fitted)
    fitted._publish(fitted.fitted_._components(np.array([0, 1, 0]), np.array([0.5, 1, 0.5])))
    fitted.labels_[:50] = 2
    text = prose(fitted)
    assert "Components 1 and 3 are identical copies" in text
    assert f"Component 1: {(fitted.labels_ != 1).sum()} rows" in text
    assert "Component 3:" not in text


def test_one_shrunk_regression_with_missing_values():
    data = regem.datasets.make_missing_covariates(100, 10)
    text = prose(regem.MissingCovariateRegression(penalty="l1", alpha=0.1).fit(data.X, data.y))
    assert "with no search for subgroups" in text
    assert f"Missing: {np.isnan(data.X).sum()} values" in text
    assert "The fit is shrunk" in text


def test_gates_say_which_component_a_column_favours():
    data = regem.datasets.make_regression_mixture(400, 20, gating=3.0)
    (gate,) = np.flatnonzero(data.gating_coef.any(axis=0))
    fitted = regem.SparseRegressionMixture(gating_features=[gate]).fit(data.X, data.y)
    favoured = np.bincount(fitted.labels_[data.X[:, gate] > 1]).argmax()
    assert f"Component {favoured + 1} is likelier with higher x{gate}." in prose(fitted)


def test_counts_have_rate_ratios():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    fitted = regem.SparseRegressionMixture(1, family="poisson").fit(X, rng.poisson(5 * 2 ** X[:, 0]))
    header, row = [line.split() for line in fitted.summary().splitlines() if line.startswith("    ")]
    assert header[-2:] == ["rate", "ratio"]
    assert float(row[-1]) == pytest.approx(2, abs=0.1)


def test_a_fit_that_did_not_converge_says_so_first(lines):
    with pytest.warns(ConvergenceWarning):
        fitted = regem.SparseRegressionMixture(max_iter=1).fit(lines.X, lines.y)
    assert fitted.summary().split("\n\n")[1].startswith("Caution: The fit did not converge")


def test_a_saved_model_has_the_same_summary(blobs, tmp_path):
    regem.save(blobs.fitted, tmp_path / "model.npz")
    assert repr(regem.load(tmp_path / "model.npz").summary()) == blobs.fitted.summary()


def test_bad_calls_name_their_cause(lines):
    with pytest.raises(NotFittedError):
        regem.SparseGaussianMixture().summary()
    with pytest.raises(ValueError, match="2 names, but the model has 6"):
        lines.fitted.summary(["a", "b"])


@settings(derandomize=True, max_examples=50)
@given(st.floats(-1e30, 1e30))
def test_a_number_keeps_three_digits(value):
    assert float(number(value).replace(",", "")) == pytest.approx(value, rel=0.0051, abs=0)


def test_numbers_that_are_compared_show_their_difference():
    assert side_by_side(37.012, 37.046) == ("37.012", "37.046")
    assert side_by_side(1.2345, 20.1) == ("1.23", "20.1")


def test_a_share_is_never_rounded_to_none_or_all():
    shares = [0, 1e-5, 0.004, 0.5, 0.996, 0.99999, 1]
    assert list(map(percent, shares)) == ["0%", "under 0.1%", "0.4%", "50%", "99.6%", "over 99.9%", "100%"]


def test_names_are_short_distinct_and_free_of_controls():
    assert shown("a\x1b[2J\nb") == "a [2J b"
    assert all_shown(["x" * 20 + "1", "x" * 20 + "2"], 7) == ["xxx…xx1", "xxx…xx2"]
    assert all_shown(["xxxxx1xxxxx", "xxxxx2xxxxx"], 7) == ["xxxxx1xxxxx", "xxxxx2xxxxx"]
