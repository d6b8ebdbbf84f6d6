"""The innermost tile of a matrix product, in float32 or on pairs of bfloat16s."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from radnerf_ns.common.cpu.jit import intrinsic
from radnerf_ns.common.cpu.simd import INT32, LANES, Vector, alternating, call_llvm, splat

# The tile of a matrix product that fits in registers: 16 of AVX-512's 32, else 8 of AVX2's 16 or 16 of NEON's 32.
_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]  # None unless numba's target is overridden
_FEATURES = (get_host_cpu_features() if _FEATURES is None else _FEATURES).split(",")
TILE_ROWS, TILE_COLUMNS = (8, 32) if "+avx512f" in _FEATURES else (4, 16)
HAS_FAST_PAIRS = {"+avx512bf16", "+sse4a"} <= set(_FEATURES)
"""Whether a lane multiplies two bfloat16s as fast as one float32. So on AMD, which SSE4a marks, and not on Intel."""


def _call_x86(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.avx512bf16.{name}.512")
    return builder.call(function, operands)


@intrinsic
def paired(_: Any, x: Any, y: Any) -> Any:
    """LANES words that each hold a lane of x and of y as bfloat16s. Only with HAS_FAST_PAIRS."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        halves = _call_x86(builder, "cvtne2ps2bf16", ir.VectorType(ir.IntType(16), 2 * LANES), *arguments[::-1])
        mask = ir.VectorType(INT32, 2 * LANES)(alternating(LANES))
        return builder.bitcast(builder.shuffle_vector(halves, halves, mask), arguments[0].type)

    return x(x, y), generate


def _add_pair_products(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, sums: ir.Value) -> ir.Value:
    words = (builder.bitcast(value, ir.VectorType(INT32, LANES)) for value in (x, y))
    return _call_x86(builder, "dpbf16ps", sums.type, sums, *words)


def make_product_tile(columns: int, *, of_pairs: bool) -> Any:
    """A function that gives TILE_ROWS vectors of `columns` lanes. Vector i sums, over k below `depth`, the scalar
    `a.flat[a_offset + i * a_strides[0] + k * a_strides[1]]` times the vector at `b[k, b_offset]`.

    With `of_pairs`, both hold `paired` words, and each product is the sum of two.
    """
    result, part = types.UniTuple(Vector(types.float32, columns), TILE_ROWS), ir.VectorType(ir.FloatType(), LANES)
    add_product: Any = (
        _add_pair_products if of_pairs else lambda builder, *values: call_llvm(builder, "fmuladd", *values)
    )

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        left, right = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 3))
        row_stride, depth_stride = cgutils.unpack_tuple(builder, arguments[2])
        width, starts = builder.extract_value(right.shape, 1), range(columns // LANES)
        sums = [[cgutils.alloca_once_value(builder, part(None)) for _ in starts] for _ in range(TILE_ROWS)]
        with cgutils.for_range(builder, arguments[5]) as loop:
            address = builder.gep(right.data, [builder.add(arguments[4], builder.mul(loop.index, width))])
            address = builder.bitcast(address, part.as_pointer())
            row = [builder.load(builder.gep(address, [INT32(start)]), align=4) for start in starts]
            column = builder.gep(left.data, [builder.add(arguments[1], builder.mul(loop.index, depth_stride))])
            for i, slots in enumerate(sums):
                scalar = builder.load(builder.gep(column, [builder.mul(row_stride, cgutils.intp_t(i))]))
                for values, slot in zip(row, slots, strict=True):
                    builder.store(add_product(builder, splat(builder, scalar, LANES), values, builder.load(slot)), slot)
        mask = ir.VectorType(INT32, columns)(list(range(columns)))
        rows = [builder.shuffle_vector(builder.load(slots[0]), builder.load(slots[-1]), mask) for slots in sums]
        return context.make_tuple(builder, result, rows)

    @intrinsic
    def product_tile(_: Any, a: Any, a_offset: Any, a_strides: Any, b: Any, b_offset: Any, depth: Any) -> Any:
        return result(a, types.intp, types.UniTuple(types.intp, 2), b, types.intp, types.intp), generate

    return product_tile
