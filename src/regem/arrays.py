"""The array type of the package, and the decorator of its compiled loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numba
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # No loop is passed as a value, so none needs that entry point compiled.
}


class _ForgivingCache(FunctionCache):
    """Numba's cache, which only saves time, so that neither a damaged file nor a full disk may end a fit."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            return self._empty()

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # Saving reads the index first. That may now name a file which was not written.
            self._empty()

    def _empty(self) -> None:
        with suppress(OSError):
            self.flush()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with Numba, and keep the result on disk if any cache folder is writable."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        dispatcher._cache = _ForgivingCache(function)  # This is all that Numba does for cache=True.
    return dispatcher
