"""Measure regem's accuracy and CPU time by kind of problem, or compare them with those of another commit."""

import argparse
import pkgutil
from collections.abc import Iterator
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from types import ModuleType

from benchmarks.harness import UnavailableError
from benchmarks.pages import write_table
from benchmarks.scoreboard import boards, report
from benchmarks.scoreboard.cases import Case, Outcome, Request, run, warm_up
from benchmarks.scoreboard.commits import outcomes_at
from benchmarks.scoreboard.tables import TABLES

BOARDS = [module.name for module in pkgutil.iter_modules(boards.__path__)]


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scoreboard", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="BOARD", help=f"{', '.join(BOARDS)}; all by default")
    add("--cases", type=int, metavar="N", help="the seeds of each kind; each board has its own default")
    add("--first-seed", type=int, default=0, metavar="SEED")
    add("--kind", action="append", metavar="PATTERN", help="only these kinds, such as 'outliers*'; repeatable")
    add("--each", action="store_true", help="list every case")
    add("--data", action="append", default=[], type=Path, metavar="FOLDER", help="more real sets; repeatable")
    add("--held-out", action="store_true", help="also use the third of the real sets that is kept out of sight")
    add("--commit", help="measure this commit in place of the working tree")
    add("--against", metavar="COMMIT", help="show the differences from this commit")
    add("--tables", action="store_true", help=f"print the manual's tables in place of boards: {', '.join(TABLES)}")
    add("--write", action="store_true", help="put those tables into their pages")
    options = parser.parse_intermixed_args(arguments)
    options.tables |= options.write
    known = list(TABLES) if options.tables else BOARDS
    if unknown := set(options.names) - set(known):
        parser.error(f"{', '.join(sorted(unknown))}: choose among {', '.join(known)}")
    if options.tables and (options.commit or options.against or options.kind):
        parser.error("the manual's tables are whole, and of the working tree: leave out --commit, --against and --kind")
    if options.cases is not None and options.cases < 1:
        parser.error("--cases must be at least 1")
    for folder in options.data:
        if not folder.is_dir():
            parser.error(f"--data: {folder} is not a folder")
    options.names = options.names or known
    return options


def request_for(options: argparse.Namespace, default_cases: int) -> Request:
    seeds = range(options.first_seed, options.first_seed + (options.cases or default_cases))
    return Request(seeds, tuple(options.data), options.held_out)


def measure(commit: str | None, board: ModuleType, request: Request, cases: list[Case]) -> list[Outcome]:
    if commit:
        return outcomes_at(commit, board, request, cases)
    warm_up()
    return [run(case) for case in cases]


def board_paragraphs(name: str, options: argparse.Namespace) -> Iterator[str]:
    """The report of one board, in which the held-out sets have a section of their own."""
    board = import_module(f"{boards.__name__}.{name}")
    request = request_for(options, board.CASES)
    chosen = [case for case in board.cases(request) if any(fnmatch(case.kind, kind) for kind in options.kind or "*")]
    if not chosen:
        yield f"## {name}\n\nNo case matches."
    for held_out in sorted({case.held_out for case in chosen}):
        cases = [case for case in chosen if case.held_out == held_out]
        yield f"## {name}{', held-out sets' * held_out}\n\n{board.__doc__.splitlines()[0]}"
        new = measure(options.commit, board, request, cases)
        if options.against:
            old = measure(options.against, board, request, cases)
            yield from (report.comparison(old, new), report.most_changed(old, new), report.errors(old, options.against))
        else:
            yield report.summary(new)
        yield report.errors(new, options.commit or "the working tree")
        if options.each:
            yield report.listing(new)


def table_paragraphs(name: str, options: argparse.Namespace) -> Iterator[str]:
    make, default_cases = TABLES[name]
    yield f"## {name}"
    try:
        text = make(request_for(options, default_cases))
    except UnavailableError as error:
        yield f"Not made: it {error}."
        return
    yield text
    if options.write:
        yield write_table(name, text)


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    paragraphs = table_paragraphs if options.tables else board_paragraphs
    for name in options.names:
        for paragraph in filter(None, paragraphs(name, options)):
            print(paragraph, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
