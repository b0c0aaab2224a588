"""Fits in threads leave the process as they found it."""

import logging
import warnings
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from regem import SparseRegressionMixture
from regem.threads import ignoring_warnings


def settings():
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return blas, list(warnings.filters), logging.getLogger("regem").level


def test_fits_that_overlap_restore_the_settings_when_the_last_ends():
    with threadpool_limits(2, "blas"):
        before = settings()
        fit = SparseRegressionMixture(verbose=True)
        for first, second in (ignoring_warnings(), ignoring_warnings()), (fit._fitting(), fit._fitting()):
            first.__enter__()
            second.__enter__()
            first.__exit__(None, None, None)
            during = settings()
            second.__exit__(None, None, None)
            assert settings() == before
        assert min(during[0]) == 1


def test_warnings_are_ignored_in_one_thread_only():
    with warnings.catch_warnings(record=True, action="always") as seen, ignoring_warnings():
        warnings.warn("here", stacklevel=1)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(warnings.warn, "there").result()
    assert [str(warning.message) for warning in seen] == ["there"]
