"""Measure regem beside its peers, on one thread, and print Markdown tables."""

import argparse
import secrets
from dataclasses import replace
from fnmatch import fnmatch
from importlib import import_module
from itertools import groupby
from operator import itemgetter

from threadpoolctl import threadpool_limits

from benchmarks import table
from benchmarks.harness import Case, UnavailableError, run_case
from benchmarks.pages import write_table

# The modules that hold cases, and the titles of their tables.
SECTIONS = {
    "regression": "Mixtures of regressions",
    "responses": "Other responses",
    "subjects": "Repeated measures",
    "clustering": "Clustering",
    "missing": "Missing values",
    "low_rank": "Matrix covariates",
    "paper": "The published algorithm",
    "inference": "Intervals",
    "interfaces": "Prediction and the command line",
    "large": "Large tables",
    "storages": "Storages",
}


def find_cases(names: list[str]) -> list[tuple[str, Case]]:
    """The cases whose own name or whose module's name matches, or all of them, each after its module's name."""
    known = [(module, case) for module in SECTIONS for case in import_module(f"benchmarks.{module}").CASES]

    def matching(name: str) -> list[tuple[str, Case]]:
        return [(module, case) for module, case in known if name == module or fnmatch(case.name, name)]

    for name in names:
        if not matching(name):
            raise SystemExit(f"No benchmark is named {name!r}; --list shows them all.")
    return [entry for name in names or "*" for entry in matching(name)]


def measured(case: Case, options: argparse.Namespace) -> str:
    """The case's row."""
    if options.seeds:
        case = replace(case, seeds=options.seeds, peer_seeds=options.seeds)
    try:
        with threadpool_limits(1):
            return table.row(run_case(case, options.seed, with_peers=not options.no_peers))
    except UnavailableError as error:
        return table.line((case.name, str(error), *[""] * (len(table.TITLES) - 2)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, patterns such as 'large*', or modules; all by default")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="the first seed; fresh by default")
    parser.add_argument("--seeds", type=int, help="how many problems each case draws, for its peers too")
    parser.add_argument("--no-peers", action="store_true", help="measure regem alone")
    parser.add_argument("--write", action="store_true", help="put each module's table into docs/benchmarks.md")
    options = parser.parse_args()
    if options.write and (options.no_peers or set(options.names) - set(SECTIONS)):
        parser.error("--write replaces whole tables, so it takes only modules' names and runs the peers")
    cases = find_cases(options.names)
    if options.list:
        print(*(case.name for _, case in cases), sep="\n")
        return
    print(f"Medians over seeds from {options.seed}.")
    for module, section in groupby(cases, key=itemgetter(0)):
        print(f"\n## {SECTIONS[module]}\n\n{table.header()}", flush=True)
        lines = [table.header()]
        for _, case in section:
            lines.append(measured(case, options))
            print(lines[-1], flush=True)
        if options.write:
            print(write_table(f"benchmarks.{module}", "\n".join(lines)))


if __name__ == "__main__":
    main()
