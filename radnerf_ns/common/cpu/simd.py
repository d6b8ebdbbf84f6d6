"""Explicit vectors for numba, whose auto-vectoriser cannot keep a tile of a matrix product in registers.

A `Vector` is an LLVM vector of float32 or int32. LLVM splits it to fit the machine's registers, so the same code runs
on AVX-512, AVX2 and NEON. Operators work lane by lane, and a scalar operand is broadcast. Nothing checks bounds.
"""

import operator
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

LANES = 16

# The tile of a matrix product that fits in registers: 16 of AVX-512's 32, else 8 of AVX2's 16.
_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]  # None unless numba's target is overridden
_FEATURES = (get_host_cpu_features() if _FEATURES is None else _FEATURES).split(",")
TILE_ROWS, TILE_COLUMNS = (8, 32) if "+avx512f" in _FEATURES else (4, 16)
HAS_FAST_PAIRS = {"+avx512bf16", "+sse4a"} <= set(_FEATURES)
"""Whether a lane multiplies two bfloat16s as fast as one float32. So on AMD, which SSE4a marks, and not on Intel."""

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}  # wrappers that nothing calls slow the compiler
inline = numba.njit(forceinline=True, **_INNER)
serial = numba.njit(**_INNER)
leaf = numba.njit(_nrt=False, **_INNER)
"""Counts no references, which are atomic operations. So it may make no array, and return one only to a leaf."""

intrinsic: Any = numba.extending.intrinsic  # its type hints keep the first argument, which callers do not pass

_INT = ir.IntType(32)


def kernel(function: Any) -> Any:
    """Compiles an entry point of a `kernels` package, with threads, and caches it on disk."""
    # numba names its cache after the function and checks only that function's file, not those of what it inlines.
    package = next(folder for folder in Path(function.__code__.co_filename).parents if folder.name == "kernels")
    sources = b"".join(
        path.read_bytes() for path in sorted([*Path(__file__).parent.glob("*.py"), *package.rglob("*.py")])
    )
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    return numba.njit(parallel=True, cache=True, **_OPTIONS)(function)


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _splat(builder: ir.IRBuilder, scalar: ir.Value, lanes: int) -> ir.Value:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes)(None))


def _broadcast(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, vector: Vector) -> ir.Value:
    if isinstance(kind, Vector):
        return value
    return _splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _address(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any, vector: Vector) -> ir.Value:
    """The address of `arguments[0].flat[arguments[1]]`, as that of a vector."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


def _call(builder: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    kind = operands[0].type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f32"), operands
    )


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array.flat[offset : offset + lanes]` of a contiguous array, where `lanes` is a constant."""
    vector = Vector(array.dtype, lanes.literal_value)
    return vector(array, offset, lanes), lambda c, b, s, a: b.load(_address(c, b, s, a, vector), align=4)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector), align=4)

    return types.void(array, offset, vector), generate


@intrinsic(prefer_literal=True)
def zeros(_: Any, lanes: Any) -> Any:
    vector = Vector(types.float32, lanes.literal_value)
    return vector(lanes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def iota(_: Any) -> Any:
    """0, 1, ... as LANES floats."""
    vector = Vector(types.float32, LANES)
    return vector(), lambda context, *_: context.get_value_type(vector)([float(lane) for lane in range(LANES)])


@intrinsic
def any_nonzero(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        bits = builder.bitcast(
            builder.fcmp_unordered("!=", arguments[0], arguments[0].type(None)), ir.IntType(vector.lanes)
        )
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(vector), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        result = builder.extract_element(arguments[0], _INT(0))
        for lane in range(1, vector.lanes):
            result = builder.fadd(result, builder.extract_element(arguments[0], _INT(lane)))
        return result

    return vector.dtype(vector), generate


def _unary(source: types.Type, target: types.Type, emit: Callable[..., ir.Value]) -> Any:
    @intrinsic
    def apply(_: Any, x: Any) -> Any:
        assert x.dtype == source
        result = Vector(target, x.lanes)
        return result(x), lambda context, builder, _, a: emit(builder, a[0], context.get_value_type(result))

    return apply


to_int = _unary(types.float32, types.int32, ir.IRBuilder.fptosi)
to_float = _unary(types.int32, types.float32, ir.IRBuilder.sitofp)
bits_as_float = _unary(types.int32, types.float32, ir.IRBuilder.bitcast)
absolute = _unary(types.float32, types.float32, lambda builder, x, _: _call(builder, "fabs", x))
round_down = _unary(types.float32, types.float32, lambda builder, x, _: _call(builder, "floor", x))
sqrt = _unary(types.float32, types.float32, lambda builder, x, _: _call(builder, "sqrt", x))


def _shuffle(pick: Callable[[int], Any]) -> Any:
    """A function of two vectors of n lanes, which gives lanes `pick(n)` of both joined."""

    @intrinsic
    def apply(_: Any, x: Any, y: Any) -> Any:
        lanes = list(pick(x.lanes))
        mask = ir.VectorType(_INT, len(lanes))(lanes)
        return Vector(x.dtype, len(lanes))(x, y), lambda _, builder, __, pair: builder.shuffle_vector(*pair, mask)

    return apply


def _alternating(lanes: int) -> list[int]:
    return [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]


join = _shuffle(lambda n: range(2 * n))
evens, odds = _shuffle(lambda n: range(0, 2 * n, 2)), _shuffle(lambda n: range(1, 2 * n, 2))
zip_low, zip_high = _shuffle(lambda n: _alternating(n)[:n]), _shuffle(lambda n: _alternating(n)[n:])


def _call_x86(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.avx512bf16.{name}.512")
    return builder.call(function, operands)


@intrinsic
def paired(_: Any, x: Any, y: Any) -> Any:
    """LANES words that each hold a lane of x and of y as bfloat16s. Only with HAS_FAST_PAIRS."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        halves = _call_x86(builder, "cvtne2ps2bf16", ir.VectorType(ir.IntType(16), 2 * LANES), *arguments[::-1])
        mask = ir.VectorType(_INT, 2 * LANES)(_alternating(LANES))
        return builder.bitcast(builder.shuffle_vector(halves, halves, mask), arguments[0].type)

    return x(x, y), generate


def _add_pair_products(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, sums: ir.Value) -> ir.Value:
    words = (builder.bitcast(value, ir.VectorType(_INT, LANES)) for value in (x, y))
    return _call_x86(builder, "dpbf16ps", sums.type, sums, *words)


def _emit_lanewise(operands: tuple[types.Type, ...], on_floats: Any, on_ints: Any) -> Any:
    vector = next(operand for operand in operands if isinstance(operand, Vector))

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        values = [_broadcast(context, builder, *pair, vector) for pair in zip(arguments, signature.args, strict=True)]
        return (on_floats if vector.dtype == types.float32 else on_ints)(builder, *values)

    return vector(*operands), generate


def _define_operator(operators: tuple[Any, ...], on_floats: str | None, on_ints: str | None) -> None:
    @intrinsic
    def apply(_: Any, x: Any, y: Any) -> Any:
        return _emit_lanewise(
            (x, y),
            lambda builder, *values: getattr(builder, str(on_floats))(*values, flags=("contract",)),
            lambda builder, *values: getattr(builder, str(on_ints))(*values),
        )

    def choose(x, y):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (numba compares it with the lambda's)
        return (lambda x, y: apply(x, y)) if isinstance(x, Vector) or isinstance(y, Vector) else None

    for function in operators:
        overload(function, jit_options={"forceinline": True})(choose)


_define_operator((operator.add, operator.iadd), "fadd", "add")
_define_operator((operator.sub,), "fsub", "sub")
_define_operator((operator.mul,), "fmul", "mul")
_define_operator((operator.truediv,), "fdiv", None)
_define_operator((operator.xor,), None, "xor")
_define_operator((operator.and_,), None, "and_")
_define_operator((operator.rshift,), None, "lshr")


@intrinsic
def if_above(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where x > y, and `otherwise` in the rest."""
    return _emit_lanewise(
        (x, y, then, otherwise),
        lambda builder, x, y, *choices: builder.select(builder.fcmp_ordered(">", x, y), *choices),
        lambda builder, x, y, *choices: builder.select(builder.icmp_signed(">", x, y), *choices),
    )


@inline
def maximum(x: Any, y: Any) -> Any:
    """A NaN in x gives y, so clamping also makes an index safe."""
    return if_above(x, y, x, y)


@inline
def minimum(x: Any, y: Any) -> Any:
    return if_above(y, x, x, y)


@inline
def exp(x: Any) -> Any:
    """e^x to float32's precision for x below 88, as 2^n times a Taylor series in the remainder."""
    x = if_above(-80.0, x, -80.0, x)
    n = round_down(x * 1.4426950408889634 + 0.5)
    r = x - n * 0.693359375 + n * 2.1219444005469057e-4  # ln 2 in two parts, the first exact in a few bits
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * bits_as_float((to_int(n) + 127) * (1 << 23))


def make_product_tile(columns: int, *, of_pairs: bool) -> Any:
    """A function that gives TILE_ROWS vectors of `columns` lanes. Vector i sums, over k below `depth`, the scalar
    `a.flat[a_offset + i * a_strides[0] + k * a_strides[1]]` times the vector at `b[k, b_offset]`.

    With `of_pairs`, both hold `paired` words, and each product is the sum of two.
    """
    result, part = types.UniTuple(Vector(types.float32, columns), TILE_ROWS), ir.VectorType(ir.FloatType(), LANES)
    add_product: Any = _add_pair_products if of_pairs else lambda builder, *values: _call(builder, "fmuladd", *values)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        left, right = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 3))
        row_stride, depth_stride = cgutils.unpack_tuple(builder, arguments[2])
        width, starts = builder.extract_value(right.shape, 1), range(columns // LANES)
        sums = [[cgutils.alloca_once_value(builder, part(None)) for _ in starts] for _ in range(TILE_ROWS)]
        with cgutils.for_range(builder, arguments[5]) as loop:
            address = builder.gep(right.data, [builder.add(arguments[4], builder.mul(loop.index, width))])
            address = builder.bitcast(address, part.as_pointer())
            row = [builder.load(builder.gep(address, [_INT(start)]), align=4) for start in starts]
            column = builder.gep(left.data, [builder.add(arguments[1], builder.mul(loop.index, depth_stride))])
            for i, slots in enumerate(sums):
                scalar = builder.load(builder.gep(column, [builder.mul(row_stride, cgutils.intp_t(i))]))
                for values, slot in zip(row, slots, strict=True):
                    builder.store(
                        add_product(builder, _splat(builder, scalar, LANES), values, builder.load(slot)), slot
                    )
        mask = ir.VectorType(_INT, columns)(list(range(columns)))
        rows = [builder.shuffle_vector(builder.load(slots[0]), builder.load(slots[-1]), mask) for slots in sums]
        return context.make_tuple(builder, result, rows)

    @intrinsic
    def product_tile(_: Any, a: Any, a_offset: Any, a_strides: Any, b: Any, b_offset: Any, depth: Any) -> Any:
        return result(a, types.intp, types.UniTuple(types.intp, 2), b, types.intp, types.intp), generate

    return product_tile


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Starts to bring `array.flat[offset]` into the cache."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments, array.dtype), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # to read, kept near, as data

    return types.void(array, offset), generate


@inline
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The range of `count` items that falls to one of several threads."""
    return count * part // parts, count * (part + 1) // parts
