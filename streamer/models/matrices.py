"""Products of the networks' small matrices, which BLAS is slow at: it first copies them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamer.models.kernels import Array, broadcast, kernel, single

# A tile of the product this large stays in the registers, even those of AVX2.
ROWS, COLUMNS = 6, 16


def _tile(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
    given = left, right, out, row, column

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ir, number = cgutils.ir, cgutils.intp_t
        vector = ir.VectorType(ir.FloatType(), COLUMNS)
        kind = ir.FunctionType(vector, [vector] * 3)
        fma = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{COLUMNS}f32")
        arrays = [context.make_array(given[n])(context, builder, arguments[n]) for n in range(3)]
        top, column = arguments[3:]

        def at(n: int, *index: Any, kind: Any = vector) -> Any:
            place = cgutils.get_item_pointer(context, builder, given[n], arrays[n], index)
            return builder.bitcast(place, kind.as_pointer())

        height, depth = cgutils.unpack_tuple(builder, arrays[0].shape)
        # Rows past the end repeat the tile's first.
        rows = [builder.add(top, number(k)) for k in range(ROWS)]
        rows = [builder.select(builder.icmp_signed("<", row, height), row, top) for row in rows]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(at(1, loop.index, column), align=4)
            for row, total in zip(rows, sums, strict=True):
                left = builder.load(at(0, row, loop.index, kind=vector.element))
                left = broadcast(builder, left, vector)
                builder.store(builder.call(fma, [left, right, builder.load(total)]), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), at(2, row, column), align=4)

    return types.void(*given), generate


# Fills the tile of `out` that begins at a row and a column.
tile: Callable[[Array, Array, Array, int, int], None] = intrinsic(_tile)


@kernel
def product(left: Array, right: Array) -> Array:
    """`left @ right`, in float32. `left` may be a transposed view."""
    right = np.ascontiguousarray(right)
    out = np.empty((len(left), right.shape[1]), np.float32)
    tiled = right.shape[1] - right.shape[1] % COLUMNS
    for row in range(0, len(left), ROWS):
        for column in range(0, tiled, COLUMNS):
            tile(left, right, out, row, column)
    for column in range(tiled, right.shape[1]):
        for row in range(len(left)):
            total = single(0)
            for k in range(len(right)):
                total += left[row, k] * right[k, column]
            out[row, column] = total
    return out
