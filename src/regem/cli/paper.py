"""`regem paper`: the paper's experiments, as figures and tables."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from regem.cli import options
from regem.cli.options import SectionedCommand, option, section

if TYPE_CHECKING:
    import pandas as pd

EXPERIMENTS = ("convergence", "rates", "resampling")
# Every file that is written, and how its content starts.
_STARTS = {"png": b"\x89PNG.{,200}Matplotlib", "csv": b"model,trial,"}
FILES = {f"{name}.{kind}": start for name in EXPERIMENTS for kind, start in _STARTS.items()}
TRIALS, QUICK_TRIALS = 20, 2
# A trial takes about ten seconds, so this many take hours.
MOST_TRIALS = 1000
DOTS_PER_INCH = 120


@click.command(
    cls=SectionedCommand,
    params=[
        *section(
            "The experiments",
            option("--quick", None, f"{QUICK_TRIALS} trials and fewer sample sizes, in well under a minute."),
            option(
                "--trials",
                "N",
                f"How many trials of each setting; {TRIALS} by default.",
                type=click.IntRange(1, MOST_TRIALS),
            ),
            option("--seed", "N", "The random seed; 0 by default.", type=click.IntRange(0), default=0),
        ),
        *section(
            "Results",
            option(
                "--out -o",
                "DIR",
                "Write the figures and their numbers here; paper-results by default.",
                type=click.Path(path_type=Path),
                default="paper-results",
            ),
            options.OVERWRITE,
            options.QUIET,
        ),
    ],
)
def paper(quick: bool, trials: int | None, seed: int, out: Path, overwrite: bool, quiet: bool) -> None:
    """Run the paper's algorithms on simulations of its four models.

    Three experiments each give a figure and a CSV file: convergence (the errors against the step), rates (the error
    against the rescaled sample size) and resampling (Algorithm 1 beside Algorithm 2). The algorithms are those of Yi
    and Caramanis (NeurIPS 2015); the simulations' settings are regem's own.
    """
    from regem.cli.console import progress, warnings_as_lines
    from regem.io.output import atomic_folder, check_folder, save_csv

    check_folder(out, FILES, FILES, overwrite)
    from regem.paper import experiments, figures
    from regem.paper.problems import PROBLEMS

    problems = [replace(problem, rescaled_sizes=problem.rescaled_sizes[:: 2 if quick else 1]) for problem in PROBLEMS]
    n_trials = trials or (QUICK_TRIALS if quick else TRIALS)
    runs = (experiments.convergence, experiments.rates, experiments.resampling)
    drawings = (figures.convergence_figure, figures.rates_figure, figures.resampling_figure)
    tables = {}
    with warnings_as_lines(str):
        for number, (name, run) in enumerate(zip(EXPERIMENTS, runs, strict=True), 1):
            if not quiet:
                click.echo(f"Experiment {number} of {len(runs)}: {name}", err=True)
            with progress(quiet):
                tables[name] = run(problems, n_trials, seed)
    with atomic_folder(out, FILES, overwrite, click.echo) as folder:
        for (name, table), draw in zip(tables.items(), drawings, strict=True):
            save_csv(folder / f"{name}.csv", {column: table[column].to_numpy() for column in table})
            draw(table).savefig(folder / f"{name}.png", dpi=DOTS_PER_INCH)
    click.echo(_summary(tables["resampling"]))
    click.echo(f"\nWrote {', '.join(FILES)} to {out}")


def _summary(resampling: "pd.DataFrame") -> str:
    """The median errors at the last step, by model and algorithm."""
    n_iter = resampling["step"].max()
    last = resampling[resampling["step"] == n_iter]
    medians = last.pivot_table("estimation_error", "model", "algorithm", aggfunc="median", sort=False)
    table = medians.rename_axis(index=None, columns=None).to_string(float_format="{:.3f}".format)
    return f"Median relative error after {n_iter} steps, from {resampling['estimation_error'].iloc[0]:.1f}:\n\n{table}"
