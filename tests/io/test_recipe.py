"""What becomes of each column, at fitting and again at prediction."""

import numpy as np
import pytest
import scipy.sparse

from regem.io.layout import ReadOptions
from regem.io.recipe import Choices, describe, learn_recipe
from regem.io.source import read_source
from regem.io.transforms import transform

TABLE = "Patient ID,site,dose,Y\n007,north,1,5\n008,South,2,6\n009,North ,4,7\n010,North,8,NA\n011,west,16,9\n"


@pytest.fixture
def source(tmp_path):
    def read(content):
        (tmp_path / "table.csv").write_text(content, encoding="utf-8")
        return read_source(tmp_path / "table.csv", ReadOptions())

    return read


def column(name, cells):
    return f"{name},other\n" + "".join(f"{cell},0.{row}\n" for row, cell in enumerate(cells))


def test_categories_identifiers_and_target(source):
    data = source(TABLE)
    recipe = learn_recipe(data, Choices({"target": "y"}))
    assert recipe.features.feature_names() == ["site=South", "site=west", "dose"]
    assert recipe.features.owners().tolist() == [0, 0, 1]
    assert recipe.matrix(data).tolist() == [[0, 0, 1], [1, 0, 2], [0, 0, 4], [0, 0, 8], [0, 1, 16]]
    np.testing.assert_array_equal(recipe.response(data.table)["target"], [5, 6, 7, np.nan, 9])
    assert recipe.identifiers == ["Patient ID"]
    assert data.table.text(0)[0] == "007"
    assert "'Patient ID'" in describe(recipe)[0]


def test_new_rows_are_matched_by_name(source):
    recipe = learn_recipe(source(TABLE), Choices({"target": "Y"}, transforms=["log2"]))
    new = recipe.matrix(source("DOSE,extra,site\n4,1,West\n8,1,\n"))
    np.testing.assert_array_equal(new, [[0, 1, 2], [np.nan, np.nan, 3]])
    for content, message in [
        ("dose,extra\n1,1\n", "lacks: 'site'"),
        ("dose,site\n1,east\n", "'site' has 'east' at line 2, a category"),
        ("dose,site\n1,west\n0,west\n", "'dose' has '0' at line 3, but --transform log2"),
        ("dose,site,dose\n1,west,2\n", "more than one column named 'dose'"),
    ]:
        with pytest.raises(ValueError, match=message):
            recipe.matrix(source(content))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, 2, "oops", 4], "'oops' at line 4, which is not a number"),
        ([1, 2, "1O", 4], "'1O' at line 4, which is not a number"),
        ([1, 2, "inf", 4], "'inf' at line 4, which is not finite"),
        ([f"{60 + i} kg" for i in range(20)], "'60 kg' at line 2"),
        (["ND"] * 30 + [f"{i}.5" for i in range(20)], "'ND' at line 2"),
    ],
)
def test_a_number_column_never_turns_into_categories(source, cells, message):
    data = source(column("weight", cells))
    with pytest.raises(ValueError, match=message):
        learn_recipe(data, Choices()).matrix(data)


@pytest.mark.parametrize(
    ("name", "cells", "features"),
    [
        ("", range(1, 9), []),
        ("Unnamed: 0", range(8), []),
        ("sampleID", range(50, 58), []),
        ("born", [f"{day}.01.2024" for day in range(10, 30)], []),
        ("visit date", range(45300, 45308), []),
        ("BID", range(8), ["BID"]),
        ("day", range(1, 9), ["day"]),
        ("case", [0, 1] * 4, ["case"]),
        ("smoker", ["TRUE", "FALSE"] * 4, ["smoker"]),
        ("snp", ["AA", "AA", "Aa", "aa"], ["snp=Aa", "snp=aa"]),
        ("region", ["EU", "NA", "NA", "EU"], ["region=(missing)"]),
        ("pain", ["mild", "None", "mild", "none", "mild"], ["pain=None"]),
        ("cage", [1, 1, 1, 1, "2A", "2B", "J3"], ["cage=2A", "cage=2B", "cage=J3"]),
        ("other", [0.5, 0.7], ["other"]),
    ],
)
def test_what_a_column_becomes(source, name, cells, features):
    recipe = learn_recipe(source(column(name, cells)), Choices())
    assert recipe.features.feature_names()[:-1] == features


def test_options_choose_columns(source):
    data = source("g1,g2,batch,chr,y\n1,2,1,1,no\n3,5,2,X,yes\n4,4,1,2,no\n")
    recipe = learn_recipe(data, Choices({"target": "y"}, columns=["g*"], adjust=["batch"], categorical=["batch"]))
    assert recipe.features.columns == ["g1", "g2"]
    assert recipe.covariates.feature_names() == ["batch=2"]
    assert recipe.response(data.table)["target"].tolist() == [0, 1, 0]
    recipe = learn_recipe(data, Choices(drop=["g1, batch"], categorical=["chr"], for_clustering=True))
    assert recipe.features.feature_names() == ["g2", "chr"]
    assert recipe.annotations == ["y"]
    with pytest.raises(ValueError, match=r"no column 'bacth' for --drop\. Did you mean 'batch'"):
        learn_recipe(data, Choices(drop=["bacth"]))


def test_a_repeated_response_is_not_left_among_the_features(source):
    with pytest.raises(ValueError, match="More than one column is named 'y'"):
        learn_recipe(source("y,x,y\n1,2,1\n"), Choices({"target": "y"}))


def test_transforms_leave_their_input_and_keep_missing_values_and_zeros():
    values = np.array([[1, np.e**2, np.nan]])
    np.testing.assert_allclose(transform(values, ["log", "center-rows"], str), [[-1, 1, np.nan]])
    assert values[0, 0] == 1
    counts = scipy.sparse.csr_array(np.array([[0, 3]]))
    np.testing.assert_allclose(transform(counts, ["log1p"], str).data, [np.log(4)])
    with pytest.raises(ValueError, match="dense"):
        transform(counts, ["center-rows"], str)
