"""Draw docs/images/paper-*.png: the figures of `regem paper`, at a size for the page. It takes about three minutes."""

from pathlib import Path

from regem.cli.paper import EXPERIMENTS, TRIALS
from regem.paper import experiments, figures
from regem.paper.problems import PROBLEMS

for name in EXPERIMENTS:
    table = getattr(experiments, name)(PROBLEMS, TRIALS)
    getattr(figures, f"{name}_figure")(table).savefig(
        Path(__file__).parents[1] / "images" / f"paper-{name}.png", dpi=90
    )
