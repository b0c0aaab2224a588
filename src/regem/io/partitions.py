"""A folder of Parquet files as a Dask array with a block for each file. Its measurements never meet in one process."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from regem.io import limits
from regem.io.encoding import Encoding
from regem.io.parquet import parquet_files, read_parquet
from regem.io.recipe import Recipe
from regem.io.source import Source, reading
from regem.io.table import Table


def _block(file: Path, encoding: Encoding, missing: tuple[str, ...], keep: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with reading(file):
        features = encoding.apply(read_parquet(file, missing).take(np.flatnonzero(keep)))
    return features.astype(dtype, order="C", copy=False)


class Partitions:
    """The files of a folder that have rows, and the content of the first, from which the columns' kinds are learned."""

    def __init__(self, path: Path, missing: tuple[str, ...]) -> None:
        with reading(path):
            shapes = {file.resolve(): pq.read_metadata(file) for file in parquet_files(path)}
        self.path, self.missing = path, missing
        self.rows = {file: shape.num_rows for file, shape in shapes.items() if shape.num_rows}
        self.cells = sum(shape.num_rows * shape.num_columns for shape in shapes.values())
        limits.ROWS.check(sum(self.rows.values()), str(path))

    def first(self) -> Source:
        """The first file, whole."""
        file = next(iter(self.rows), self.path)
        with reading(file):
            table = read_parquet(file, self.missing)
        return Source(table, len(table.names))

    def describing_columns(self, recipe: Recipe, first: Table) -> Table:
        """All rows of the columns that are not measurements."""
        names = [*recipe.roles.values(), *recipe.carried(), *recipe.covariates.columns, *recipe.features.levels]
        # One column at least, to count the rows.
        columns = sorted({column for column in map(first.position, names) if column is not None} or {0})
        with reading(self.path):
            return read_parquet(self.path, self.missing, [first.header[column] for column in columns])

    def matrix(self, encoding: Encoding, keep: np.ndarray, dtype: np.dtype) -> Any:
        """The features of the rows to keep. Nothing is read until they are needed."""
        import dask.array

        width = len(encoding.owners())
        masks = np.split(keep, np.cumsum(list(self.rows.values()))[:-1])
        read = dask.delayed(_block)
        shared = dask.delayed(encoding, traverse=False)
        blocks = [
            dask.array.from_delayed(read(file, shared, self.missing, mask, dtype), (int(mask.sum()), width), dtype)
            for file, mask in zip(self.rows, masks, strict=True)
            if mask.any()
        ]
        return dask.array.concatenate(blocks)


def with_all_levels(encoding: Encoding, table: Table) -> Encoding:
    """An encoding learned from one file, with the levels that its categories have in all."""
    columns = [table.names.index(name) for name in encoding.levels]
    return encoding._replace(levels=Encoding.learn(table, columns, columns).levels)
