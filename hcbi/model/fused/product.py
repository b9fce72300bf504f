"""Products of float32 matrices some tens wide, on which BLAS spends a third of its time packing."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numpy.typing import NDArray

from rqa.compiling import compiled

WIDE, NARROW = (6, 16), (9, 8)  # rows and columns of a tile, whose sums stay in registers


def _tile(rows: int, columns: int) -> Any:
    """The kernel that computes one tile of out = a @ b, from row `y` and column `x` on."""
    vector, lanes = ir.VectorType(ir.FloatType(), columns), ir.VectorType(ir.IntType(32), columns)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        (y, x), (depth, width) = arguments[3:], cgutils.unpack_tuple(builder, b.shape)

        def at(array: Any, row: Any, length: Any, column: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, length), column)])

        def lanes_at(array: Any, row: Any) -> Any:
            return builder.bitcast(at(array, row, width, x), vector.as_pointer())

        ys = [builder.add(y, y.type(row)) for row in range(rows)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in ys]
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(lanes_at(b, loop.index), align=4)
            for row, total in zip(ys, sums, strict=True):
                left = builder.load(at(a, row, depth, loop.index))
                left = builder.insert_element(vector(None), left, ir.IntType(32)(0))
                left = builder.shuffle_vector(left, left, lanes(None))
                term = builder.fmul(left, right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in zip(ys, sums, strict=True):
            builder.store(builder.load(total), lanes_at(out, row), align=4)

    def typed(_: Any, a: Any, b: Any, out: Any, y: Any, x: Any) -> Any:
        if all(m.layout == "C" and m.dtype == types.float32 for m in (a, b, out)):
            return types.void(a, b, out, types.intp, types.intp), generate
        return None

    return numba.extending.intrinsic(typed)


_wide, _narrow = _tile(*WIDE), _tile(*NARROW)


@compiled(nogil=True)
def multiply(a: NDArray[np.float32], b: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """out = a @ b, all contiguous. The last tiles overlap their neighbours, so none overhangs."""
    rows, columns = out.shape
    if rows < NARROW[0] or columns < NARROW[1]:
        np.dot(a, b, out)
        return
    whole = columns - columns % WIDE[1]
    for x in range(0, whole, WIDE[1]):
        for y in range(0, rows, WIDE[0]):
            _wide(a, b, out, min(y, rows - WIDE[0]), x)
    for x in range(whole, columns, NARROW[1]):
        for y in range(0, rows, NARROW[0]):
            _narrow(a, b, out, min(y, rows - NARROW[0]), min(x, columns - NARROW[1]))
