import numpy as np
import pandas as pd
import pytest
from panels import panel

from regem import SparseRegressionMixture, report

DATA = panel(n_columns=4)
FRAME = pd.DataFrame(DATA.X, columns=["week", "weight", "dose", "age"])
Y = DATA.response(1, 0.5)
COMMAND = "regress visits.csv --target y --groups patient -k 1 --penalty mcp"


@pytest.fixture(autouse=True)
def visits(tmp_path):
    frame = FRAME.assign(patient=[f"p{subject}" for subject in DATA.subjects], y=Y)
    frame.to_csv(tmp_path / "visits.csv", index=False)
    frame.assign(y=frame["y"].where(frame["week"] < 4)).to_csv(tmp_path / "ongoing.csv", index=False)


def test_groups_are_enough_and_the_results_speak_of_subjects(regem, tmp_path):
    text = regem(f"{COMMAND} --out results")
    assert "80 subjects (400 rows)" in text
    assert "slope of week" in text
    assert "trajectories" in (tmp_path / "results" / "report.html").read_text("utf-8")
    table, later = regem.csv("predict results ongoing.csv"), FRAME["week"] >= 4
    assert (table["forecast"].notna() == later).all()
    assert np.std((table["forecast"] - Y)[later]) < 0.6 * np.std((table["prediction"] - Y)[later])


@pytest.mark.parametrize(
    ("words", "expected"), [("none", None), ("intercept", ["(intercept)"]), ("dose", ["(intercept)", "dose"])]
)
def test_random_overrules_the_choice(regem, words, expected):
    result = regem.json(f"{COMMAND} --random {words}")
    assert result.get("random_effects") == expected
    assert result["subjects"] == [80]


def test_a_slope_on_a_constant_trait_is_refused_by_name(regem):
    assert "--random names column 'age', which never varies" in regem.error(f"{COMMAND} --random age")


def test_the_mean_curve_is_the_fitted_one_even_where_the_highest_subjects_leave_early():
    from matplotlib.figure import Figure

    stays = (DATA.X[:, 1] < 0) | (FRAME["week"] < 2.5)
    X, y, groups = FRAME[stays], Y[stays] - 0.5 * DATA.X[stays, 2], DATA.subjects[stays]
    fit = SparseRegressionMixture(1, penalty="mcp").fit(X, y, groups=groups)
    ax = report.plot_trajectories(fit, X, y, groups=groups, ax=Figure().add_subplot())
    assert ax.get_xlabel() == "week"
    assert len(ax.collections[0].get_paths()) == np.unique(groups).size
    assert np.polyfit(*ax.lines[-1].get_data(), 1)[0] == pytest.approx(fit.coef_[0, 0], abs=0.01)
