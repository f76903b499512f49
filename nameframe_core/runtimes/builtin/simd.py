"""Work in the processor's vector lanes: a node's eight boxes, or a pixel's 16 samples, at once.

numba cannot express this, so it is written in LLVM IR, which compiles for any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WIDTH, LANES = 8, 16
ROUNDING = 1 + 2e-6  # more than float32 can lose, so that no ray slips past a box
# Direct3D's pattern: each has its own row and column. In this order, the first few lie evenly.
_XS = 4, 13, 11, 2, 7, 10, 12, 0, 9, 3, 6, 8, 15, 5, 14, 1
_YS = 2, 11, 3, 12, 5, 13, 7, 8, 9, 6, 14, 1, 4, 10, 15, 0
PLACES = tuple(((x + 0.5) / LANES, (y + 0.5) / LANES) for x, y in zip(_XS, _YS, strict=True))
# In a tile, a pixel has three vectors of 32 bits: 1 / depth, the body and the triangle.
NEARNESS, BODY, TRIANGLE, PIXEL = (LANES * n for n in range(4))
_FLOAT, _INT, _LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)


class _Lanes:
    """Builds the body of an intrinsic."""

    def __init__(self, count: int, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self._count, self._context, self._builder = count, context, builder
        self._types, self._values = signature.args, values

    def constant(self, kind: Any, *numbers: float) -> Any:
        return ir.Constant(
            ir.VectorType(kind, self._count), numbers * (self._count // len(numbers))
        )

    def address(self, argument: int, kind: Any, start: Any, offset: int = 0) -> Any:
        context, builder = self._context, self._builder
        array = context.make_array(self._types[argument])(context, builder, self._values[argument])
        first = builder.gep(array.data, [builder.add(start, _LONG(offset))])
        return builder.bitcast(first, ir.VectorType(kind, self._count).as_pointer())

    def load(self, argument: int, kind: Any, start: Any, offset: int = 0) -> Any:
        return self._builder.load(self.address(argument, kind, start, offset), align=4)

    def spread(self, value: Any) -> Any:
        blank = ir.Constant(ir.VectorType(value.type, self._count), ir.Undefined)
        first = self._builder.insert_element(blank, value, _INT(0))
        return self._builder.shuffle_vector(first, blank, self.constant(_INT, 0))

    def pick(self, order: str, a: Any, b: Any) -> Any:
        """`b` if either is NaN."""
        return self._builder.select(self._builder.fcmp_ordered(order, a, b), a, b)

    def bits(self, flags: Any) -> Any:
        return self._builder.zext(self._builder.bitcast(flags, ir.IntType(self._count)), _LONG)

    def plane(self, terms: Any, x: Any, y: Any) -> Any:
        """a x + b y + c, at the samples of the pixel whose corner is (x, y)."""
        builder = self._builder
        a, b, c = (builder.extract_value(terms, n) for n in range(3))
        across, down = (self.constant(_FLOAT, *each) for each in zip(*PLACES, strict=True))
        own = builder.fadd(builder.fmul(self.spread(a), across), builder.fmul(self.spread(b), down))
        corner = builder.fadd(builder.fmul(a, x), builder.fadd(builder.fmul(b, y), c))
        return builder.fadd(own, self.spread(corner))


@intrinsic
def intersect_boxes(
    typing: Any, boxes: Any, links: Any, node: Any, ray: Any, limit: Any, keys: Any
) -> Any:
    """A bit for each of the node's boxes that a ray or a beam enters within `limit`.

    A ray is three triples: its origin and the reciprocals of its direction, as float32, and for
    each axis the row (0 to 5) of the side that it meets first. A beam is its origin and, for each
    of the six sides, a reciprocal, and minus infinity if the beam leaves there, or else 0; and
    infinity if it enters there, or else 0. `keys[:8]` is filled with each box's link, under 32 bits
    that sort as the distance to the box does.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _Lanes(WIDTH, context, builder, signature, values)
        first = builder.mul(values[2], _LONG(WIDTH))

        def part(row: int, column: int) -> Any:
            return builder.extract_value(values[3], [row, column])

        def distance(side: Any, axis: int, inverse: Any) -> Any:
            start = builder.add(builder.mul(first, _LONG(6)), builder.mul(side, _LONG(WIDTH)))
            apart = builder.fsub(lanes.load(0, _FLOAT, start), lanes.spread(part(0, axis)))
            return builder.fmul(apart, lanes.spread(inverse))

        near, far = lanes.constant(_FLOAT, 0.0), lanes.spread(values[4])
        for side in range(3 if len(ray) == 3 else 6):
            if len(ray) == 3:
                rows = part(2, side), builder.sub(_LONG(2 * side + 3), part(2, side))
                enters, leaves = (distance(row, side, part(1, side)) for row in rows)
            else:
                meets = distance(_LONG(side), side % 3, part(1, side))
                enters, leaves = (builder.fadd(meets, lanes.spread(part(n, side))) for n in (2, 3))
            near, far = lanes.pick(">", enters, near), lanes.pick("<", leaves, far)
        near = builder.fmul(near, lanes.constant(_FLOAT, 1 / ROUNDING))
        longs = ir.VectorType(_LONG, WIDTH)
        high = builder.zext(builder.bitcast(near, ir.VectorType(_INT, WIDTH)), longs)
        low = builder.zext(lanes.load(1, _INT, first), longs)
        both = builder.or_(builder.shl(high, lanes.constant(_LONG, 32)), low)
        builder.store(both, lanes.address(5, _LONG, _LONG(0)), align=8)
        return lanes.bits(builder.fcmp_ordered("<=", near, far))

    return types.int64(boxes, links, types.int64, ray, types.float32, keys), build


@intrinsic
def covered_samples(typing: Any, tile: Any, start: Any, planes: Any, x: Any, y: Any) -> Any:
    """A bit for each sample that is within three of the `planes`, and nearer by the fourth."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _Lanes(LANES, context, builder, signature, values)
        a, b, c, nearness = (
            lanes.plane(builder.extract_value(values[2], n), *values[3:]) for n in range(4)
        )
        least = lanes.pick("<", lanes.pick("<", a, b), c)
        is_within = builder.fcmp_ordered(">=", least, lanes.constant(_FLOAT, 0.0))
        is_nearer = builder.fcmp_ordered(">", nearness, lanes.load(0, _FLOAT, values[1], NEARNESS))
        return lanes.bits(builder.and_(is_within, is_nearer))

    return types.int64(tile, types.int64, planes, types.float32, types.float32), build


@intrinsic
def set_samples(
    typing: Any, tile: Any, start: Any, plane: Any, x: Any, y: Any, bits: Any, body: Any, face: Any
) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _Lanes(LANES, context, builder, signature, values)
        chosen = builder.trunc(values[5], ir.IntType(LANES))
        chosen = builder.bitcast(chosen, ir.VectorType(ir.IntType(1), LANES))
        vectors = lanes.plane(*values[2:5]), lanes.spread(values[6]), lanes.spread(values[7])
        for offset, new in zip((NEARNESS, BODY, TRIANGLE), vectors, strict=True):
            address = lanes.address(0, new.type.element, values[1], offset)
            builder.store(builder.select(chosen, new, builder.load(address, align=4)), address, 4)
        return context.get_dummy_value()

    place, owner = (types.float32,) * 2, (types.int32,) * 2
    return types.void(tile, types.int64, plane, *place, types.int64, *owner), build


@intrinsic
def samples_of(typing: Any, tile: Any, start: Any, body: Any, triangle: Any) -> Any:
    """A bit for each of a pixel's samples that shows the triangle."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _Lanes(LANES, context, builder, signature, values)
        same = (
            builder.icmp_signed("==", lanes.load(0, _INT, values[1], offset), lanes.spread(value))
            for offset, value in zip((BODY, TRIANGLE), values[2:], strict=True)
        )
        return lanes.bits(builder.and_(*same))

    return types.int64(tile, types.int64, types.int32, types.int32), build


@intrinsic(prefer_literal=True)
def least_nearness(typing: Any, tile: Any, pixels: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _Lanes(LANES, context, builder, signature, values)
        # No nearness is negative, so their bits sort as they do.
        least, *others = (
            lanes.load(0, _INT, _LONG(PIXEL * n)) for n in range(pixels.literal_value)
        )
        for other in others:
            least = builder.select(builder.icmp_signed("<", other, least), other, least)
        for step in (8, 4, 2, 1):
            order = lanes.constant(_INT, *(lane ^ step for lane in range(LANES)))
            other = builder.shuffle_vector(least, least, order)
            least = builder.select(builder.icmp_signed("<", other, least), other, least)
        return builder.bitcast(builder.extract_element(least, _INT(0)), _FLOAT)

    return types.float32(tile, pixels), build


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.Constant(ir.IntType(1), 1))

    return types.uint64(types.int64), build


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), build
