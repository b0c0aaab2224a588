"""A folder of Parquet files as a Dask array with a block for each file. Its measurements never meet in one process."""

from pathlib import Path
from typing import Any

import numpy as np

from regem.io import limits
from regem.io.codes import without_codes
from regem.io.encoding import Encoding
from regem.io.parquet import ParquetTable
from regem.io.recipe import Recipe
from regem.io.source import FileContent, reading
from regem.io.table import Table


def _block(
    part: ParquetTable, encoding: Encoding, missing: tuple[str, ...], keep: np.ndarray, dtype: np.dtype
) -> np.ndarray:
    with reading(Path(part.files[0].path)):
        features = encoding.apply(without_codes(part.read(missing), missing).take(np.flatnonzero(keep)))
    return features.astype(dtype, order="C", copy=False)


class Partitions:
    """The files of a folder, and the content of the first that has rows, from which the columns' kinds are learned."""

    def __init__(self, path: Path, missing: tuple[str, ...]) -> None:
        with reading(path):
            self.folder = ParquetTable(path)
        self.path, self.missing = path, missing
        self.cells = sum(self.folder.rows) * len(self.folder.schema)
        limits.ROWS.check(sum(self.folder.rows), str(path))

    def first(self) -> FileContent:
        """The first file, whole."""
        with reading(self.path):
            table = self.folder.part(int(np.argmax(np.array(self.folder.rows) > 0))).read(self.missing)
        return FileContent(without_codes(table, self.missing), len(table.names))

    def describing_columns(self, recipe: Recipe, first: Table) -> Table:
        """All rows of the columns that are not measurements."""
        names = [*recipe.roles.values(), *recipe.carried(), *recipe.covariates.columns, *recipe.features.levels]
        # One column at least, to count the rows.
        columns = sorted({column for column in map(first.position, names) if column is not None} or {0})
        with reading(self.path):
            table = self.folder.read(self.missing, {first.header[column] for column in columns})
        return without_codes(table, self.missing)

    def matrix(self, encoding: Encoding, keep: np.ndarray, dtype: np.dtype) -> Any:
        """The features of the rows to keep. Nothing is read until they are needed."""
        import dask.array

        width = len(encoding.owners())
        masks = np.split(keep, np.cumsum(self.folder.rows)[:-1])
        read = dask.delayed(_block)
        shared = dask.delayed(encoding, traverse=False)
        blocks = [
            dask.array.from_delayed(
                read(self.folder.part(number), shared, self.missing, mask, dtype), (int(mask.sum()), width), dtype
            )
            for number, mask in enumerate(masks)
            if mask.any()
        ]
        return dask.array.concatenate(blocks)


def with_all_levels(encoding: Encoding, table: Table) -> Encoding:
    """An encoding learned from one file, with the levels that its categories have in all."""
    columns = [table.names.index(name) for name in encoding.levels]
    return encoding._replace(levels=Encoding.learn(table, columns, columns).levels)
