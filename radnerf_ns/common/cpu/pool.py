"""Runs a compiled function on each thread of numba's pool, which is torch's too wherever both use GNU OpenMP.

`parallel=True` calls the same pool, but through three wrappers, each of which compiles the whole kernel again.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils

_POINTER, _INTEGER = cgutils.voidptr_t, cgutils.intp_t
# A task is a ufunc's inner loop: (operands, sizes, strides, data).
_TASK = ir.FunctionType(ir.VoidType(), [_POINTER.as_pointer(), _INTEGER.as_pointer(), _INTEGER.as_pointer(), _POINTER])
# (task, operands, sizes, strides, data, inner dimensions, operand count, threads)
_PARALLEL_FOR = ir.FunctionType(ir.VoidType(), [_TASK.as_pointer(), *_TASK.args, _INTEGER, _INTEGER, _INTEGER])
_POOL_SIZE = ir.FunctionType(ir.IntType(32), [])
_SIZE, _ARGUMENTS, _SUCCEEDED = range(3)
"""The fields of a job, which is a task's data."""

_WORKQUEUE_LOCK = threading.Lock()
_intrinsic: Any = numba.extending.intrinsic


class Thread(NamedTuple):
    """Which of the threads that run a kernel this is."""

    number: int
    team_size: int


_THREAD = numba.typeof(Thread(0, 1))
_bodies: dict[str, Any] = {}
"""By name, since numba's cache tells closures apart by their pickles, and a compiled function's holds a random id."""


def make_launcher(body: Any) -> Callable[..., bool]:
    """For numba to compile: a function (team_size, arguments) that calls `body(thread, *arguments)` for each `Thread`
    of the team, and says whether all returned. A pool with fewer threads takes them in turns.
    """
    name = f"{body.__module__}.{body.__qualname__}"
    _bodies[name] = body

    def launch(team_size: int, arguments: tuple[Any, ...]) -> bool:
        return _run_team(name, team_size, arguments)

    launch.__module__, launch.__qualname__ = body.__module__, name
    return launch


def call_on_pool(compiled: Callable[..., Any], *arguments: Any) -> Any:
    """One caller at a time where the pool is numba's `workqueue`, as on a Mac: it aborts on two launches at once."""
    numba.get_num_threads()  # starts the pool, without which compiled code cannot be linked
    lock = _WORKQUEUE_LOCK if numba.threading_layer() == "workqueue" else nullcontext()
    # On one line: the viewer raises between any two, and could do so just before the lock is released.
    with lock: return compiled(*arguments)  # noqa: E701  # fmt: skip


@_intrinsic(prefer_literal=True)
def _run_team(typing_context: Any, name: Any, team_size: Any, arguments: Any) -> Any:
    if not isinstance(name, types.StringLiteral):
        return None
    body: Any = types.Dispatcher(_bodies[name.literal_value])
    body_signature = body.get_call_type(typing_context, (_THREAD, *arguments), {})
    compiled = body.dispatcher.overloads[body_signature.args]

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        _, size, packed = values
        context.add_linking_libs([compiled.library])
        fields = cgutils.make_anonymous_struct(builder, [size, packed, cgutils.true_bit])
        job = cgutils.alloca_once_value(builder, fields)
        task = _define_task(context, builder.module, compiled, job.type)
        # The pool moves an operand on by its stride for each item, so its distance from `data` is the item's number.
        data = builder.bitcast(job, _POINTER)
        loop = [cgutils.alloca_once_value(builder, value) for value in (data, size, _INTEGER(1))]
        pool_size = builder.call(cgutils.get_or_insert_function(builder.module, _POOL_SIZE, "get_num_threads"), [])
        parallel_for = cgutils.get_or_insert_function(builder.module, _PARALLEL_FOR, "numba_parallel_for")
        builder.call(parallel_for, [task, *loop, data, _INTEGER(0), _INTEGER(1), builder.sext(pool_size, _INTEGER)])
        return builder.extract_value(builder.load(job), _SUCCEEDED)

    return types.boolean(name, types.intp, arguments), generate


def _define_task(context: Any, module: ir.Module, compiled: Any, job_type: ir.Type) -> ir.Function:
    task = ir.Function(module, _TASK, module.get_unique_name("task"))
    task.linkage = "internal"
    builder, (operands, sizes, _, data) = ir.IRBuilder(task.append_basic_block()), task.args
    job = builder.bitcast(data, job_type)
    team_size, packed = (builder.load(cgutils.gep_inbounds(builder, job, 0, i)) for i in (_SIZE, _ARGUMENTS))
    first = builder.sub(builder.ptrtoint(builder.load(operands), _INTEGER), builder.ptrtoint(data, _INTEGER))
    with cgutils.for_range(builder, builder.load(sizes)) as loop:
        thread = context.make_tuple(builder, _THREAD, [builder.add(first, loop.index), team_size])
        arguments = [thread, *cgutils.unpack_tuple(builder, packed)]
        status, _ = context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            builder.store(cgutils.false_bit, cgutils.gep_inbounds(builder, job, 0, _SUCCEEDED))
    builder.ret_void()
    return task
