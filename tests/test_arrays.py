import pytest

from regem.arrays import compiled


def test_a_loop_compiles_where_no_cache_can_be_kept():
    # Numba finds no cache folder for a function without a file, just as when no folder is writable.
    assert compiled(eval("lambda x: 2 * x"))(21) == 42


@pytest.fixture
def fresh_loop(tmp_path, monkeypatch):
    """Compiles a loop as a new process would, with the cache in a folder of its own."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    return lambda: compiled(double)


def double(x):
    return 2 * x


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_written_anew(fresh_loop, tmp_path, pattern):
    fresh_loop()(1)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:30])
    assert fresh_loop()(21) == 42
    assert (loop := fresh_loop())(21) == 42
    assert loop.stats.cache_hits


def test_a_full_disk_does_not_stop_a_loop(fresh_loop, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", full)
    assert fresh_loop()(21) == 42
