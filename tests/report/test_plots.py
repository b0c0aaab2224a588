import io

import numpy as np
import pytest
from matplotlib import pyplot, rc_context
from matplotlib.figure import Figure

import regem
from regem import report
from regem.report.plots.style import MOST_POINTS


@pytest.fixture
def ax():
    return Figure().add_subplot()


def points(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines if not line.get_label().startswith("_")}


def tick_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_without_axes_a_plot_makes_its_own_figure(lines):
    ax = report.plot_convergence(lines.fitted)
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)
    history = lines.fitted.history_["log_likelihood"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), history - history[-1])


@pytest.mark.parametrize("per_sd", [True, False])
def test_coefficients_and_intervals_stand_beside_their_names(lines, ax, per_sd):
    assert report.plot_coefficients(lines.fitted, lines.inference, per_sd=per_sd, ax=ax) is ax
    assert tick_names(ax)[:2] == ["age", "dose"]
    units = lines.fitted.covariates_.scale[[1, 0]] if per_sd else 1
    values, places = points(ax)["Component 1"][:2].T
    np.testing.assert_allclose(values, lines.fitted.coef_[0, [1, 0]] * units)
    bars = np.array(ax.collections[0].get_segments())[:2]
    np.testing.assert_allclose(bars[:, 0], np.column_stack([lines.inference.lower[0, [1, 0]] * units, places]))
    np.testing.assert_allclose(bars[:, 1, 0], lines.inference.upper[0, [1, 0]] * units)


def test_every_component_gets_a_place_among_few_columns(lines, ax):
    assert tick_names(report.plot_coefficients(lines.fitted, max_features=2, ax=ax)) == ["age", r"\$x\$"]


def test_names_are_never_read_as_mathematics(lines, ax):
    names = ["$x$", r"$\frac$", r"a\$b$", "<b>x", "e", "f"]
    report.plot_coefficients(lines.fitted, feature_names=names, ax=ax)
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert all(f">{name}</text>" in svg.getvalue() for name in [*names[:3], "&lt;b&gt;x"])


def test_an_outlier_does_not_squash_the_fit(lines, ax):
    drawn = points(report.plot_fit(lines.fitted, lines.X, lines.y, ax=ax))
    assert len(drawn["Off the scale"]) == 1
    assert ax.get_ylim()[1] < 30
    assert np.abs(np.diff(drawn["Component 2"])).max() < 0.5
    assert sum(map(len, drawn.values())) == 200


def test_one_column_is_drawn_with_its_lines_and_many_rows_are_sampled(ax):
    rng = np.random.default_rng(0)
    X, rare = rng.normal(size=(100_000, 1)), np.arange(100_000) < 60
    y = np.where(rare, 20 - X[:, 0], X[:, 0]) + rng.normal(0, 0.1, 100_000)
    fitted = regem.SparseRegressionMixture(init=rare[:200]).fit(X[:200], y[:200])
    drawn = points(report.plot_fit(fitted, X, y, ax=ax))
    assert ax.get_xlabel() == "x0"
    assert len(drawn["Component 1"]) <= MOST_POINTS
    assert len(drawn["Component 2"]) == 60
    assert np.polyfit(*ax.lines[1].get_xydata().T, 1) == pytest.approx([-1, 20], abs=0.05)


def test_the_area_of_a_component_is_its_total_probability(lines, ax):
    report.plot_memberships(lines.fitted, lines.X, lines.y, ax=ax)
    x, y = ax.collections[1].get_paths()[0].vertices.T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    assert area == pytest.approx(lines.fitted.posterior(lines.X, lines.y)[:, 1].sum())


def test_clusters_lie_apart_along_the_first_axis(blobs, ax):
    drawn = points(report.plot_clusters(blobs.fitted, blobs.X, ax=ax))
    assert drawn["Cluster 1"][:, 0].max() + 4 < drawn["Cluster 2"][:, 0].min()


def test_a_known_batch_is_taken_out_of_the_picture(blobs, ax):
    batch = np.where(np.arange(100) % 2, "a", "b")
    X = blobs.X + 30 * (batch == "a")[:, None] * np.eye(12)[0]
    fitted = regem.SparseGaussianMixture().fit(X, covariates=batch)
    drawn = points(report.plot_clusters(fitted, X, covariates=batch, ax=ax))
    assert drawn["Cluster 1"].std(axis=0).max() < 2


def test_the_heat_map_has_each_clusters_markers_in_a_block(blobs, ax):
    report.plot_markers(blobs.fitted, blobs.X[::-1], ax=ax)
    assert tick_names(ax) == ["g2", "g0", "g1"]
    signs = np.sign(ax.images[0].get_array())
    assert signs[:, 60:].mean(axis=1).tolist() == [-1, 1, 1]


def test_a_matrix_is_centred_on_zero_on_a_shared_scale(matrices, ax):
    (image,) = report.plot_matrix(matrices.fitted, 1, ax=ax).images
    np.testing.assert_array_equal(image.get_array(), matrices.fitted.coef_[1])
    assert -image.norm.vmin == image.norm.vmax == np.abs(matrices.fitted.coef_).max()


def test_the_choice_marks_the_supported_numbers(lines, blobs, ax):
    assert points(report.plot_selection(lines.fitted, ax=ax))["Supported"][:, 0].tolist() == [1, 2]
    drawn = points(report.plot_selection(blobs.fitted, ax=Figure().add_subplot()))
    assert drawn["Supported"].tolist() == [[2, blobs.fitted.selection_["separation"][1]]]


def test_with_nothing_to_show_a_plot_says_so(noise, ax):
    report.plot_coefficients(regem.SparseRegressionMixture(1, penalty="mcp").fit(noise.X, noise.y), ax=ax)
    report.plot_markers(regem.SparseGaussianMixture("auto").fit(noise.X), noise.X, ax=ax)
    assert [text.get_text()[:10] for text in ax.texts] == ["No column ", "No feature"]


def test_a_plot_refuses_what_it_cannot_show(lines, blobs, matrices, ax):
    for error, message, plot, arguments in [
        (TypeError, "Use plot_markers", report.plot_coefficients, [blobs.fitted]),
        (TypeError, "Use plot_matrix", report.plot_coefficients, [matrices.fitted]),
        (TypeError, "not a SparseRegressionMixture", report.plot_clusters, [lines.fitted, lines.X]),
        (TypeError, "not a SparseRegressionMixture", report.plot_matrix, [lines.fitted]),
        (TypeError, "use plot_clusters", report.plot_fit, [blobs.fitted, blobs.X, None]),
        (ValueError, "component must be an integer from 0 to 1", report.plot_matrix, [matrices.fitted, 2]),
        (ValueError, "n_components='auto'", report.plot_selection, [matrices.fitted]),
        (ValueError, "requires y", report.plot_memberships, [lines.fitted, lines.X]),
        (ValueError, "inference has shape", report.plot_coefficients, [lines.fitted, lines.inference.difference()]),
    ]:
        with pytest.raises(error, match=message):
            plot(*arguments, ax=ax)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_too_few_rows_give_a_plot_and_no_numpy_warning(noise, ax):
    fitted = regem.SparseRegressionMixture("auto").fit(noise.X[:2, :4], noise.y[:2])
    assert report.plot_selection(fitted, ax=ax).get_ylabel() == "Gain in score"
    one_cluster = regem.SparseGaussianMixture(1).fit(noise.X)
    assert report.plot_clusters(one_cluster, noise.X[:1], ax=Figure().add_subplot()).get_ylabel() == "Row"
