"""What a command starts from: the files that its options name, a saved model, a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from regem.errors import InputError
from regem.io.dataset import DASK_INSTALL, Input
from regem.io.encoding import Encoding
from regem.io.layout import ReadOptions
from regem.io.model_file import load_with_recipe
from regem.io.recipe import Recipe, matrix_names
from regem.io.table import unique_names

CONNECT_SECONDS = 5
MODEL_FILE = "model.npz"


def model_path(path: Path) -> Path:
    """The model file, given itself or the folder of results that holds it."""
    return path / MODEL_FILE if path.is_dir() else path


def load_model(path: Path) -> tuple[Any, Recipe]:
    """A saved model and its recipe. One saved from Python takes its columns as they are."""
    fitted, recipe = load_with_recipe(model_path(path))
    if recipe is None:
        named = hasattr(fitted, "feature_names_in_")
        names = unique_names(fitted.feature_names_in_) if named else matrix_names([fitted.support_.size])
        recipe = Recipe(Encoding(names, {}, []), Encoding([], {}, []), {}, [], [], [], named=named)
    return fitted, recipe


def input_from(given: SimpleNamespace, recipe: Recipe | None = None) -> Input:
    """What to read. A model's recipe supplies what the user leaves unsaid."""
    transpose, missing, block = (recipe.transpose, recipe.missing, recipe.block) if recipe else (False, (), None)
    if given.block is not None and given.transpose is False:
        raise InputError("--block is for a file with samples in its columns, and cannot be used with --no-transpose.")
    transpose = (transpose or given.block is not None) if given.transpose is None else given.transpose
    options = ReadOptions(
        given.encoding,
        given.delimiter,
        given.decimal,
        given.sheet,
        given.header_row,
        missing + given.missing,
        transpose,
        given.skip,
        (given.block or block) if transpose else None,
        given.by_position,
    )
    identifiers = recipe.identifiers if recipe else given.identifiers
    return Input(given.file, options, given.samples, given.scheduler is not None, identifiers)


@contextmanager
def workers(address: str | None) -> Iterator[None]:
    """Within the block, Dask computes on the scheduler at `address`, if there is one."""
    if address is None:
        yield
        return
    if find_spec("distributed") is None:
        raise ImportError(f"--scheduler needs Dask. {DASK_INSTALL}")
    from distributed import Client, TimeoutError

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answered at {address} within {CONNECT_SECONDS} seconds.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The Dask scheduler at {address} has no workers. Start one with 'dask worker'."
            ) from error
        yield
