from dataclasses import replace

import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from regem.cli import main
from regem.cli.paper import EXPERIMENTS, FILES
from regem.paper import problems


@pytest.fixture
def paper(monkeypatch, tmp_path):
    """Runs the command on all four models, made small."""
    sizes = {"n_rows": 70, "dimension": 6, "dimensions": (5, 6, 7), "rescaled_sizes": (10, 15, 20)}
    monkeypatch.setattr(problems, "PROBLEMS", [replace(problem, **sizes) for problem in problems.PROBLEMS])
    return lambda *arguments: CliRunner().invoke(main, ["paper", "--out", str(tmp_path), *arguments])


def test_it_writes_every_figure_with_its_numbers_and_shows_progress(paper, tmp_path):
    result = paper("--quick")
    assert result.exit_code == 0, result.output
    assert "Experiment 2 of 3: rates" in result.stderr
    assert "Low-rank regression" in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(FILES)
    for name in EXPERIMENTS:
        table = pd.read_csv(tmp_path / f"{name}.csv")
        assert table.groupby("model")["trial"].nunique().tolist() == [2] * 4
        assert (table["estimation_error"] > 0).all()
        assert imread(tmp_path / f"{name}.png").std() > 0.05


def test_earlier_results_are_replaced_only_on_request(paper, tmp_path):
    earlier = tmp_path / "rates.csv"
    earlier.write_text("mine")
    refused = paper()
    assert refused.exit_code == 1
    assert "--overwrite" in refused.stderr
    assert earlier.read_text() == "mine"
    replaced = paper("--trials", "1", "--overwrite", "--quiet")
    assert replaced.stderr == ""
    assert len(pd.read_csv(earlier)) == 4 * 3 * 3


@pytest.mark.parametrize("arguments", [("--trials", "0"), ("--trials", "100000"), ("--seed", "-1")])
def test_a_bad_option_is_refused_by_name(paper, arguments):
    result = paper(*arguments)
    assert result.exit_code == 2
    assert arguments[0] in result.stderr
