"""A 64-byte vector type for kernels: 16 float32 or 8 float64 lanes.

Rows of ratings are short, and the loops that LLVM vectorizes by itself spend most of their time
on set-up and remainders. LLVM lowers these vectors to whatever instructions the processor has.
Positions count elements from the start of a C-contiguous array of any shape. `load` and `store`
also take a pair (row, column).
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

# An intrinsic gets the types of its arguments, and returns its signature and a function that
# generates its code. Kernels call it without its first argument, which type hints cannot say.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

VECTOR_BYTES = 64
LANES = 16  # of float32
LANES64 = 8


def padded(length: int) -> int:
    """The length rounded up to whole float32 vectors."""
    return -(-length // LANES) * LANES


def aligned_zeros(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % VECTOR_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


class Vector(types.Type):
    """Numba's type for a vector. `+`, `-`, `*` and `/` work lane by lane, also with a number."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


def _llvm_type(dtype: Any) -> Any:
    element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
    return ir.VectorType(element, 8 * VECTOR_BYTES // dtype.bitwidth)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, _llvm_type(vector.dtype))


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    """A pointer to the vector at a flat position of an array."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [position]), _llvm_type(array_type.dtype).as_pointer())


def _checked_address(
    context: Any, builder: Any, array_type: Any, array: Any, position: Any, n_lanes: int = 0
) -> Any:
    """A pointer to a vector. Under NUMBA_BOUNDSCHECK=1, one that leaves the array raises."""
    fields = context.make_array(array_type)(context, builder, array)
    if isinstance(position.type, ir.ArrayType):  # a pair (row, column)
        row, column = cgutils.unpack_tuple(builder, position)
        width = builder.extract_value(fields.shape, 1)
        position = builder.add(builder.mul(row, width), column)
    if context.enable_boundscheck:  # `n_lanes` is how many will be read, or 0 for all.
        for lane in 0, (n_lanes or _llvm_type(array_type.dtype).count) - 1:
            index = builder.add(position, position.type(lane))
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return _address(context, builder, array_type, array, position)


def _position_type(given: Any) -> Any:
    return types.UniTuple(types.intp, 2) if isinstance(given, types.BaseTuple) else types.intp


def _shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    """A vector of these lanes, which are numbered through `left` and on through `right`."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(left, right, mask)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, dtype: Any) -> Any:
    """A vector as it is, or a number of the type `given` in every lane."""
    if isinstance(given, Vector):
        return value
    empty = _llvm_type(dtype)(None)
    scalar = context.cast(builder, value, given, dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, empty, [0] * empty.type.count)


@intrinsic
def zero(_: Any) -> Any:
    """A float32 vector of zeros."""
    return Vector(types.float32)(), lambda *_: _llvm_type(types.float32)(None)


@intrinsic
def zero64(_: Any) -> Any:
    """A float64 vector of zeros."""
    return Vector(types.float64)(), lambda *_: _llvm_type(types.float64)(None)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_checked_address(context, builder, array, *args), align=4)

    return Vector(array.dtype)(array, _position_type(position)), generate


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _checked_address(context, builder, array, *args[:2]), align=4)

    return types.none(array, _position_type(position), Vector(array.dtype)), generate


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start fetching a cache line. The position may lie past the end."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        address, word = _address(context, builder, array, *args), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep, is_data = word(0), word(3), word(1)  # 3: in all levels of the cache
        builder.call(
            function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, keep, is_data]
        )

    return types.none(array, types.intp), generate


def _fold(builder: Any, lanes: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine the two halves of the lanes until one number is left."""
    while (half := lanes.type.count // 2) > 0:
        low = _shuffle(builder, lanes, lanes, list(range(half)))
        lanes = combine(low, _shuffle(builder, lanes, lanes, list(range(half, 2 * half))))
    return builder.extract_element(lanes, ir.IntType(32)(0))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return vector.dtype(vector), lambda _, builder, __, args: _fold(builder, args[0], builder.fadd)


@intrinsic
def highest_lane(_: Any, vector: Any) -> Any:
    """The largest value in any lane."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        def higher(left: Any, right: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", left, right), left, right)

        return _fold(builder, args[0], higher)

    return vector.dtype(vector), generate


@intrinsic
def where_positive(_: Any, vector: Any, value: Any) -> Any:
    """The value, a vector or a number, in the lanes where `vector` is above zero; 0 in the rest."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        zeros = args[0].type(None)
        values = _as_vector(context, builder, args[1], value, vector.dtype)
        return builder.select(builder.fcmp_ordered(">", args[0], zeros), values, zeros)

    return vector(vector, value), generate


@intrinsic
def add_eight_products(_: Any, array: Any, row: Any, left: Any, right: Any) -> Any:
    """array[row] += left·right, for a row of eight floats and two tuples of eight numbers."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = ir.VectorType(_llvm_type(array.dtype).element, 8)

        def packed(numbers: Any, given: Any) -> Any:
            lanes = kind(None)
            for lane, number in enumerate(cgutils.unpack_tuple(builder, numbers)):
                number = context.cast(builder, number, given[lane], array.dtype)
                lanes = builder.insert_element(lanes, number, ir.IntType(32)(lane))
            return lanes

        table = context.make_array(array)(context, builder, args[0])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, args[1], builder.extract_value(table.shape, 0))
        first = builder.gep(table.data, [builder.mul(args[1], args[1].type(8))])
        address = builder.bitcast(first, kind.as_pointer())
        products = builder.fmul(packed(args[2], left), packed(args[3], right), flags=["contract"])
        sums = builder.fadd(builder.load(address, align=4), products, flags=["contract"])
        builder.store(sums, address, align=4)

    return types.none(array, types.intp, left, right), generate


@intrinsic
def clip(_: Any, vector: Any, low: Any, high: Any) -> Any:
    """Each lane held between bounds, which are vectors or numbers. NaN becomes `low`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = args[0]
        for is_inside, value, given in (">", args[1], low), ("<", args[2], high):
            bound = _as_vector(context, builder, value, given, vector.dtype)
            result = builder.select(builder.fcmp_ordered(is_inside, result, bound), result, bound)
        return result

    return vector(vector, low, high), generate


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = args[0].type
        name = f"llvm.sqrt.v{kind.count}f{vector.dtype.bitwidth}"
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(root, args)

    return vector(vector), generate


@intrinsic
def frexp(_: Any, vector: Any) -> Any:
    """Positive float32 lanes as `mantissa * 2**exponent`, with mantissas from 1 to 2."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, integers = args[0].type, ir.VectorType(ir.IntType(32), LANES)
        bits = builder.bitcast(args[0], integers)
        one = integers([127 << 23] * LANES)  # 1.0: an exponent of 127, above 23 bits of fraction
        fraction = builder.and_(bits, integers([2**23 - 1] * LANES))
        mantissa = builder.bitcast(builder.or_(fraction, one), floats)
        exponent = builder.ashr(builder.sub(bits, one), integers([23] * LANES))
        parts = mantissa, builder.sitofp(exponent, floats)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), generate


@intrinsic
def load_columns(_: Any, array: Any, row_starts: Any, column: Any) -> Any:
    """Four float32 columns from `column` on, across the LANES rows that start at `row_starts`.

    Loads put each row's piece into the right quarter of a vector, so that every shuffle stays
    inside 128 bits. Shuffles across those are slow on most processors.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = context.make_array(row_starts)(context, builder, args[1]).data

        def piece(lane: int) -> Any:
            """The four wanted cells of one row."""
            at = builder.add(builder.load(builder.gep(starts, [args[2].type(lane)])), args[2])
            address = _checked_address(context, builder, array, args[0], at, n_lanes=4)
            kind = ir.VectorType(ir.FloatType(), 4)
            return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)

        def join(left: Any, right: Any) -> Any:
            return _shuffle(builder, left, right, list(range(2 * left.type.count)))

        def mix(left: Any, right: Any, *picks: int) -> Any:
            """In each quarter, pick from `left`'s lanes 0 to 3 and `right`'s 4 to 7."""
            lanes = [
                at + pick % 4 + pick // 4 * LANES for at in range(0, LANES, 4) for pick in picks
            ]
            return _shuffle(builder, left, right, lanes)

        a, b, c, d = (
            join(join(piece(row), piece(row + 4)), join(piece(row + 8), piece(row + 12)))
            for row in range(4)
        )
        columns = [  # a 4×4 transpose within each quarter
            mix(mix(a, b, *half), mix(c, d, *half), *picks)
            for half in ((0, 4, 1, 5), (2, 6, 3, 7))
            for picks in ((0, 1, 4, 5), (2, 3, 6, 7))
        ]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(Vector(types.float32), 4)(array, row_starts, types.intp), generate


def _define_arithmetic(operators: list[Any], instruction: str) -> None:
    """Define a lane-wise operator between vectors, or a vector and a number."""

    class Typing(templates.AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            return next((given(*args) for given in args if isinstance(given, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            _as_vector(context, builder, value, given, signature.return_type.dtype)
            for value, given in zip(args, signature.args, strict=True)
        ]
        return getattr(builder, instruction)(*operands, flags=["contract"])

    # `overload` would compile a function for each pair of types.
    for python_operator in operators:
        templates.infer_global(python_operator)(Typing)
        for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(python_operator, *kinds)(generate)


_define_arithmetic([operator.add, operator.iadd], "fadd")
_define_arithmetic([operator.sub, operator.isub], "fsub")
_define_arithmetic([operator.mul], "fmul")
_define_arithmetic([operator.truediv], "fdiv")
