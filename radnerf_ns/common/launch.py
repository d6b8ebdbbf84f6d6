"""Calls numba kernels on tensors, with as many threads as torch has."""

from collections.abc import Callable
from typing import Any

import numba
import torch

# torch counts physical cores and follows OMP_NUM_THREADS. Starting numba's pool resets that count, so it is put back.
_THREADS = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
numba.set_num_threads(_THREADS)
torch.set_num_threads(_THREADS)

# Once glibc has seen a block this large freed, it keeps smaller ones for reuse (mallopt(3), M_MMAP_THRESHOLD).
# Otherwise every step maps its buffers anew, and spends a quarter of its time on page faults.
torch.empty(31 * 2**20, dtype=torch.uint8)


def on_tensors(kernel: Callable[..., None]) -> Callable[..., None]:
    """Passes the thread count first, and then contiguous tensors, or named tuples of them, as arrays."""

    def run(*arguments: Any) -> None:
        numba.set_num_threads(_THREADS)  # it is kept for each calling thread
        kernel(_THREADS, *map(_as_arrays, arguments))

    return run


def _as_arrays(argument: Any) -> Any:
    if hasattr(argument, "_make"):
        return argument._make(map(_as_arrays, argument))
    if isinstance(argument, torch.Tensor):
        assert argument.is_contiguous(), "vector loads ignore strides"
        return argument.detach().numpy()
    return argument
