"""Products of float32 matrices some tens wide, on which BLAS spends a third of its time packing."""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numpy.typing import NDArray

from rqa.compiling import compiled

#: The rows and columns of a tile, whose sums stay in registers.
WIDE, NARROW = (6, 16), (9, 8)
#: AVX-512 has registers for two, three or four wide tiles side by side, of so many rows.
MANY_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))
DOUBLE, TRIPLE, QUADRUPLE = 9, 7, 6


def _tile(rows: int, columns: int, abreast: int = 1) -> Any:
    """The kernel that computes some tiles of out = a @ b, from row `y` and column `x` on."""
    vector, lanes = ir.VectorType(ir.FloatType(), columns), ir.VectorType(ir.IntType(32), columns)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        (y, x), (depth, width) = arguments[3:], cgutils.unpack_tuple(builder, b.shape)

        def at(array: Any, row: Any, length: Any, column: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, length), column)])

        def lanes_at(array: Any, row: Any, column: Any) -> Any:
            return builder.bitcast(at(array, row, width, column), vector.as_pointer())

        def starts(first: Any, step: int, count: int, last: Any) -> list[Any]:
            places = (builder.add(first, first.type(step * n)) for n in range(count))
            return [builder.select(builder.icmp_signed("<", p, last), p, last) for p in places]

        ys = [builder.add(y, y.type(row)) for row in range(rows)]
        xs = starts(x, columns, abreast, builder.sub(width, width.type(columns)))
        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in xs] for _ in ys]
        with cgutils.for_range(builder, depth) as loop:
            rights = [builder.load(lanes_at(b, loop.index, column), align=4) for column in xs]
            for row, totals in zip(ys, sums, strict=True):
                left = builder.load(at(a, row, depth, loop.index))
                left = builder.insert_element(vector(None), left, ir.IntType(32)(0))
                left = builder.shuffle_vector(left, left, lanes(None))
                for right, total in zip(rights, totals, strict=True):
                    term = builder.fmul(left, right, flags=["contract"])
                    term = builder.fadd(builder.load(total), term, flags=["contract"])
                    builder.store(term, total)
        for row, totals in zip(ys, sums, strict=True):
            for column, total in zip(xs, totals, strict=True):
                builder.store(builder.load(total), lanes_at(out, row, column), align=4)

    def typed(_: Any, a: Any, b: Any, out: Any, y: Any, x: Any) -> Any:
        if all(m.layout == "C" and m.dtype == types.float32 for m in (a, b, out)):
            return types.void(a, b, out, types.intp, types.intp), generate
        return None

    return numba.extending.intrinsic(typed)


_wide, _narrow = _tile(*WIDE), _tile(*NARROW)
_double, _triple, _quadruple = _tile(DOUBLE, 16, 2), _tile(TRIPLE, 16, 3), _tile(QUADRUPLE, 16, 4)


@compiled(nogil=True)
def _multiply_abreast(a: NDArray, b: NDArray, out: NDArray) -> None:
    rows, columns = out.shape
    for x in range(0, max(columns - 16, 1), 48):
        if columns - x <= 32:
            for y in range(0, rows, DOUBLE):
                _double(a, b, out, min(y, rows - DOUBLE), x)
        elif 48 < columns - x <= 64:
            for y in range(0, rows, QUADRUPLE):
                _quadruple(a, b, out, min(y, rows - QUADRUPLE), x)
        else:
            for y in range(0, rows, TRIPLE):
                _triple(a, b, out, min(y, rows - TRIPLE), x)


@compiled(nogil=True)
def _multiply_singly(a: NDArray, b: NDArray, out: NDArray) -> None:
    rows, columns = out.shape
    whole = columns - columns % WIDE[1]
    for x in range(0, whole, WIDE[1]):
        for y in range(0, rows, WIDE[0]):
            _wide(a, b, out, min(y, rows - WIDE[0]), x)
    for x in range(whole, columns, NARROW[1]):
        for y in range(0, rows, NARROW[0]):
            _narrow(a, b, out, min(y, rows - NARROW[0]), x)


@compiled(nogil=True)
def multiply(a: NDArray[np.float32], b: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """out = a @ b, all contiguous. The last tiles overlap their neighbours, so none overhangs."""
    rows, columns = out.shape
    if rows < NARROW[0] or columns < NARROW[1]:
        np.dot(a, b, out)
    elif MANY_REGISTERS and columns >= WIDE[1]:
        _multiply_abreast(a, b, out)
    else:
        _multiply_singly(a, b, out)
