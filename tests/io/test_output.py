"""Results are written whole or not at all, and users' text stays text."""

import csv
import io

import numpy as np
import pytest

from regem.io.output import atomic_file, atomic_folder, check_folder, write_csv


def test_formulas_stay_text_and_numbers_stay_numbers():
    file = io.StringIO()
    write_csv(file, {"=1+1": ["@x", "-2", " +a", "a;=b", "<b>x"], "value": np.array([-0.1, np.nan, 1, 2, 3])})
    header, *rows = csv.reader(io.StringIO(file.getvalue()))
    assert header == ["'=1+1", "value"]
    assert [row[0] for row in rows] == ["'@x", "-2", "' +a", "a;'=b", "<b>x"]
    assert [row[1] for row in rows[:2]] == ["-0.1", ""]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_an_interrupted_write_leaves_what_was_there(tmp_path, failure):
    (tmp_path / "a").write_text("old")

    def interrupted(place, name):
        with place as staged:
            (staged / name).write_text("new")
            raise failure

    for place, name in [(atomic_file(tmp_path / "a"), ""), (atomic_folder(tmp_path, ["a"], True), "a")]:
        with pytest.raises(failure):
            interrupted(place, name)
        assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_earlier_results_are_replaced_only_when_asked_and_never_mixed(tmp_path):
    for name in ("a", "b", "mine"):
        (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match="--overwrite"):
        check_folder(tmp_path, ["a", "b"], False)
    with atomic_folder(tmp_path, ["a", "b"], True) as staging:
        (staging / "a").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new", "mine": "old"}
