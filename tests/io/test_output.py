"""Results are written whole or not at all, and users' text stays text."""

import csv
import errno
import io
import itertools
import signal
from pathlib import Path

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


SIGNATURES = dict.fromkeys("abc", b"old|new")


def content(folder):
    return {path.name: (path.read_text(), path.stat().st_mode & 0o777) for path in folder.iterdir()}


@pytest.fixture
def earlier(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("old")
        (tmp_path / name).chmod(0o600)
    return content(tmp_path)


def write(folder, names, then=lambda: None):
    with atomic_folder(folder, SIGNATURES, True, print) as staging:
        for name in names:
            (staging / name).write_text("new")
        then()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_an_interrupted_write_leaves_what_was_there(tmp_path, earlier, failure):
    def fail():
        raise failure

    def write_one():
        with atomic_file(tmp_path / "a") as staged:
            staged.write_text("new")
            fail()

    with pytest.raises(failure):
        write(tmp_path, "a", fail)
    with pytest.raises(failure):
        write_one()
    assert content(tmp_path) == earlier


def test_a_terminated_run_leaves_what_was_there(tmp_path, earlier):
    with pytest.raises(SystemExit):
        write(tmp_path, "a", lambda: signal.raise_signal(signal.SIGTERM))
    assert content(tmp_path) == earlier
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.parametrize("failing", range(4))
def test_a_failed_rename_leaves_what_was_there(tmp_path, earlier, monkeypatch, failing):
    calls, replace = itertools.count(), Path.replace

    def unreliable(source, target):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unreliable)
    with pytest.raises(OSError, match="No space left") as failure:
        write(tmp_path, "ac")
    assert failure.value.filename == str(tmp_path)
    assert content(tmp_path) == earlier


def test_earlier_results_are_replaced_only_when_asked_and_never_mixed(tmp_path, earlier):
    with pytest.raises(ValueError, match="pass --overwrite"):
        check_folder(tmp_path, SIGNATURES, "a", False)
    write(tmp_path, "a")
    assert content(tmp_path) == {"a": ("new", earlier["a"][1])}


def test_a_users_file_with_the_name_of_a_result_is_kept(tmp_path, earlier):
    (tmp_path / "c").write_text("mine")
    (tmp_path / "c-kept").write_text("also mine")
    write(tmp_path, "a")
    assert {name: text for name, (text, _) in content(tmp_path).items()} == {
        "a": "new",
        "c": "mine",
        "c-kept": "also mine",
    }
    write(tmp_path, "c")
    texts = {name: text for name, (text, _) in content(tmp_path).items()}
    assert texts == {"c": "new", "c-kept": "also mine", "c-kept2": "mine"}
