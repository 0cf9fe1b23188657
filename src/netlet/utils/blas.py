"""Limit BLAS to one thread, for results that must not depend on the number of cores."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_lock, _limit = threading.Lock(), ExitStack()
_reference_count = 0


@functools.cache
def _get_controller() -> Any:
    import scipy.linalg  # noqa: F401 (SciPy bundles a second BLAS, and only loaded libraries are found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread inside the `with` block. The limit is process-wide, so users are counted."""
    global _reference_count
    with _lock:
        if not _reference_count:
            _limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _limit.close()
