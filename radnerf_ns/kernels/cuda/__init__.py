"""The Triton back end, for NVIDIA cards from Turing on. It needs no CUDA toolkit."""

from radnerf_ns.kernels.cuda import encoding, rays, rendering, update
from radnerf_ns.kernels.fused import FusedBackend, Kernels

BACKEND = FusedBackend(
    "triton",
    Kernels(
        cast=rays.cast,
        sample=rays.sample,
        encode=encoding.encode,
        encode_table_gradient=encoding.encode_table_gradient,
        encode_point_gradient=encoding.encode_point_gradient,
        render=rendering.render,
        render_gradients=rendering.render_gradients,
        update_table=update.update_table,
    ),
    is_graph_safe=True,
)
