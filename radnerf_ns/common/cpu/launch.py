"""Calls numba kernels on tensors, with as many threads as torch has."""

import ctypes
import platform
from collections.abc import Callable
from typing import Any

import numba
import torch

from radnerf_ns.common.cpu.threads import share_cores, thread_count

THREADS = min(thread_count(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
numba.set_num_threads(THREADS)
torch.set_num_threads(THREADS)  # starting numba's pool has reset it
share_cores()

# Unless told to keep freed memory (mallopt(3)), glibc hands it back after every step, and the next step spends a
# quarter of its time on page faults.
if platform.libc_ver()[0] == "glibc":
    _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**30)
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**25)


def on_tensors(kernel: Callable[..., None]) -> Callable[..., None]:
    """Passes the thread count first, and then contiguous tensors, or named tuples of them, as arrays."""

    def run(*arguments: Any) -> None:
        numba.set_num_threads(THREADS)  # it is kept for each calling thread
        kernel(THREADS, *map(_as_arrays, arguments))

    return run


def _as_arrays(argument: Any) -> Any:
    if hasattr(argument, "_make"):
        return argument._make(map(_as_arrays, argument))
    if isinstance(argument, torch.Tensor):
        assert argument.is_contiguous(), "vector loads ignore strides"
        return argument.detach().numpy()
    return argument
