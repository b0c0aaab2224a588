"""`regem regress`, and `regem predict` with its models."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from regem import SparseRegressionMixture, load, save
from regem.summary.words import interval

TRUTH = np.where(np.arange(200) % 5 < 3, 1, 2)


def test_from_an_untidy_table_to_results_and_predictions(regem, lines):
    table = lines.rename(columns={"a": "=1+1", "b": "<b>x"})
    table.loc[3, "y"] = np.nan
    Path("table.csv").write_text("Our trial\n\n" + table.to_csv(sep=";", decimal=",", index=False))
    result = regem.json("regress table.csv --target Y --out out")
    assert (result["n_components"], result["n_rows"], result["selected"][:2]) == (2, 199, ["=1+1", "<b>x"])
    np.testing.assert_allclose(result["weights"], [0.6, 0.4], atol=0.03)
    assert "Left out of the fit for having no response: 1 row." in result["notes"]

    coefficients = pd.read_csv("out/coefficients.csv").set_index(["component", "feature"])
    assert coefficients["coefficient"][1, "'=1+1"] == pytest.approx(3, abs=0.1)
    assert coefficients["coefficient"][2, "<b>x"] == pytest.approx(-2, abs=0.1)
    assert coefficients["lower"][2, "<b>x"] < -2 < coefficients["upper"][2, "<b>x"]
    differences = pd.read_csv("out/differences.csv").set_index("feature")
    assert differences["estimate"]["<b>x"] == pytest.approx(2, abs=0.1)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page
    memberships = pd.read_csv("out/memberships.csv")
    assert memberships["name"].tolist() == lines["name"].tolist()
    assert memberships["component"].isna().tolist() == [row == 3 for row in range(200)]
    assert (memberships["component"] == TRUTH).mean() > 0.9

    with_response = regem.csv("predict out table.csv")
    table.drop(columns="y").iloc[:, ::-1].to_parquet("new.parquet")
    regem("predict out/model.npz new.parquet --out predicted.csv")
    np.testing.assert_allclose(pd.read_csv("predicted.csv")["prediction"], with_response["prediction"])
    np.testing.assert_allclose(with_response["prediction_1"], 3 * lines["a"], atol=0.3)
    np.testing.assert_allclose(with_response["probability_1"], memberships["probability_1"])


def test_one_component_with_missing_values_is_the_missing_covariate_regression(regem, lines):
    lines.assign(y=3 * lines["a"] + 0.1 * lines.pop("f"), a=lines["a"].mask(TRUTH == 2)).to_parquet(
        "incomplete.parquet"
    )
    result = regem.json("regress incomplete.parquet --target y --components 1 --out out")
    assert (result["model"], result["selected"]) == ("MissingCovariateRegression", ["a"])
    assert result["n_missing"] == 80
    assert "missing" in regem("regress incomplete.parquet --target y")
    std = regem.csv("predict out incomplete.parquet")["std"]
    assert std[TRUTH == 2].min() > 10 * std[TRUTH == 1].max()


def test_the_levels_of_a_category_enter_together(regem, lines):
    site = np.array(["north", "south", "west", "north"] * 49 + ["North", "south", "west", "north"])
    lines.assign(site=site, y=2.0 * (site == "west") + 0.3 * lines.pop("f")).to_csv("sites.csv", index=False)
    result = regem.json("regress sites.csv --target y -k 1 --keep c")
    assert result["selected"] == ["c", "site"]
    assert "In 'site', other spellings of a value were counted with it: 'North'." in result["notes"]
    assert list(result["components"][0]["coefficients"]) == ["c", "site=south", "site=west"]


def test_options_reach_the_estimator(regem):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["dose", "x", "off"])
    frame["centre"], frame["n"], frame["w"] = np.arange(120) // 4, 40, rng.integers(1, 3, 120)
    frame["start"] = np.where(frame["centre"] % 3, "high", "low")
    frame["y"] = rng.binomial(40, 1 / (1 + np.exp(2 * (frame["start"] == "low") - frame["dose"] - frame["off"])))
    frame.to_csv("trial.csv", index=False)
    command = "regress trial.csv -t y --trials n --groups centre --weights w --offset off --shared dose --penalty none"
    result = regem.json(f"{command} --init start --out out")
    expected = SparseRegressionMixture(
        2, family="binomial", penalty=None, shared_features=["dose"], init=frame["start"]
    )
    expected.fit(frame[["dose", "x"]], frame["y"], frame["w"], groups=frame["centre"], trials=40, offset=frame["off"])
    np.testing.assert_allclose(load("out/model.npz").coef_, expected.coef_, rtol=1e-6)
    again = regem.json(f"{command} --drop start --init-model out")
    assert again["log_likelihood"] == pytest.approx(result["log_likelihood"], abs=0.01)
    np.testing.assert_allclose(
        regem.csv("predict out trial.csv")["prediction"],
        expected.predict(frame[["dose", "x"]], trials=40, offset=frame["off"]),
        rtol=1e-5,
    )


def test_a_response_of_two_words_is_binomial(regem, lines):
    lines.assign(y=np.where(lines["a"] + lines.pop("f") > 0, "yes", "no")).to_csv("answers.csv", index=False)
    result = regem.json("regress answers.csv -t y --out out")
    assert (result["n_components"], load("out/model.npz").family_) == (1, "binomial")
    assert result["components"][0]["coefficients"]["a"] > 1


def test_gating_tells_the_component_of_a_row_without_a_response(regem, lines):
    lines["c"] += 3 * (TRUTH == 1)
    lines.to_csv("lines.csv", index=False)
    regem("regress lines.csv -t y -k 2 --gating c --out out")
    slopes = pd.read_csv("out/gating.csv").query("feature == 'c'").set_index("component")["coefficient"]
    assert slopes[1] - slopes[2] > 1
    lines.drop(columns="y").to_csv("new.csv", index=False)
    assert ((regem.csv("predict out new.csv")["prior_1"] > 0.5) == (TRUTH == 1)).mean() > 0.85


def test_gates_are_found_unless_they_are_turned_off_and_can_stay_out_of_the_regressions(regem, lines):
    lines["c"] += 3 * (TRUTH == 1)
    lines.to_csv("lines.csv", index=False)
    assert regem.json("regress lines.csv -t y")["selected"] == ["a", "b", "c"]
    assert regem.json("regress lines.csv -t y --no-gating")["selected"] == ["a", "b"]
    result = regem.json("regress lines.csv -t y -k 2 --gating-only c --penalty none")
    assert "c" in result["selected"]
    assert [set(component["coefficients"]) for component in result["components"]] == [set("abdef")] * 2
    assert "leaves 'c' out of the regressions" in regem.error("regress lines.csv -t y --gating-only c --keep c")
    assert "--no-gating cannot" in regem.error("regress lines.csv -t y --gating c --no-gating")


def test_a_kept_column_comes_first_with_its_interval_in_each_subgroup(regem, lines):
    text = " ".join(regem("regress lines.csv -t y --keep b --out out").split())
    assert text.index("Kept in the model: b") < text.index("Component 1:")
    table = pd.read_csv("out/coefficients.csv").set_index(["feature", "component"])
    for component in (1, 2):
        bounds = table.loc[("b", component), ["lower", "upper"]]
        assert f"in component {component} (95% interval {interval(*bounds)})" in text
    assert table.loc["(intercept)", "std_error"].between(0.01, 0.04).all()
    assert "interval" not in regem("regress lines.csv -t y --keep b --no-intervals")


def test_the_report_profiles_the_columns_that_were_copied(regem, lines):
    later = np.where(np.arange(200) < 10, np.nan, np.where(TRUTH == 1, 7.0, 2.0))
    lines.assign(later=later, stage=np.where(TRUTH == 1, "<b>I", "II"), number=range(200)).to_csv(
        "lines.csv", index=False
    )
    regem("regress lines.csv -t y --id later,stage,number --out out")
    chapter = Path("out/report.html").read_text(encoding="utf-8").split("differ in other columns")[1].split("<h2>")[0]
    rows = dict(re.findall(r'<th scope="row">(.*?)</th><td>([\d.]+)', chapter))
    assert set(rows) == {"later", "stage: &lt;b&gt;I", "stage: II"}
    assert float(rows["later"]) == pytest.approx(7, abs=0.1)


def test_matrices_from_an_npz_file_and_from_a_table(regem):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(100, 3, 4)), np.outer([1, 2, 0], [1, 0, -1, 1])
    y = (X * coef).sum(axis=(1, 2)) + rng.normal(0, 0.1, 100)
    np.savez("matrices.npz", X=X, y=y)
    np.savez("turned.npz", X=X.transpose(0, 2, 1))
    pd.DataFrame(X.reshape(100, -1)).assign(y=y).to_csv("flat.csv")
    for file, options in (("matrices.npz", ""), ("flat.csv", "--target y --shape 3x4")):
        (component,) = regem.json(f"regress {file} {options} -k 1 --out out-{file}")["components"]
        assert component["rank"] == 1
        np.testing.assert_allclose(list(component["coefficients"].values()), coef.ravel(), atol=0.05)
        np.testing.assert_allclose(regem.csv(f"predict out-{file} {file}")["prediction"], y, atol=0.5)
    assert "(4, 3)" in regem.error("predict out-matrices.npz turned.npz")
    assert "3x5 needs 15 number columns, but a row has 12" in regem.error("regress flat.csv -t y --shape 3x5")
    assert "--family cannot be used with matrix" in regem.error("regress matrices.npz --family poisson")


def test_a_sparse_matrix_with_its_response_in_a_sample_sheet(regem, lines):
    scipy.io.mmwrite("lines.mtx", scipy.sparse.coo_array(lines[list("abcdef")].to_numpy().T))
    Path("features.tsv").write_text("".join(f"{name}\tGene Expression\n" for name in "abcdef"))
    result = regem.json("regress lines.mtx --transpose --names features.tsv --samples lines.csv -t y -k 2 --out out")
    assert result["selected"][:2] == ["a", "b"]
    lines.iloc[:, ::-1].to_csv("new.csv", index=False)
    np.testing.assert_allclose(
        regem.csv("predict out new.csv --no-transpose")["prediction_1"], 3 * lines["a"], atol=0.3
    )
    np.testing.assert_allclose(regem.csv("predict out lines.mtx")["prediction_1"], 3 * lines["a"], atol=0.3)


@pytest.mark.parametrize("named", [True, False])
def test_a_model_saved_from_python(regem, lines, named):
    X = lines[list("abcdef")] if named else lines[list("abcdef")].to_numpy()
    save(fitted := SparseRegressionMixture().fit(X, lines["y"]), "model.npz")
    lines.drop(columns="y").to_csv("new.csv", index=False)
    predicted = regem.csv("predict model.npz new.csv")
    np.testing.assert_allclose(predicted["prediction"], fitted.predict(X))
    assert predicted["name"].tolist() == lines["name"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--family poisson", "Column 'y' (--target) has a negative value at line"),
        ("--shared y", "--shared names 'y', which another option takes"),
        ("--symmetric -k 3", "--components"),
    ],
)
def test_what_cannot_be_fitted(regem, lines, options, message):
    assert message in regem.error(f"regress lines.csv --target y {options}")


@pytest.mark.parametrize(("column", "code"), [("a", -999), ("y", 9999)])
def test_a_code_for_no_value_is_not_fitted_as_a_measurement(regem, lines, column, code):
    lines.loc[3::10, column] = code
    lines.to_csv("lines.csv", index=False)
    message = regem.error("regress lines.csv -t y")
    assert "at line 5 and in 19 more" in message
    assert f"--missing {code}" in message
    assert {"a", "b"} <= set(regem.json(f"regress lines.csv -t y -k 2 --missing {code}")["selected"])
    assert regem.json("regress lines.csv -t y -k 1 --missing none")["n_rows"] == 200


def test_a_response_with_decimal_commas_is_written_as_numbers(regem, lines):
    lines.loc[3, "y"] = np.nan
    lines.to_csv("lines.csv", index=False, sep=";", decimal=",", na_rep="?")
    regem("regress lines.csv -t y -k 2 --no-intervals --out results")
    np.testing.assert_allclose(pd.read_csv("results/memberships.csv")["y"], lines["y"])
