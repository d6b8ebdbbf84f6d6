"""How kernels and their parts are compiled, and shared out among threads."""

from typing import Any

import numba

from radnerf_ns.common.sources import source_digest

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}  # wrappers that nothing calls slow the compiler
inline = numba.njit(forceinline=True, **_INNER)
serial = numba.njit(**_INNER)
_UNCOUNTED: dict[str, Any] = {**_INNER, "_nrt": False}
leaf: Any = numba.njit(**_UNCOUNTED)
"""Counts no references, which are atomic operations. So it may make no array, and return one only to a leaf."""

intrinsic: Any = numba.extending.intrinsic  # its type hints keep the first argument, which callers do not pass


def kernel(function: Any) -> Any:
    """Compiles an entry point, with threads, and caches it on disk."""
    # numba names its cache after the function and checks only that function's file, not those of what it inlines.
    function.__qualname__ += f"_{source_digest(function.__module__)[:8]}"
    return numba.njit(parallel=True, cache=True, **_OPTIONS)(function)


@inline
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The range of `count` items that falls to one of several threads."""
    return count * part // parts, count * (part + 1) // parts
