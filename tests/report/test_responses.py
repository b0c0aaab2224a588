"""The summary, the plots and the page for each kind of response."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import regem
from regem import report
from regem.families import Gaussian
from regem.report.page import render
from regem.report.plots.survival import kaplan_meier

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RNG = np.random.default_rng(0)
X, NOISE, SECOND = RNG.normal(size=(300, 4)), RNG.normal(size=300), np.arange(300) % 3 == 0
Y = 2 * X[:, 0] + NOISE
TIME, END = np.exp(np.where(SECOND, 3 - X[:, 1], X[:, 0])) * RNG.weibull(3, 300), RNG.lognormal(3, 1, 300)
TIMES = {"y": np.minimum(TIME, END), "censored": TIME > END}


def fit(y, n_components=1, family="gaussian", X=X, **arguments):
    return regem.SparseRegressionMixture(n_components, family=family).fit(X, y, **arguments)


def prose(fitted):
    return " ".join(fitted.summary().split())


def table_row(fitted):
    """The first row of the summary's first table, by its headings."""
    header, row, *_ = (line.strip().split("   ") for line in fitted.summary().splitlines() if line.startswith("    "))
    return dict(zip(*([cell.strip() for cell in line if cell] for line in (header, row)), strict=True))


@pytest.fixture(scope="module")
def survival():
    return fit(n_components=2, family="weibull", **TIMES)


def test_times_have_events_and_both_ratios(survival):
    row, slope = table_row(survival), survival.coef_[0, 0]
    assert float(row["time ratio"]) == pytest.approx(np.exp(slope), rel=0.01)
    assert float(row["hazard ratio"]) == pytest.approx(np.exp(-slope / survival.noise_std_[0]), rel=0.01)
    assert f"with {(TIME <= END).sum()} events and {(TIME > END).sum()} censored rows." in prose(survival)


def test_kaplan_meier_is_scipys_and_a_weight_repeats_a_row():
    times, events, weights = TIMES["y"].round(), TIME <= END, np.arange(300) % 3
    repeated = stats.CensoredData.right_censored(np.repeat(times, weights), np.repeat(~events, weights))
    expected = stats.ecdf(repeated).sf
    np.testing.assert_allclose(kaplan_meier(times, events, weights), [expected.quantiles, expected.probabilities])


def test_each_fitted_curve_follows_its_kaplan_meier_curve(survival):
    lines = report.plot_survival(survival, X, **TIMES, ax=Figure().add_subplot()).lines
    for steps, curve in (lines[:2], lines[2:4]):
        times, shares = steps.get_xydata().T
        assert np.abs(np.interp(times, *curve.get_xydata().T) - shares).max() < 0.12
    assert np.interp(5, *lines[3].get_xydata().T) > np.interp(5, *lines[1].get_xydata().T) + 0.5
    assert "Its own outcome helped to place it" in render(
        survival, X, TIMES["y"], row_arguments={"censored": TIME > END}
    )
    with pytest.raises(ValueError, match="without censored"):
        report.plot_survival(survival, X, TIMES["y"])


def test_a_censored_row_is_hollow(survival):
    ax = report.plot_fit(survival, X, **TIMES, ax=Figure().add_subplot())
    assert sum(len(line.get_xdata()) for line in ax.lines if line.get_markerfacecolor() == "none") == (TIME > END).sum()
    assert ax.get_yscale() == "log"


def test_a_component_with_no_event_shows_no_level():
    times = np.where(SECOND, 1000 + NOISE, np.exp(X[:, 0] + 0.3 * NOISE))
    fitted = regem.SparseRegressionMixture(family="weibull", init=SECOND).fit(X, times, censored=SECOND)
    assert report.plot_fit(fitted, X, times, censored=SECOND, ax=Figure().add_subplot()).get_ylim()[1] < 3000
    text = prose(fitted)
    assert "Component 2 has no event" in text
    assert text.count("intercept") == text.count("median") == 1


def test_zeros_below_a_floor_have_no_intercept_and_no_interval():
    y = (10 + Y) * ~SECOND
    fitted = fit(y, "auto")
    assert "Component 2 is the rows where y is exactly 0." in prose(fitted)
    assert prose(fitted).count("intercept") == 1
    ax = report.plot_coefficients(fitted, regem.infer(fitted, X, y), ax=Figure().add_subplot())
    assert ax.get_xlim()[1] < 3


def test_a_limit_comes_with_the_scale_of_the_slopes():
    text = prose(fit(np.minimum(Y, 1)))
    assert f"y is held at a cap of 1 ({(Y >= 1).sum()} rows). Slopes are on the uncensored scale" in text


def test_a_floor_does_not_hide_other_censoring():
    caps = np.where(SECOND, 2, 3)
    text = prose(fit(np.clip(Y, -1, caps), censored=(caps < Y) * 1 - (Y < -1)))
    assert f"a floor of -1 ({(Y < -1).sum()} rows)" in text
    assert f"the true value is above it in {(caps < Y).sum()} rows." in text


def test_overdispersed_counts_have_their_dispersion():
    rng = np.random.default_rng(0)
    fitted = fit(rng.poisson(rng.gamma(2, 3 * 2 ** X[:, 0])), family="negative_binomial")
    assert f"Dispersion {fitted.noise_std_[0] ** 2:.3f} (theta" in prose(fitted)
    assert float(table_row(fitted)["rate ratio"]) == pytest.approx(2, abs=0.2)


def test_levels_are_named_in_the_summary_and_on_the_axis():
    y = pd.cut(Y, [-np.inf, -1, 1, np.inf], labels=["low", "$mid$", "high"])
    fitted = fit(y)
    assert "3 ordered levels: 'low' < '$mid$' < 'high'." in prose(fitted)
    assert float(table_row(fitted)["odds ratio"]) == pytest.approx(np.exp(fitted.coef_[0, 0]), rel=0.01)
    ax = report.plot_fit(fitted, X, y, ax=Figure().add_subplot())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["low", r"\$mid\$", "high"]


def test_rows_with_one_fitted_value_have_one_mean_however_they_are_sorted():
    y = np.sort(NOISE > 0) * 1.0
    treated = (y + X[:, 0] > 0.5)[:, None] * 1.0
    ax = report.plot_fit(fit(y, X=treated), treated, y, ax=Figure().add_subplot())
    (means,) = [line.get_ydata() for line in ax.lines if line.get_label() == "Mean of rows"]
    np.testing.assert_allclose(means, [y[treated[:, 0] == value].mean() for value in (0, 1)])


@pytest.mark.parametrize(("no", "yes", "named"), [(1, 2, "2"), (False, True, "1 (true)"), ("no", "yes", "'yes'")])
def test_two_values_say_which_is_yes(no, yes, named):
    assert f"{named} counts as yes" in prose(fit(np.where(Y > 0, yes, no)))


def test_the_strongest_column_is_shown_when_none_passes():
    wide = np.random.default_rng(1).normal(size=(300, 200))
    fitted = regem.SparseRegressionMixture(1, penalty="mcp").fit(wide, NOISE)
    j = np.abs([np.corrcoef(column, NOISE)[0, 1] for column in wide.T]).argmax()
    line = stats.linregress(wide[:, j], NOISE)
    lower, _, upper = prose(fitted).partition("95% interval ")[2].partition(")")[0].split()
    assert f"No column passed the threshold for selection. The strongest is x{j}:" in prose(fitted)
    assert [float(lower), float(upper)] == pytest.approx(line.slope + np.array([-1.96, 1.96]) * line.stderr, abs=0.02)


def test_copies_and_replicates_are_said_to_count_once():
    assert "Copies: 100 rows." in prose(fit(np.r_[Y, Y[:100]], X=np.r_[X, X[:100]]))
    assert "replicate measurements of 100 samples" in prose(fit(Y[:100].repeat(3), groups=np.arange(300) // 3))
    assert "counted once" not in prose(fit(Y))


def test_a_family_from_outside_is_summarised_by_its_interface():
    @dataclass(frozen=True)
    class Rooted(Gaussian):
        name = "rooted"
        link = "square root"

    fitted = fit(Y, family=Rooted())
    assert "the change in y on the square root scale" in prose(fitted)
    assert "y rises with x0" in render(fitted, X, Y)


@pytest.mark.parametrize("y", [np.full(300, 3.0), np.r_[1e9, Y[1:]], (X[:, 0] > 0) * 1.0, np.r_[5.0, np.zeros(299)]])
@pytest.mark.parametrize("family", ["gaussian", "auto"])
def test_no_numpy_warning_leaks_from_a_page(y, family):
    assert "How the fit was reached" in render(fit(y, "auto", family), X, y)
