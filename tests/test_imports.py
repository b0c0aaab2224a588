import ast
from pathlib import Path

import pytest

import regem

ROOT = Path(regem.__file__).parent
# The table of docs/contributing.md, from the top. A part imports only from the layers below its own, so there is no
# cycle, and the three models, which share a layer, know nothing of each other.
LAYERS = (
    "__main__",
    "cli",
    "__init__",
    "report",
    "io",
    "estimators",
    "summary",
    "paper",
    "models",
    "regression low_rank clustering",
    "imputation",
    "engine",
    "families solvers",
    "penalties data datasets",
    "checks",
    "arrays errors lazy threads",
)
DEPTHS = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}
OUTSIDE_THE_ENGINE = {"sklearn", "pandas", "matplotlib", "pyarrow", "pathlib", "os", "io"}


def imports(part):
    """Each file of a part of the package, with each module that it imports."""
    for file in (ROOT / part).rglob("*.py") if (ROOT / part).is_dir() else [ROOT / f"{part}.py"]:
        name = file.relative_to(ROOT).as_posix()
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield name, node.module
            elif isinstance(node, ast.Import):
                yield from ((name, alias.name) for alias in node.names)


def test_every_part_has_a_layer():
    assert {file.relative_to(ROOT).parts[0].removesuffix(".py") for file in ROOT.rglob("*.py")} == set(DEPTHS)


@pytest.mark.parametrize("part", DEPTHS)
def test_imports_point_down(part):
    own = {(file, module) for file, module in imports(part) if module.startswith("regem.")}
    others = {(file, module.split(".")[1]) for file, module in own if module.split(".")[1] != part}
    assert not {(file, other) for file, other in others if DEPTHS[other] <= DEPTHS[part]}


@pytest.mark.parametrize("part", [part for part, depth in DEPTHS.items() if depth > DEPTHS["paper"]])
def test_the_engine_knows_no_estimators_tables_or_files(part):
    assert not {module.split(".")[0] for _, module in imports(part)} & OUTSIDE_THE_ENGINE
