"""How kernels and their parts are compiled, and shared out among threads."""

from collections.abc import Callable
from typing import Any

import numba

from radnerf_ns.common.cpu.caching import cached_njit
from radnerf_ns.common.cpu.linking import BodyCompiler, OutlinedCompiler, PartCompiler
from radnerf_ns.common.cpu.pool import Thread, call_on_pool, make_launcher

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True, "no_cfunc_wrapper": True}


def _part(compiler: type[PartCompiler], **options: Any) -> Any:
    options = {**_OPTIONS, "no_cpython_wrapper": True, **options}
    return numba.njit(pipeline_class=compiler, **options)


inline = _part(PartCompiler, forceinline=True)
serial = _part(PartCompiler)
leaf = _part(PartCompiler, _nrt=False)
"""Counts no references, which are atomic operations. So it may make no array, and return one only to a leaf."""
outlined = _part(OutlinedCompiler, _nrt=False, forceinline=False)  # which it would inherit from an inline caller
"""A leaf that is never inlined: for a large one with many callers, each of which would compile a copy."""

intrinsic: Any = numba.extending.intrinsic  # its type hints keep the first argument, which callers do not pass


def kernel(function: Any) -> Callable[..., None]:
    """An entry point, cached on disk. Each thread runs `function`, whose first argument is its `Thread`.

    The caller passes the number of threads in that place, and arrays that do not overlap.
    """
    body = _part(BodyCompiler, _nrt=True)(function)
    # Uncounted, or the threads would fight over the reference counts of the arguments.
    launcher = cached_njit(_nrt=False, **_OPTIONS)(make_launcher(body))

    def run(team_size: int, *arguments: Any) -> None:
        if not call_on_pool(launcher, team_size, arguments):
            raise RuntimeError(f"The kernel {function.__name__} failed, most likely for lack of memory.")

    return run


@inline
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The range of `count` items that falls to one of several threads."""
    return count * part // parts, count * (part + 1) // parts


@inline
def own_share(count: int, thread: Thread) -> tuple[int, int]:
    return share(count, thread.number, thread.team_size)
