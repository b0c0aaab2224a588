import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from regem.cli import main


class Regem:
    """Runs the command line in a temporary folder."""

    def __call__(self, command):
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, command):
        return json.loads(self(f"{command} --json"))

    def csv(self, command):
        return pd.read_csv(io.StringIO(self(command)))

    def error(self, command):
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code != 0
        assert result.stdout == ""
        (line,) = result.stderr.splitlines()
        assert "unexpectedly" not in line
        return line


@pytest.fixture
def regem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Regem()


@pytest.fixture
def lines(tmp_path):
    """lines.csv: y = 3·a in 60% of the rows and y = -2·b in the others."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 6)), columns=list("abcdef"))
    first = np.arange(200) % 5 < 3
    frame["y"] = np.where(first, 3 * frame["a"], -2 * frame["b"]) + rng.normal(0, 0.2, 200)
    frame.insert(0, "name", [f"s{row}" for row in range(200)])
    frame.to_csv(tmp_path / "lines.csv", index=False)
    return frame


@pytest.fixture
def blobs(tmp_path):
    """blobs.csv: clusters of 60 and 40 rows that differ in g0, g1 and g2."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(20, 1, (100, 12)), columns=[f"g{j}" for j in range(12)])
    frame.iloc[60:, :3] += 5
    frame.insert(0, "sample", [f"s{row}" for row in range(100)])
    frame.to_csv(tmp_path / "blobs.csv", index=False)
    return frame
