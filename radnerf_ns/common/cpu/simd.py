"""Explicit vectors for numba, whose auto-vectoriser cannot keep a tile of a matrix product in registers.

A `Vector` is an LLVM vector of float32 or int32. LLVM splits it to fit the machine's registers, so the same code runs
on AVX-512, AVX2 and NEON. Operators work lane by lane, and a scalar operand is broadcast. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from radnerf_ns.common.cpu.jit import inline, intrinsic

LANES = 16

INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def splat(builder: ir.IRBuilder, scalar: ir.Value, lanes: int) -> ir.Value:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))


def _broadcast(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, vector: Vector) -> ir.Value:
    if isinstance(kind, Vector):
        return value
    return splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _address(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any, vector: Vector) -> ir.Value:
    """The address of `arguments[0].flat[arguments[1]]`, as that of a vector."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


def call_llvm(builder: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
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
        result = builder.extract_element(arguments[0], INT32(0))
        for lane in range(1, vector.lanes):
            result = builder.fadd(result, builder.extract_element(arguments[0], INT32(lane)))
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
absolute = _unary(types.float32, types.float32, lambda builder, x, _: call_llvm(builder, "fabs", x))
round_down = _unary(types.float32, types.float32, lambda builder, x, _: call_llvm(builder, "floor", x))
sqrt = _unary(types.float32, types.float32, lambda builder, x, _: call_llvm(builder, "sqrt", x))


def _shuffle(pick: Callable[[int], Any]) -> Any:
    """A function of two vectors of n lanes, which gives lanes `pick(n)` of both joined."""

    @intrinsic
    def apply(_: Any, x: Any, y: Any) -> Any:
        lanes = list(pick(x.lanes))
        mask = ir.VectorType(INT32, len(lanes))(lanes)
        return Vector(x.dtype, len(lanes))(x, y), lambda _, builder, __, pair: builder.shuffle_vector(*pair, mask)

    return apply


def alternating(lanes: int) -> list[int]:
    return [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]


join = _shuffle(lambda n: range(2 * n))
evens, odds = _shuffle(lambda n: range(0, 2 * n, 2)), _shuffle(lambda n: range(1, 2 * n, 2))
zip_low, zip_high = _shuffle(lambda n: alternating(n)[:n]), _shuffle(lambda n: alternating(n)[n:])


def _first_vector(*operands: types.Type) -> Any:
    return next((operand for operand in operands if isinstance(operand, Vector)), None)


def _lanewise(on_floats: Any, on_ints: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        vector = signature.return_type
        values = [_broadcast(context, builder, *pair, vector) for pair in zip(arguments, signature.args, strict=True)]
        return (on_floats if vector.dtype == types.float32 else on_ints)(builder, *values)

    return generate


def _define_operator(operators: tuple[Any, ...], on_floats: str | None, on_ints: str | None) -> None:
    """Not with `overload`, which would compile a function for each pair of types, and for each constant."""
    generate = _lanewise(
        lambda builder, *values: getattr(builder, str(on_floats))(*values, flags=("contract",)),
        lambda builder, *values: getattr(builder, str(on_ints))(*values),
    )
    for function in operators:
        type_callable(function)(lambda _: lambda x, y: _first_vector(x, y))
        for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *operands)(generate)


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
    return _first_vector(x, y, then, otherwise)(x, y, then, otherwise), _lanewise(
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


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Starts to bring `array.flat[offset]` into the cache."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments, array.dtype), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, INT32(0), INT32(3), INT32(1)])  # to read, kept near, as data

    return types.void(array, offset), generate
