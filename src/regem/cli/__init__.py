"""The command line. Modules that declare commands import NumPy and the rest late, so that `--help` is instant."""

from regem.cli.app import main

__all__ = ["main"]
