"""Compiles every Triton kernel for the CUDA architecture given, as its real launch would, with no GPU."""

import sys
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget

from radnerf_ns.kernels import cuda
from tests.support.agreement import KERNELS, Case


def compile_kernels(architecture, case):
    target, compiled = GPUTarget("cuda", architecture, 32), {}
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: architecture, get_current_stream=lambda _: 0, get_current_target=lambda: target
        )
    )

    def launcher(kernel, grid):
        return lambda *args, **options: compiled.update({kernel.__name__: kernel.warmup(*args, grid=grid, **options)})

    triton.JITFunction.__getitem__ = launcher
    for run in KERNELS.values():
        run(cuda.BACKEND, case, "cpu")
    return compiled


if __name__ == "__main__":
    for name, kernel in compile_kernels(
        int(sys.argv[1]), Case(samples=64, ray_features=32, width=int(sys.argv[2]), deferred=sys.argv[3] == "sparse")
    ).items():
        print(name, kernel.metadata.shared)
