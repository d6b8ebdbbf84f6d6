"""How kernels and their parts are compiled, and shared out among threads."""

import zlib
from pathlib import Path
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}  # wrappers that nothing calls slow the compiler
inline = numba.njit(forceinline=True, **_INNER)
serial = numba.njit(**_INNER)
_UNCOUNTED: dict[str, Any] = {**_INNER, "_nrt": False}
leaf: Any = numba.njit(**_UNCOUNTED)
"""Counts no references, which are atomic operations. So it may make no array, and return one only to a leaf."""

intrinsic: Any = numba.extending.intrinsic  # its type hints keep the first argument, which callers do not pass


def kernel(function: Any) -> Any:
    """Compiles an entry point of a `kernels` package, with threads, and caches it on disk."""
    # numba names its cache after the function and checks only that function's file, not those of what it inlines.
    package = next(folder for folder in Path(function.__code__.co_filename).parents if folder.name == "kernels")
    sources = b"".join(
        path.read_bytes() for path in sorted([*Path(__file__).parent.glob("*.py"), *package.rglob("*.py")])
    )
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    return numba.njit(parallel=True, cache=True, **_OPTIONS)(function)


@inline
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The range of `count` items that falls to one of several threads."""
    return count * part // parts, count * (part + 1) // parts
