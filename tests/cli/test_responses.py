"""`regem regress` and `regem predict` with times, limits, levels and counts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from regem import SparseRegressionMixture, load

LEVELS = ["none", "mild", "moderate", "severe"]


@pytest.fixture
def study(regem):
    """study.csv: `days` to an event double with a, and `y` is 2·a plus unit noise."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    time, end = 100 * 2 ** frame["a"] * rng.weibull(2, 200), rng.uniform(50, 400, 200)
    frame["days"], frame["status"] = np.minimum(time, end), np.where(time < end, "dead", "alive")
    frame["y"] = 2 * frame["a"] + rng.normal(size=200)
    frame.to_csv("study.csv", index=False)
    return frame


def slope(result):
    return result["components"][0]["coefficients"]["a"]


def test_a_survival_study_from_the_file_to_its_predictions(regem, study):
    study.loc[0, "status"] = None
    study.to_csv("study.csv", index=False)
    result = regem.json("regress study.csv -t days --event status --drop y --out out")
    X, known = study[list("abc")], study[1:]
    expected = SparseRegressionMixture("auto", family="weibull")
    expected.fit(X[1:], known["days"], censored=known["status"] == "alive")
    assert (result["family"], result["n_rows"]) == ("weibull", 199)
    assert result["n_censored"] == (study["status"] == "alive").sum()
    assert "Column 'status' was read with 'dead' as the event and 'alive' as censored." in result["notes"]
    row = pd.read_csv("out/coefficients.csv").set_index("feature").loc["a"]
    assert row["hazard_ratio"] == pytest.approx(np.exp(-expected.coef_[0, 0] / expected.noise_std_[0]))
    assert row["lower"] < np.log(2) < row["upper"]
    assert 'alt="The survival curves"' in Path("out/report.html").read_text("utf-8")

    study.drop(columns="status").to_csv("new.csv", index=False)
    predicted = regem.csv("predict out new.csv --times 50,365.25")
    np.testing.assert_allclose(predicted["median"], expected.predict_quantiles(X, 0.5))
    survival = predicted[["survival_50", "survival_365.25"]]
    np.testing.assert_allclose(survival, expected.predict_survival(X, [50, 365.25]), atol=1e-9)


def test_a_new_rows_event_helps_to_place_it_as_in_the_fit(regem, study):
    study["days"] *= np.where(np.arange(200) % 3, 1, 30)
    study.to_csv("study.csv", index=False)
    regem("regress study.csv -t days --event status --drop y -k 2 --no-intervals --out out")
    fitted, predicted = pd.read_csv("out/memberships.csv"), regem.csv("predict out study.csv")
    np.testing.assert_allclose(predicted["probability_2"], fitted["probability_2"], atol=1e-9)
    assert (predicted["median_2"] > 10 * predicted["median_1"]).mean() > 0.9


def test_a_floor_and_a_cap_are_the_same_as_cells_that_name_them(regem, study):
    result = regem.json("regress study.csv -t y --columns a,b,c --floor -1 --cap 2 --out out")
    assert (result["family"], result["floor"], result["cap"]) == ("gaussian", -1, 2)
    assert result["n_censored"] == (~study["y"].between(-1, 2)).sum()
    sides = (study["y"] > 2) * 1 - (study["y"] < -1)
    expected = SparseRegressionMixture("auto").fit(study[list("abc")], study["y"].clip(-1, 2), censored=sides)
    assert slope(result) == pytest.approx(expected.coef_[0, 0])
    assert regem.csv("predict out study.csv")["prediction"].between(-1, 2).all()
    cells = study["y"].astype(str).mask(study["y"] < -1, "<-1").mask(study["y"] > 2, "> 2")
    study.assign(y=cells).to_csv("cells.csv", index=False)
    assert slope(regem.json("regress cells.csv -t y --columns a,b,c --out cells")) == pytest.approx(slope(result))
    assert {"<-1", "> 2"} < set(pd.read_csv("cells/memberships.csv")["y"])


def test_ordered_levels_from_parquet_or_from_the_option(regem, study):
    codes = np.digitize(study["y"], [-2, 0, 2])
    table = study[list("abc")].assign(pain=pd.Categorical.from_codes(codes, [*LEVELS, "unused"], ordered=True))
    table.to_parquet("pain.parquet")
    table.to_csv("pain.csv", index=False)
    result = regem.json("regress pain.parquet -t pain -k 1 --out out")
    assert (result["family"], result["levels"], len(result["cutpoints"])) == ("ordinal", LEVELS, 3)
    assert slope(regem.json(f"regress pain.csv -t pain -k 1 --levels {','.join(LEVELS)}")) == pytest.approx(
        slope(result)
    )
    predicted = regem.csv("predict out pain.csv")
    assert (predicted["level"] == table["pain"]).mean() > 0.55
    np.testing.assert_allclose(predicted.filter(like="chance_") @ np.arange(4), predicted["prediction"])
    assert "list them from the lowest with --levels" in regem.error("regress pain.csv -t pain")
    assert "--levels must list every value" in regem.error("regress pain.csv -t pain --levels none,mild")


@pytest.mark.parametrize(
    ("no", "yes", "options", "said"),
    [
        (1, 2, "", "2 counts as yes, and 1 as no"),
        (False, True, "", "1 (true) counts as yes, and 0 (false) as no"),
        ("no", "yes", "", "'yes' counts as yes, and 'no' as no"),
        ("control", "case", "--levels control,case", "'case' counts as yes, and 'control' as no"),
    ],
)
def test_the_summary_says_which_of_two_values_is_yes(regem, study, no, yes, options, said):
    study[list("abc")].assign(y=np.where(study["y"] > 0, yes, no)).to_csv("two.csv", index=False)
    text = " ".join(regem(f"regress two.csv -t y {options}").split())
    assert said in text
    assert f"The chance that y is {said.split()[0]} rises with a" in text


def test_a_matrix_regression_of_two_words_gives_no_chances(regem, study):
    study[list("ab")].assign(y=np.where(study["y"] > 0, "yes", "no")).to_csv("two.csv", index=False)
    assert "y is 0 for 'no' and 1 for 'yes'." in " ".join(regem("regress two.csv -t y -k 1 --shape 1x2 -o out").split())
    assert list(regem.csv("predict out two.csv")) == ["row", "y", "prediction"]


def test_the_family_is_chosen_by_default_and_can_be_overruled(regem, study):
    rng = np.random.default_rng(0)
    counts = study[list("abc")].assign(y=rng.poisson(rng.gamma(2, 3 * 2 ** study["a"])))
    counts.assign(c=counts["c"].mask(counts["b"] > 1)).to_csv("counts.csv", index=False)
    text = " ".join(regem("regress counts.csv -t y -k 1").split())
    assert "The family is negative_binomial, chosen from gaussian, poisson and negative_binomial" in text
    assert "Name another with --family." in text
    assert regem.json("regress counts.csv -t y -k 1 --family poisson")["family"] == "poisson"


def test_frequencies_count_rows_and_weights_never_do(regem, study):
    study.assign(n=5).to_csv("study.csv", index=False)
    command = "regress study.csv -t y --columns a,b,c -k 1 --penalty none"
    plain = regem.json(command)["log_likelihood"]
    assert regem.json(f"{command} --weights n")["log_likelihood"] == pytest.approx(plain)
    assert regem.json(f"{command} --frequencies n --out out")["log_likelihood"] == pytest.approx(5 * plain)
    assert "The rows stand for 1,000 observations." in load("out/model.npz").summary()


def test_clusters_count_copies_once_and_frequencies_in_full(regem, blobs):
    pd.concat([blobs, blobs[:30]]).to_csv("copies.csv", index=False)
    assert "Copies: 30 rows." in regem("cluster copies.csv -k 2")
    blobs.assign(n=3).to_csv("table.csv", index=False)
    assert "The rows stand for 300 observations." in regem("cluster table.csv -k 2 --frequencies n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-t y --event status", "Column 'y' (--target) must hold times above 0, but has one that is not at line"),
        ("-t days --event a", "Column 'a' (--event) must have two values, but has 200"),
        ("-t days --event status=lost", "has no value 'lost'"),
        ("-t days --event days", "name the same column"),
        ("-t days --event status --family poisson", "(--event) belongs to --family gaussian or --family weibull"),
        ("-t days --event status --columns a,b --shape 1x2", "A censored response cannot be used with matrix"),
        ("-t days --event status --floor 200", "censored from both sides"),
        ("-t y --floor 100", "The censoring of column 'y' marks every row as censored"),
        ("-t y --floor 1 --cap 1", "--floor must be below --cap"),
        ("-t status --cap 1", "need numbers"),
        ("-t y --weights days --frequencies days", "either --weights or --frequencies"),
        ("-t y --frequencies a", "Column 'a' (--frequencies) has a negative value at line"),
    ],
)
def test_what_cannot_be_fitted(regem, study, options, message):
    assert message in regem.error(f"regress study.csv {options}")
