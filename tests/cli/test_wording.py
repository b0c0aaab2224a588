"""The parts of a library's message become options, columns and lines."""

from pathlib import Path

import pytest

from regem.cli.wording import reword
from regem.errors import Argument, FitWarning, InputError, Place, Setting
from regem.io.dataset import Input, read_for_fitting
from regem.io.layout import ReadOptions
from regem.io.recipe import Choices


@pytest.fixture
def data(regem):
    Path("data.csv").write_text("Our trial\n\nid,site,max_iter\na,x,1.5\nb,y,2\nc,x,3\n")
    Path("sheet.csv").write_text("id,alpha\nc,1\nb,2\na,\n")
    return read_for_fitting(Input(Path("data.csv"), ReadOptions(), Path("sheet.csv")), Choices({"target": "alpha"}))


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([Argument("n_init"), " or ", Argument("sample_weight")], "--starts or --weights"),
        ([Setting("penalty", None), " ", Setting("n_components", "auto")], "--penalty none --components auto"),
        ([Setting("robust", False), " ", Setting("symmetric", True)], "--no-robust --symmetric"),
        ([Argument("y"), " at ", Place(1)], "Column 'alpha' (--target) at line 2 of the --samples file"),
        ([Argument("X"), " at ", Place(0, 1)], "The table at line 5, column 'max_iter'"),
        ([Place(column=0)], "column 'site=y'"),
        (["No. ", InputError(Argument("max_iter"), " is no max_iter=3")], "No. --max-iter is no max_iter=3"),
    ],
)
def test_parts_are_reworded_and_text_is_not(data, parts, expected):
    assert reword(InputError(*parts), data) == reword(FitWarning(*parts), data) == expected
