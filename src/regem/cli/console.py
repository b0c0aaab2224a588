"""What the user sees on standard error while a command works: progress, and warnings of one line each."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

logger = logging.getLogger("regem")

# Where standard error is a file, as in a batch job, work is reported once it has taken this long, and this often.
SECONDS_BETWEEN_LINES = 10


class _Relay(logging.Handler):
    def __init__(self, show: Callable[[logging.LogRecord], object]) -> None:
        super().__init__()
        self.show = show

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record)


@contextmanager
def _spinner() -> Iterator[Callable[[logging.LogRecord], object]]:
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Starting")
        yield lambda record: progress.update(task, description=record.getMessage())


@contextmanager
def _occasional_lines() -> Iterator[Callable[[logging.LogRecord], object]]:
    last: float | None = None

    def show(record: logging.LogRecord) -> None:
        nonlocal last
        last = last or record.created
        if record.created - last >= SECONDS_BETWEEN_LINES:
            last = record.created
            click.echo(record.getMessage(), err=True)

    yield show


@contextmanager
def progress(quiet: bool) -> Iterator[None]:
    """Show what is logged on the logger "regem", and nowhere else."""
    with _spinner() if sys.stderr.isatty() and not quiet else _occasional_lines() as show:
        handler = logging.NullHandler() if quiet else _Relay(show)
        before = logger.level, logger.propagate, logger.handlers
        logger.setLevel(logging.INFO)
        logger.propagate, logger.handlers = False, [handler]
        try:
            yield
        finally:
            logger.setLevel(before[0])
            logger.propagate, logger.handlers = before[1:]


@contextmanager
def warnings_as_lines(reword: Callable[[Warning | str], str]) -> Iterator[list[str]]:
    """Collect the warnings meant for users, and print each once when the block has ended well."""
    messages: list[str] = []

    def collect(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        text = " ".join(reword(message).split())
        if text not in messages and not issubclass(category, DeprecationWarning | FutureWarning):
            messages.append(text)

    with warnings.catch_warnings():
        warnings.showwarning = collect
        yield messages
    for text in messages:
        click.echo(f"Warning: {text}", err=True)
