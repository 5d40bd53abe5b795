"""Short vectors for kernels: one cache line of an array's last axis, held in a pair of SIMD registers.

Numba vectorises only an innermost loop, so it cannot keep the sums of many bins in registers while it loops
over their terms. With these it can. LLVM maps them to whichever registers the processor has.

For arithmetic, complex values must be *planar*: their real parts in one register and their imaginary parts in
the other. Real values need no such step, and the functions for it pass them through.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

VECTOR_BYTES = 64

type _Typed = tuple[Any, Callable[..., Any]]  # an intrinsic's signature, and the function that emits its code
_intrinsic: Callable[[Callable[..., _Typed]], Callable[..., Any]] = extending.intrinsic


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Vector({dtype})")
        self.is_complex = isinstance(dtype, types.Complex)
        bits = dtype.bitwidth // (1 + self.is_complex)
        lanes, group = 4 * VECTOR_BYTES // bits, 128 // bits
        self.registers = ir.ArrayType(ir.VectorType({32: ir.FloatType, 64: ir.DoubleType}[bits](), lanes), 2)
        # Values move only within groups of 128 bits, which is quick. Any order of the lanes will do.
        self.planar_order = [
            register + first + at
            for part in (0, 1)
            for first in range(0, lanes, group)
            for register in (0, lanes)
            for at in range(part, group, 2)
        ]


extending.register_model(_Vector)(
    lambda manager, vector: extending.models.PrimitiveModel(manager, vector, vector.registers)
)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the vector that starts at ``array[index]``, which are the first two arguments."""
    array_type, index_types = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = [
        context.cast(builder, value, index_type, types.intp)
        for value, index_type in zip(cgutils.unpack_tuple(builder, arguments[1]), index_types, strict=True)
    ]
    start = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(start, _Vector(array_type.dtype).registers.as_pointer())


def _reordering(vector: _Vector, order: Sequence[int]) -> _Typed:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if not vector.is_complex:
            return arguments[0]
        pair, lanes = cgutils.unpack_tuple(builder, arguments[0]), len(order) // 2
        masks = map(ir.VectorType(ir.IntType(32), lanes), (order[:lanes], order[lanes:]))
        return cgutils.pack_array(builder, [builder.shuffle_vector(*pair, mask) for mask in masks])

    return vector(vector), emit


@_intrinsic
def zeros(_typing: Any, like: Any) -> _Typed:
    """A vector of zeros, of an array's type."""
    vector = _Vector(like.dtype)
    return vector(like), lambda *_: vector.registers(None)


@_intrinsic
def load(_typing: Any, array: Any, index: Any) -> _Typed:
    """The vector that starts at ``array[index]``. The last axis must be contiguous, and long enough."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return _Vector(array.dtype)(array, index), emit


@_intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> _Typed:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(array, index, vector), emit


@_intrinsic
def planar(_typing: Any, vector: Any) -> _Typed:
    """Complex values as an array holds them, made planar."""
    return _reordering(vector, vector.planar_order)


@_intrinsic
def interleaved(_typing: Any, vector: Any) -> _Typed:
    """The inverse of `planar`."""
    order = vector.planar_order
    return _reordering(vector, [order.index(lane) for lane in sorted(order)])


@_intrinsic
def conjugated(_typing: Any, vector: Any) -> _Typed:
    """The complex conjugates of planar values."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first, second = cgutils.unpack_tuple(builder, arguments[0])
        return cgutils.pack_array(builder, [first, builder.fneg(second) if vector.is_complex else second])

    return vector(vector), emit


@_intrinsic
def negated(_typing: Any, vector: Any) -> _Typed:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(
            builder, list(map(builder.fneg, cgutils.unpack_tuple(builder, arguments[0])))
        )

    return vector(vector), emit


@_intrinsic
def add_product(_typing: Any, total: Any, _a: Any, _b: Any) -> _Typed:
    """``total + a * b``, of planar values."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def fused(start: Any, x: Any, y: Any) -> Any:
            return builder.fadd(start, builder.fmul(x, y, flags=["contract"]), flags=["contract"])

        sums, a, b = (cgutils.unpack_tuple(builder, argument) for argument in arguments)
        if not total.is_complex:
            return cgutils.pack_array(builder, list(map(fused, sums, a, b, strict=True)))
        real = fused(fused(sums[0], a[0], b[0]), builder.fneg(a[1]), b[1])
        return cgutils.pack_array(builder, [real, fused(fused(sums[1], a[0], b[1]), a[1], b[0])])

    return total(total, total, total), emit
