"""Test a ray against a node's eight boxes at once, in the processor's vector lanes.

numba cannot express this, so it is written in LLVM IR, which compiles for any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WIDTH = 8
_FLOATS, _INTS, _LONGS = (
    ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), ir.IntType(32), ir.IntType(64))
)
_ROUNDING = 1 + 2e-6  # more than float32 can lose, so that no ray slips past a box


@intrinsic
def intersect_boxes(
    typing: Any, boxes: Any, links: Any, node: Any, ray: Any, limit: Any, keys: Any
) -> Any:
    """A bit for each of the node's boxes that the ray enters within `limit`.

    `ray` holds three triples: its origin and the reciprocals of its direction, as float32, and for
    each axis the row (0 to 5) of the side that it meets first. `keys[:8]` is filled with each box's
    link, under 32 bits that sort as the distance to the box does.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def long(number: int) -> Any:
            return ir.Constant(ir.IntType(64), number)

        def address(argument: int, offset: Any, kind: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

        def spread(value: Any) -> Any:
            blank = ir.Constant(_FLOATS, ir.Undefined)
            first = builder.insert_element(blank, value, ir.Constant(ir.IntType(32), 0))
            return builder.shuffle_vector(first, blank, ir.Constant(_INTS, [0] * WIDTH))

        def pick(order: str, a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(order, a, b), a, b)

        first = builder.mul(values[2], long(WIDTH))
        near, far = ir.Constant(_FLOATS, [0.0] * WIDTH), spread(values[4])
        for axis in range(3):
            origin, inverse, row = (builder.extract_value(values[3], [n, axis]) for n in range(3))
            distances = []
            for side in (row, builder.sub(long(2 * axis + 3), row)):
                offset = builder.add(builder.mul(first, long(6)), builder.mul(side, long(WIDTH)))
                planes = builder.load(address(0, offset, _FLOATS), align=4)
                distances.append(
                    builder.fmul(builder.fsub(planes, spread(origin)), spread(inverse))
                )
            near, far = pick(">", distances[0], near), pick("<", distances[1], far)
        near = builder.fmul(near, ir.Constant(_FLOATS, [1 / _ROUNDING] * WIDTH))
        high = builder.zext(builder.bitcast(near, _INTS), _LONGS)
        low = builder.zext(builder.load(address(1, first, _INTS), align=4), _LONGS)
        both = builder.or_(builder.shl(high, ir.Constant(_LONGS, [32] * WIDTH)), low)
        builder.store(both, address(5, long(0), _LONGS), align=8)
        met = builder.bitcast(builder.fcmp_ordered("<=", near, far), ir.IntType(WIDTH))
        return builder.zext(met, ir.IntType(64))

    return types.int64(boxes, links, types.int64, ray, types.float32, keys), build


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.Constant(ir.IntType(1), 1))

    return types.uint64(types.int64), build
