"""The two inner loops of a matrix product that must live in registers, as LLVM code.

Addresses are integers, and strides count floats.
"""

from __future__ import annotations

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from cptree.kernels.lanes import (
    FLOATS,
    INDEX,
    INTS,
    LANES,
    emit_call,
    emit_fma,
    emit_load,
    emit_splat,
    emit_store,
    intrinsic,
)

# The sums take 24 of AVX-512's 32 registers, or 12 of AVX2's 16.
ROWS = 6
VECTORS = 4 if LANES == 16 else 2
PANEL = VECTORS * LANES


def _at(builder: Any, address: Any, *steps: tuple[Any, Any]) -> Any:
    """The float that lies Σ index · stride past `address`."""
    pointer = builder.inttoptr(address, ir.FloatType().as_pointer())
    for step in steps:
        index, stride = (INDEX(x) if isinstance(x, int) else x for x in step)
        pointer = builder.gep(pointer, [builder.mul(index, stride)])
    return pointer


def _emit_prefetch(builder: Any, pointer: Any) -> None:
    """C has usually left the cache. It comes back while the sums are being made."""
    for_writing, keep, data = (INTS.element(x) for x in (1, 3, 1))
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_writing, keep, data)


def _emit_tile(builder: Any, rows: int, vectors: int, arguments: Any) -> None:
    _, columns, depth, a, a_row, a_column, b, start, start_row, c, c_row = arguments
    counts = [None] * (vectors - 1) + [builder.sub(columns, INDEX((vectors - 1) * LANES))]
    sums = {}
    for i, j in product(range(rows), range(vectors)):
        sums[i, j] = cgutils.alloca_once_value(builder, FLOATS(None))
        _emit_prefetch(builder, _at(builder, c, (i, c_row), (j, LANES)))
    with cgutils.for_range(builder, depth) as loop:
        k = loop.index
        row = [emit_load(builder, _at(builder, b, (k, PANEL), (j, LANES))) for j in range(vectors)]
        for i in range(rows):
            factor = emit_splat(builder, builder.load(_at(builder, a, (i, a_row), (k, a_column))))
            for j in range(vectors):
                builder.store(
                    emit_fma(builder, factor, row[j], builder.load(sums[i, j])), sums[i, j]
                )
    for (i, j), slot in sums.items():
        first = emit_load(builder, _at(builder, start, (i, start_row), (j, LANES)), counts[j])
        result = builder.fadd(first, builder.load(slot))
        emit_store(builder, _at(builder, c, (i, c_row), (j, LANES)), result, counts[j])


@intrinsic
def multiply_tile(typing: Any, arguments: Any) -> Any:
    """C = start + A B for at most ROWS × PANEL entries of C, where B is a packed panel.

    The tuple is (rows, columns, depth, A, its two strides, B, start, its stride, C, its stride).
    """

    def emit(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        values = cgutils.unpack_tuple(builder, packed[0])
        needed = builder.sdiv(builder.add(values[1], INDEX(LANES - 1)), INDEX(LANES))
        done = builder.append_basic_block()
        cases = builder.switch(builder.add(builder.mul(values[0], INDEX(8)), needed), done)
        for rows, vectors in product(range(1, ROWS + 1), range(1, VECTORS + 1)):
            case = builder.append_basic_block()
            cases.add_case(INDEX(rows * 8 + vectors), case)
            builder.position_at_end(case)
            _emit_tile(builder, rows, vectors, values)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.UniTuple(types.int64, 11)), emit


@intrinsic
def transpose_tile(typing: Any, source: Any, stride: Any, target: Any) -> Any:
    """Write the transpose of a LANES × LANES square into a packed panel."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, stride, target = arguments
        half = LANES // 2
        rows = [emit_load(builder, _at(builder, source, (i, stride))) for i in range(LANES)]
        zips = [INTS([s + k // 2 + k % 2 * LANES for k in range(LANES)]) for s in (0, half)]
        for _ in range(LANES.bit_length() - 1):  # log₂ perfect shuffles make a transpose.
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], z)
                for i in range(half)
                for z in zips
            ]
        for i, row in enumerate(rows):
            emit_store(builder, _at(builder, target, (i, PANEL)), row)

    return types.void(types.int64, types.int64, types.int64), emit
