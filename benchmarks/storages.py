"""What each storage of X costs: sparse, float32, a data frame, a memory map under a cap, threads and Dask."""

import math
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.harness import Case, UnavailableError, peak_memory, timed
from benchmarks.large import ARI, cluster, large_regressions, regress
from benchmarks.measures import error_at_most
from regem.datasets import make_regression_mixture, make_sparse_clusters

SPARSE_SHAPE, DENSITY = (2000, 50_000), 0.002
# The process that fits the memory map may allocate this share of X's size, Python and its libraries included.
MEMORY_CAP = 0.6
DASK_CHUNKS = 4


def among_sparse_columns(make, truth, seed):
    """A few dense columns that hold the signal, and then very sparse ones."""
    n_rows, n_columns = SPARSE_SHAPE
    data = make(n_rows, 20, random_state=seed)
    rng = np.random.default_rng([seed, 1])
    rest = sparse.random_array((n_rows, n_columns - 20), density=DENSITY - 20 / n_columns, rng=rng)
    padded = np.pad(getattr(data, truth), ((0, 0), (0, n_columns - 20)))
    return data._replace(X=sparse.hstack([data.X, rest], format="csr"), **{truth: padded})


def held_as(convert, seed):
    """The large regressions in another storage, with the NumPy array beside it."""
    data = large_regressions(seed)
    return SimpleNamespace(**data._replace(X=convert(data.X))._asdict(), plain=data)


def on_disk(seed):
    data, folder = large_regressions(seed), tempfile.TemporaryDirectory()
    path = Path(folder.name, "X.npy")
    np.save(path, data.X)
    return SimpleNamespace(**data._asdict(), path=path, folder=folder, plain=data)


def under_cap(problem):
    if find_spec("resource") is None:
        raise UnavailableError("needs a Unix")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_fit_under_cap, problem.path, problem.plain._replace(X=None)).result()


def _fit_under_cap(path, problem):
    """The limit counts all that the process allocates, and not the pages of a file that it maps for reading."""
    import resource

    problem = problem._replace(X=np.load(path, mmap_mode="r"))
    resource.setrlimit(resource.RLIMIT_DATA, (int(MEMORY_CAP * problem.X.nbytes),) * 2)
    with threadpool_limits(1):
        memory = peak_memory(regress, problem)
        return timed(regress, problem)._replace(memory=memory)


def on_workers(n_workers, problem):
    """The fit of an array that the workers have loaded, timed once they have their compiled code."""
    if find_spec("distributed") is None:
        raise UnavailableError("needs the dask extra")
    import dask.array
    from distributed import Client, LocalCluster

    n_rows, n_columns = problem.X.shape
    step = n_rows // DASK_CHUNKS
    load = dask.delayed(_load_rows)
    chunks = [
        dask.array.from_delayed(load(str(problem.path), first, step), (step, n_columns), float)
        for first in range(0, n_rows, step)
    ]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=n_workers, **local) as workers, Client(workers):
        held = problem.plain._replace(X=dask.array.concatenate(chunks).persist())
        regress(held)
        return timed(regress, held)._replace(memory=math.nan)


def _load_rows(path, first, count):
    return np.array(np.load(path, mmap_mode="r")[first : first + count])


def large(name, data, call=regress, baseline=("the NumPy array", lambda problem: regress(problem.plain))):
    return Case(f"large regressions, {name}", data, call, error_at_most(0.025), seeds=1, baseline=baseline)


CASES = [
    Case(
        "sparse regressions",
        partial(among_sparse_columns, make_regression_mixture, "coef"),
        regress,
        error_at_most(0.05),
    ),
    Case("sparse clusters", partial(among_sparse_columns, make_sparse_clusters, "means"), cluster, ARI),
    large("float32", partial(held_as, lambda X: X.astype(np.float32))),
    large("data frame", partial(held_as, pd.DataFrame)),
    large("two threads", large_regressions, partial(regress, n_jobs=2), ("one thread", regress)),
    large(f"memory map under a cap of {MEMORY_CAP} X", on_disk, under_cap),
    large("two Dask workers", on_disk, partial(on_workers, 2), ("one worker", partial(on_workers, 1))),
]
