"""A folder of Parquet files, read here or by the workers of a cluster on this computer."""

import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

distributed = pytest.importorskip("distributed")


def test_workers_give_the_same_results(regem, lines):
    lines["site"] = ["north", "south"] * 75 + ["west"] * 50
    lines.loc[[3, 120], "y"] = np.nan
    Path("parts").mkdir()
    for part in range(4):
        lines[50 * part : 50 * part + 50].to_parquet(f"parts/part.{part}.parquet", index=False)
    regem("regress parts -t y -k 2 --out here")
    with distributed.LocalCluster(
        n_workers=1, host="127.0.0.1", processes=False, protocol="tcp", dashboard_address=None
    ) as cluster:
        regem(f"regress parts -t y -k 2 --out there --scheduler {cluster.scheduler_address}")
        predicted = regem.csv(f"predict there parts --scheduler {cluster.scheduler_address}")
    for name in ("coefficients.csv", "memberships.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"there/{name}"), pd.read_csv(f"here/{name}"), atol=1e-3)
    pd.testing.assert_frame_equal(predicted, regem.csv("predict here parts"), atol=1e-3)


def test_a_scheduler_that_does_not_answer(regem, lines, monkeypatch):
    monkeypatch.setattr("regem.cli.inputs.CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert f"No Dask scheduler answered at {address}" in regem.error(f"regress . -t y --scheduler {address}")
