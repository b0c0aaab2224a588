"""What holds for every command: quick help, and one line for whatever goes wrong."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from regem.cli import main


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "regem", "regress", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cluster nowhere.csv", "'nowhere.csv' does not exist"),
        ("cluster blobs.csv --components two", "'two' is not auto or a whole number"),
        ("cluster blobs.csv --components 0", "--components must be"),
        ("cluster blobs.csv --starts 99999999", "--starts must be"),
        ("cluster blobs.csv --transform sqrt", "'sqrt' is not a list of log"),
        ("cluster blobs.csv --transform center-rows,log", "at line 2, but --transform log needs values above 0"),
        ("cluster blobs.csv --adjust g12", "no column 'g12' for --adjust. Did you mean"),
        ("cluster blobs.csv --drop g*", "No column is left"),
        ("predict blobs.csv blobs.csv", "Cannot open 'blobs.csv' as a regem model"),
        ("regress blobs.csv", "--target"),
        ("regress blobs.csv --target sample", "holds text"),
    ],
)
def test_bad_input_gets_one_line(regem, blobs, command, message):
    assert message in regem.error(command)


def test_the_library_names_options_and_lines(regem, blobs):
    blobs.assign(w=[1] * 5 + [-1] * 95).to_csv("blobs.csv", index=False)
    assert (
        regem.error("cluster blobs.csv --weights w") == "Error: Column 'w' (--weights) has a negative value at line 7."
    )
    result = CliRunner().invoke(main, "cluster blobs.csv --drop w -k 3 --max-iter 1")
    assert result.exit_code == 0
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("Warning: EM did not converge")
    assert "--max-iter" in warning


@pytest.mark.parametrize(("failure", "message"), [(KeyboardInterrupt(), "Interrupted"), (OSError(28, "Full"), "Full")])
def test_a_failure_while_writing_leaves_no_file(regem, blobs, tmp_path, monkeypatch, failure, message):
    def fail(*_):
        raise failure

    monkeypatch.setattr("regem.cli.results.save_csv", fail)
    result = CliRunner().invoke(main, "cluster blobs.csv -k 2 --out out --json")
    assert result.exit_code != 0
    assert message in result.stderr
    assert '"n_components": 2' in result.stdout
    assert not list(tmp_path.glob("out/*"))
