"""The numba back end: threads, explicit vectors, and compiled code cached on disk."""

from radnerf_ns.common.cpu.launch import on_tensors
from radnerf_ns.kernels.cpu import encoding, rays, render_backward, rendering, update
from radnerf_ns.kernels.fused import FusedBackend, Kernels

BACKEND = FusedBackend(
    "numba",
    Kernels(
        cast=on_tensors(rays.cast),
        sample=on_tensors(rays.sample),
        encode=on_tensors(encoding.encode),
        encode_table_gradient=on_tensors(encoding.encode_table_gradient),
        encode_point_gradient=on_tensors(encoding.encode_point_gradient),
        render=on_tensors(rendering.render),
        render_gradients=on_tensors(render_backward.render_gradients),
        update_table=on_tensors(update.update_table),
    ),
    is_graph_safe=False,
)
