"""Settings of the whole process that a fit changes for a while, in a way that fits in several threads can share."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class Shared:
    """A context that the first thread to come enters, and the last one to go leaves.

    If each thread saved and restored a setting by itself, one that began later would restore the other's value.
    """

    def __init__(self, context: Callable[[], AbstractContextManager[object]]) -> None:
        self._context, self._entered, self._n_users, self._lock = context, ExitStack(), 0, threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self._n_users == 0:
                self._entered.enter_context(self._context())
            self._n_users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_users -= 1
            if self._n_users == 0:
                self._entered.close()


_thread_pools = cache(ThreadpoolController)
one_blas_thread = Shared(lambda: _thread_pools().limit(limits=1, user_api="blas"))
# Libraries that a fit calls, scikit-learn among them, set warning filters in a way that two threads can leave behind.
filters_restored = Shared(warnings.catch_warnings)


@cache
def _switch(message: str) -> tuple[ContextVar[bool], Any]:
    """A switch that each thread sets for itself, and a category that holds every user warning while it is on."""
    switch = ContextVar(f"ignoring {message}", default=False)

    class WhileOn(type):
        def __subclasscheck__(cls, category: type) -> bool:
            return switch.get() and issubclass(category, UserWarning)

    return switch, WhileOn("Ignored", (UserWarning,), {})


@contextmanager
def ignoring_warnings(message: str = "") -> Iterator[None]:
    """Ignore the user warnings that start with the pattern `message`, in this thread alone."""
    switch, category = _switch(message)
    with filters_restored:
        warnings.filterwarnings("ignore", message, category)
        token = switch.set(True)
        try:
            yield
        finally:
            switch.reset(token)
