"""A vector of float32 lanes for numba, with arithmetic, partial loads and stores, σ and tanh.

Rows here are 30 to 300 wide. An auto-vectorised loop spends half its time on such a row's scalar
tail and calls libm for every exponential; explicit vectors do neither.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model


def _has_avx512() -> bool:
    chosen = getattr(numba.config, "CPU_FEATURES", None)
    if chosen is not None:
        return "+avx512f" in chosen
    try:
        return bool(binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM cannot list every processor's features.
        return False


LANES = 16 if _has_avx512() else 8
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(ir.IntType(32), LANES)
INDEX = ir.IntType(64)
_ALIGNMENT = ir.IntType(32)(4)


# Typed loosely, because callers do not pass an intrinsic's first parameter.
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code between runs where a folder allows it."""
    try:
        return numba.njit(function, cache=True, error_model="numpy")
    except RuntimeError:
        return numba.njit(function, error_model="numpy")


def inlined(function: Callable[..., Any]) -> Any:
    return numba.njit(function, forceinline=True, error_model="numpy")


class _Vector(types.Type):
    pass


vector = _Vector("lanes")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def emit_splat(builder: Any, scalar: Any) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, INDEX(0))
    return builder.shuffle_vector(one, one, INTS(None))


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)


def _emit_mask(builder: Any, count: Any) -> Any:
    counts = emit_splat(builder, builder.trunc(count, INTS.element))
    return builder.icmp_signed("<", INTS(list(range(LANES))), counts)


def emit_load(builder: Any, address: Any, count: Any = None) -> Any:
    """The first `count` lanes, and zeros. Masks are slow without AVX-512, hence the branch."""
    address = builder.bitcast(address, FLOATS.as_pointer())
    if count is None:
        return builder.load(address, align=4)
    slot = cgutils.alloca_once(builder, FLOATS)
    with builder.if_else(builder.icmp_signed(">=", count, INDEX(LANES))) as (whole, part):
        with whole:
            builder.store(builder.load(address, align=4), slot)
        with part:
            arguments = address, _ALIGNMENT, _emit_mask(builder, count), FLOATS(None)
            name = f"llvm.masked.load.v{LANES}f32.p0"
            builder.store(emit_call(builder, name, FLOATS, *arguments), slot)
    return builder.load(slot)


def emit_store(builder: Any, address: Any, value: Any, count: Any = None) -> None:
    address = builder.bitcast(address, FLOATS.as_pointer())
    if count is None:
        builder.store(value, address, align=4)
        return
    with builder.if_else(builder.icmp_signed(">=", count, INDEX(LANES))) as (whole, part):
        with whole:
            builder.store(value, address, align=4)
        with part:
            arguments = value, address, _ALIGNMENT, _emit_mask(builder, count)
            emit_call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)


def _is_matrix(given: Any) -> bool:
    """Any other array fails to compile, where it would be misread."""
    return (given.dtype, given.ndim, given.layout) == (types.float32, 2, "C")


def _emit_address(context: Any, builder: Any, matrix_type: Any, arguments: Any) -> Any:
    matrix = context.make_array(matrix_type)(context, builder, arguments[0])
    return cgutils.get_item_pointer(context, builder, matrix_type, matrix, arguments[1:3])


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """matrix[row, column : column + min(count, LANES)], unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_load(builder, _emit_address(context, builder, matrix, arguments), arguments[3])

    return (vector(matrix, *[types.int64] * 3), emit) if _is_matrix(matrix) else None


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, count: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_address(context, builder, matrix, arguments)
        emit_store(builder, address, arguments[4], arguments[3])

    return (types.void(matrix, *[types.int64] * 3, vector), emit) if _is_matrix(matrix) else None


def _lanewise(operation: Callable[..., Any]) -> Any:
    """An intrinsic of two vectors, either of which may be a number."""

    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            wide = [x if x.type == FLOATS else emit_splat(builder, x) for x in arguments]
            return operation(builder, *wide)

        return vector(*(x if x == vector else types.float32 for x in (a, b))), emit

    return apply


def _define(python_operator: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    overload(python_operator, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if vector in (a, b) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    return vector(types.float32), lambda context, builder, _, values: emit_splat(builder, *values)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_call(builder, f"llvm.sqrt.v{LANES}f32", FLOATS, *arguments)

    return vector(vector), emit


@intrinsic
def total(typing: Any, x: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return emit_call(builder, name, ir.FloatType(), ir.FloatType()(0), *arguments)

    return types.float32(vector), emit


def _emit_exponential(builder: Any, x: Any, offset: Any) -> Any:
    """exp(x) + offset, from exp(x) = 2ⁿ (1 + p) with p the series of exp(x − n ln 2) − 1."""

    def constant(value: float) -> Any:
        return FLOATS([value] * LANES)

    for comparison, bound in ((">", 80.0), ("<", -80.0)):  # Written so that NaN passes through.
        x = builder.select(builder.fcmp_ordered(comparison, x, constant(bound)), constant(bound), x)
    # Adding 1.5 · 2²³ rounds to a whole number, which lands in the low bits with its bias, 127.
    rounder = constant(1.5 * 2**23 + 127)
    rounded = emit_fma(builder, x, constant(1 / math.log(2)), rounder)
    n = builder.fsub(rounded, rounder)
    power = builder.bitcast(builder.shl(builder.bitcast(rounded, INTS), INTS([23] * LANES)), FLOATS)
    head = 355 / 512  # ln 2 in two parts, so that n times the first is exact.
    x = emit_fma(builder, n, constant(head - math.log(2)), emit_fma(builder, n, constant(-head), x))
    series = constant(1 / math.factorial(7))
    for k in range(6, 0, -1):
        series = emit_fma(builder, series, x, constant(1 / math.factorial(k)))
    return emit_fma(builder, power, builder.fmul(series, x), builder.fadd(power, offset))


_exp_plus = _lanewise(_emit_exponential)


@inlined
def sigmoid(x: Any) -> Any:
    return 1.0 / _exp_plus(0.0 - x, 1.0)


@inlined
def tanh(x: Any) -> Any:
    grown = _exp_plus(x + x, -1.0)
    return grown / (grown + 2.0)
