"""Dask arrays, on threads and on two worker processes on loopback."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regem import SparseRegressionMixture
from regem.data.block import Block
from regem.data.design import Design
from regem.datasets import make_regression_mixture

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

DATA = make_regression_mixture(400, 60, n_informative=3)


def local_cluster(**options):
    return distributed.LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", threads_per_worker=1, **options)


def test_a_lost_worker_costs_no_answer(tmp_path):
    reads, lost = tmp_path / "reads", tmp_path / "lost"

    def fail_once(chunk):
        """The first worker to make the tenth read ends its own process."""
        with reads.open("a") as log:
            log.write(".")
        if reads.stat().st_size >= 10:
            with suppress(FileExistsError):
                lost.touch(exist_ok=False)
                os._exit(1)
        return chunk

    X = da.from_array(DATA.X, chunks=(100, -1)).map_blocks(fail_once, meta=DATA.X[:0])
    with local_cluster(n_workers=2) as cluster, distributed.Client(cluster):
        fitted = SparseRegressionMixture(init=DATA.labels).fit(X, DATA.y)
    assert lost.exists()
    assert_allclose(fitted.coef_, SparseRegressionMixture(init=DATA.labels).fit(DATA.X, DATA.y).coef_, atol=1e-6)


def test_a_lost_scheduler_is_a_clear_error():
    X = da.from_array(DATA.X, chunks=(100, -1))
    cluster = local_cluster(n_workers=1, processes=False, protocol="tcp")
    with cluster, distributed.Client(cluster.scheduler_address, timeout=1):
        cluster.close()
        with pytest.raises(ConnectionError, match="scheduler"):
            SparseRegressionMixture().fit(X, DATA.y)


def test_threads_work_before_distributed_is_imported():
    code = """
import dask.array
from regem.data.chunked import DaskStorage
storage = DaskStorage(dask.array.ones((4, 2), chunks=2))
print([int(storage.sum(len)) for _ in range(2)])
import distributed
print(bool(dask.config.get("distributed.comm")))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split("\n")[:2] == ["[4, 4]", "True"]


def test_a_task_carries_only_its_own_rows_and_returns_only_sums(read, monkeypatch):
    monkeypatch.setattr("regem.data.design.WORKING_ENTRIES", 0)
    n_rows, sent, returned = 40_000, [], []

    def spy(graph, keys, **_):
        sent.append([len(pytest.importorskip("cloudpickle").dumps(task)) for task in graph.__dask_graph__().values()])
        results = dask.get(graph, keys)
        returned.append(len(pickle.dumps(results)))
        return results

    design, y = (
        Design(read(da.ones((n_rows, 10), chunks=(n_rows // 20, -1))), np.zeros(10), np.ones(10)),
        np.ones(n_rows),
    )
    with dask.config.set(scheduler=spy):
        assert_allclose(design.correlate(y[None]), n_rows)
        assert_allclose(design.restrict(Block(y=y), np.arange(3)).sum(lambda block: block.y @ block.X), n_rows)
    assert len(sent) == 2
    assert max(map(max, sent)) < y.nbytes / 10
    assert max(returned) < 1000


def test_each_pass_is_a_task_group_of_its_own(read):
    groups = []

    def spy(graph, keys, **_):
        groups.extend({key[0] for key in dask.core.flatten(keys)})
        return dask.get(graph, keys)

    storage = read(da.ones((8, 2), chunks=2))
    with dask.config.set(scheduler=spy):
        assert [storage.sum(len), storage.sum(len)] == [8, 8]
    assert len(groups) == len(set(groups)) == 2


def test_only_a_bounded_selection_comes_to_the_client(read, monkeypatch):
    monkeypatch.setattr("regem.data.chunked.CLIENT_ENTRIES", 6000)
    storage = read(da.from_array(DATA.X, chunks=(150, 25)))
    assert storage.select(np.arange(100), None).kind == "a NumPy array"
    rows, columns = np.arange(399, 0, -2), np.arange(10, 60)
    assert storage.select(rows, columns).kind == "a Dask array"
    assert_allclose(storage.select(rows, columns).take(None, None), DATA.X[rows][:, columns])


def test_chunks_of_unknown_size_and_empty_ones_are_read(read):
    keep = (np.arange(400) >= 100) & (DATA.y > 0)
    X = da.from_array(DATA.X, chunks=(100, -1))[da.from_array(keep, chunks=100)]
    assert_allclose(read(X).take(None, None), DATA.X[keep])
    assert np.isnan(X.shape[0])
