import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_lowest_requirements_are_the_declared_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    bounds = {re.sub(r"(\[.*\])?>=", "==", line) for line in project["dependencies"] + extras["dask"] + extras["gpu"]}
    assert bounds == {line for line in (ROOT / "requirements-lowest.txt").read_text().splitlines() if line[0] != "#"}
