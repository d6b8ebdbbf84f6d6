"""The numba back end: threads, explicit vectors, and compiled code cached on disk."""

from collections.abc import Callable
from typing import Any

import numba
import torch

from radnerf_ns.kernels.cpu import encoding, rays, rendering, update
from radnerf_ns.kernels.fused import FusedBackend, Kernels
from radnerf_ns.kernels.interface import Decoders

# torch counts physical cores and follows OMP_NUM_THREADS. Starting numba's pool resets that count, so it is put back.
_THREADS = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
numba.set_num_threads(_THREADS)
torch.set_num_threads(_THREADS)

# Once glibc has seen a block this large freed, it keeps smaller ones for reuse (mallopt(3), M_MMAP_THRESHOLD).
# Otherwise every step maps its buffers anew, and spends a quarter of its time on page faults.
torch.empty(31 * 2**20, dtype=torch.uint8)


def _as_arrays(argument: Any) -> Any:
    if isinstance(argument, Decoders):
        return Decoders(*map(_as_arrays, argument))
    if isinstance(argument, torch.Tensor):
        assert argument.is_contiguous(), "vector loads ignore strides"
        return argument.detach().numpy()
    return argument


def _on_tensors(kernel: Callable[..., None]) -> Callable[..., None]:
    def run(*arguments: Any) -> None:
        numba.set_num_threads(_THREADS)  # it is kept for each calling thread
        kernel(_THREADS, *map(_as_arrays, arguments))

    return run


BACKEND = FusedBackend(
    "numba",
    Kernels(
        cast=_on_tensors(rays.cast),
        sample=_on_tensors(rays.sample),
        encode=_on_tensors(encoding.encode),
        encode_table_gradient=_on_tensors(encoding.encode_table_gradient),
        encode_point_gradient=_on_tensors(encoding.encode_point_gradient),
        render=_on_tensors(rendering.render),
        render_gradients=_on_tensors(rendering.render_gradients),
        update_table=_on_tensors(update.update_table),
    ),
    is_graph_safe=False,
)
