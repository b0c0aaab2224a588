from regem.arrays import compiled


def test_a_loop_compiles_where_no_cache_can_be_kept():
    # Numba finds no cache folder for a function without a file, just as when no folder is writable.
    assert compiled(eval("lambda x: 2 * x"))(21) == 42
