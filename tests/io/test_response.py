import numpy as np
import pytest

from regem.errors import InputError
from regem.io.layout import ReadOptions
from regem.io.response import learn_events, read_amounts, read_events
from regem.io.source import read_table


@pytest.fixture
def column(tmp_path):
    """A table whose second column has the given heading and cells."""

    def read(name, *cells, delimiter=","):
        lines = [("x", name), *enumerate(cells)]
        (tmp_path / "t.csv").write_text("".join(f"{x}{delimiter}{cell}\n" for x, cell in lines), encoding="utf-8")
        return read_table(tmp_path / "t.csv", ReadOptions())

    return read


@pytest.mark.parametrize(
    ("censored", "event"),
    [
        ("0", "1"),
        ("1", "2"),
        ("0.0", "1.0"),
        ("No", "Yes"),
        ("N", "Y"),
        ("FALSE", "TRUE"),
        ("Alive", "Dead"),
        ("0:LIVING", "1:DECEASED"),
        ("0:DiseaseFree", "1:Recurred/Progressed"),
        ("0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"),
        ("censored", "relapse"),
        ("no event", "event"),
        ("2: alive", "1: died"),
    ],
)
def test_the_event_is_recognised_in_the_usual_codings(column, censored, event):
    table = column("status", event, censored, "NA", event)
    np.testing.assert_array_equal(read_events(table, 1, learn_events(table, 1, [])), [1, 0, np.nan, 1])


@pytest.mark.parametrize(
    ("name", "cells"),
    [("CNSR", "01"), ("censored", "01"), ("alive", "NY"), ("status", "AB"), ("status", "13"), ("status", "012")],
)
def test_an_unclear_event_is_refused_until_its_value_is_named(column, name, cells):
    table = column(name, *cells)
    with pytest.raises(InputError, match=f'as in --event "{name}='):
        learn_events(table, 1, [])
    assert learn_events(table, 1, [cells[0].lower()]) == {cell: cell == cells[0] for cell in cells}


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (["<0.01", "2.5", ">1e2", "≤ 3", ">=4"], ",", [0.01, 2.5, 100, 3, 4]),
        (["<0,01", "2,5", ">1,500", "≤ 3", ">=4"], ";", [0.01, 2.5, 1.5, 3, 4]),
        (["<0.01", "2.5", ">1,500", "≤ 3", ">=4"], "\t", [0.01, 2.5, 1500, 3, 4]),
    ],
)
def test_cells_that_give_a_bound_are_censored(column, cells, delimiter, values):
    read = read_amounts(column("y", *cells, delimiter=delimiter), 1, None, None, None)
    assert read["target"].tolist() == values
    assert read["censored"].tolist() == [-1, 0, 1, -1, 1]


def test_another_word_among_bounds_is_named_with_its_line(column):
    with pytest.raises(InputError, match="has '<LOD' at line 4, which is not a number"):
        read_amounts(column("y", "<1", "2", "<LOD", "3"), 1, None, None, None)
