"""Triton's rendering against the reference without its rounding to half precision, which could hide a small term."""

import triton
import triton.language as tl

from radnerf_ns.kernels import cuda
from radnerf_ns.kernels.cuda import rendering
from tests.support.agreement import CASES, relative_errors


@triton.jit
def _unrounded(x):
    return x.to(tl.float32)


if __name__ == "__main__":
    rendering._half = _unrounded
    print(
        max(error for case in CASES.values() for error in relative_errors(cuda.BACKEND, "render", case, "cpu").values())
    )
