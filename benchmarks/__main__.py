"""Measure regem beside its peers, on one thread, and print a Markdown table."""

import argparse
import pkgutil
import secrets
from dataclasses import replace
from fnmatch import fnmatch
from importlib import import_module

from threadpoolctl import threadpool_limits

import benchmarks
from benchmarks import table
from benchmarks.harness import Case, UnavailableError, run_case


def find_cases(names: list[str]) -> list[Case]:
    """The cases whose own name or whose module's name matches, or all of them."""
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
    known = [
        (module, case) for module in modules for case in getattr(import_module(f"benchmarks.{module}"), "CASES", [])
    ]
    for name in names:
        if not any(name == module or fnmatch(case.name, name) for module, case in known):
            raise SystemExit(f"No benchmark is named {name!r}; --list shows them all.")
    return [case for module, case in known if any(name == module or fnmatch(case.name, name) for name in names or "*")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, patterns such as 'mlr-*', or modules; all by default")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="the first seed; fresh by default")
    parser.add_argument("--seeds", type=int, help="how many problems each case draws, for its peers too")
    parser.add_argument("--no-peers", action="store_true", help="measure regem alone")
    options = parser.parse_args()
    cases = find_cases(options.names)
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return
    print(f"Medians over seeds from {options.seed}.\n\n{table.header()}", flush=True)
    for case in cases:
        if options.seeds:
            case = replace(case, seeds=options.seeds, peer_seeds=options.seeds)
        try:
            with threadpool_limits(1):
                print(table.row(run_case(case, options.seed, with_peers=not options.no_peers)), flush=True)
        except UnavailableError as error:
            print(table.line((case.name, str(error), *[""] * (len(table.TITLES) - 2))), flush=True)


if __name__ == "__main__":
    main()
