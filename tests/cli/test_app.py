"""What holds for every command: quick help, and one line for whatever goes wrong."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from regem.cli import main
from regem.cli.results import CLUSTERING_FILES, FILES, REGRESSION_FILES
from regem.io.output import check_folder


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


def test_overwrite_replaces_every_earlier_result_and_nothing_else(regem, lines):
    regem("regress lines.csv -t y -k 2 --gating c --out out")
    Path("out/markers.csv").write_text("gene\nCD4\n")
    assert "replace the input" in regem.error("regress lines.csv -t y --init-model out --out out --overwrite")
    regem("regress lines.csv -t y -k 1 --no-intervals --out out --overwrite")
    assert {path.name for path in Path("out").iterdir()} == {*REGRESSION_FILES, "markers.csv"}
    assert Path("out/markers.csv").read_text() == "gene\nCD4\n"

    assert ".csv" in regem.error("predict out lines.csv --out new.xlsx")
    regem("predict out lines.csv --out new.tsv")
    assert Path("new.tsv").read_text().startswith("row\tname\t")

    regem("cluster lines.csv -k 1 --out out --overwrite")
    assert Path("out/markers-kept.csv").rename("mine.csv").read_text() == "gene\nCD4\n"
    assert set(check_folder(Path("out"), FILES, [], True)) == set(os.listdir("out")) == set(CLUSTERING_FILES)


def test_the_report_needs_no_backend_of_jupyter(regem, blobs):
    command = [sys.executable, "-m", "regem", "cluster", "blobs.csv", "-k", "1", "--out", "out"]
    subprocess.run(command, env=os.environ | {"MPLBACKEND": "not-installed"}, capture_output=True, check=True)
    assert Path("out/report.html").exists()


def test_on_windows_a_pattern_matches_columns_and_not_files(regem, blobs, monkeypatch, capsys):
    Path("g1.txt").touch()
    monkeypatch.setattr("click.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["regem", "cluster", "blobs.csv", "-k", "1", "--columns", "g1*", "--json"])
    main(standalone_mode=False)
    assert '"n_features": 3' in capsys.readouterr().out
