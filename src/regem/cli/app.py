"""The `regem` command, and how it fails: one line, and a status that is not zero."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Any

import click

from regem.cli.commands import cluster, predict, regress
from regem.cli.paper import paper

_EXAMPLES = """\b
Examples:
  regem regress table.csv --target y --out results
  regem cluster genes.tsv --transpose --transform log1p --out results
  regem predict results/model.npz new.csv --out predictions.csv
"""

# Imports and compilation make many objects and little garbage, so the collector looks only after this many new ones.
COLLECTION_THRESHOLD = 100_000


def _one_line(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try fewer rows or columns, or a .npy file, which is read as needed."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    text = " ".join(str(error).split())
    if isinstance(error, ValueError | OSError | ImportError):
        return text
    return f"regem failed unexpectedly ({type(error).__name__}: {text}). Set REGEM_DEBUG=1 to see where."


class _Commands(click.Group):
    def main(self, *args: Any, **settings: Any) -> Any:
        # On Windows click would match a pattern such as 'gene*' against file names. It is meant for columns.
        settings["windows_expand_args"] = False
        return super().main(*args, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # Without its context the error prints no usage block.
            raise click.UsageError(error.format_message()) from error
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(128 + signal.SIGINT)
        except Exception as error:
            if os.environ.get("REGEM_DEBUG"):
                raise
            raise click.ClickException(_one_line(error)) from error


@click.group(cls=_Commands, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="regem")
def main() -> None:
    """Find hidden groups in wide data."""
    # Jupyter passes on a backend that regem's environment may lack, and then Matplotlib fails to import.
    os.environ.pop("MPLBACKEND", None)
    gc.set_threshold(COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)  # The libraries' objects need no last collection.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name that the terminal's encoding lacks must not end the run.
        sys.stdout.reconfigure(errors="backslashreplace")


for command in (regress, cluster, predict, paper):
    main.add_command(command)
