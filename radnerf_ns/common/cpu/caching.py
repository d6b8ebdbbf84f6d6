"""Keeps compiled kernels on disk, where there is a folder for them."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numba

from radnerf_ns.common.sources import source_digest

NO_CACHE = "No folder can keep the compiled kernels, so every run compiles them. Set NUMBA_CACHE_DIR to a writable one."


def cached_njit(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit(cache=True)`, which without a writable folder says so and compiles in every process."""

    def decorate(function: Any) -> Any:
        # numba names its cache after the function and checks only that function's file, not those of what it inlines.
        function.__qualname__ += f"_{source_digest(function.__module__)[:8]}"
        compiled = numba.njit(**options)(function)
        try:
            compiled.enable_caching()
        except RuntimeError:
            _say_once(NO_CACHE)
        return compiled

    return decorate


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)
