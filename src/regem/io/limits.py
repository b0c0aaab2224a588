"""The largest inputs that are accepted. Each is checked before the memory for it is taken."""

from typing import NamedTuple

from regem.errors import InputError


class Limit(NamedTuple):
    """An upper bound, with what it counts and what to do about input beyond it."""

    most: int
    unit: str
    advice: str

    def check(self, amount: int, subject: str) -> None:
        """Refuse `subject` if `amount` is beyond the bound."""
        if amount > self.most:
            raise InputError(f"{subject} is over the limit of {self.most:,} {self.unit}. {self.advice}")


_USE_ARRAYS = "Save the numbers as .npy, which is read from disk as needed, or as a sparse .npz."

# Arrow addresses an array of text with 32 bits.
TEXT_BYTES = Limit(2_000_000_000, "bytes of text", "Save it as Parquet or .npy.")
# 4 GB as float64.
CELLS = Limit(500_000_000, "values held in memory", _USE_ARRAYS)
# Each cell of a sheet passes through a Python object.
SHEET_CELLS = Limit(100_000_000, "cells in a sheet", "Delete what lies outside the table, or save it as CSV.")
# Above a methylation array's 935,000 probes.
COLUMNS = Limit(2_000_000, "columns", "If samples are in the columns, pass --transpose.")
# Every row gets a responsibility for each component, in memory.
ROWS = Limit(200_000_000, "rows", "Fit a sample of the rows.")
# Each level becomes a dense column.
LEVELS = Limit(2_000, "levels in a category", "Leave the column out with --drop.")
ARRAY_BYTES = Limit(8_000_000_000, "bytes of arrays", _USE_ARRAYS)
MODEL_BYTES = Limit(4_000_000_000, "bytes in a model", "Fit it to fewer rows or columns.")
# The names of COLUMNS columns, a few times over.
MODEL_TEXT_BYTES = Limit(256_000_000, "bytes of names and settings in a model", "Fit it to fewer columns.")
