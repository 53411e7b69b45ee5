"""Vectors of 16 numbers, for kernels whose loops LLVM does not vectorise by itself.

They are LLVM's portable vectors, which it maps onto whatever the CPU has. Every operation is
defined to the bit. A scalar operand stands for 16 copies of itself, in the vector's type.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from sweepzip_models.kernel import inline

WIDTH = 16
PLACES = np.arange(WIDTH, dtype=np.int32)

Vector = Any
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


_FLOATS, _INTEGERS = _VectorType(types.float32), _VectorType(types.int32)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


class _Emitter:
    """The instructions of one call."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.values, self.result = signature.args, values, signature.return_type

    def vector(self, argument: int, kind: _VectorType) -> ir.Value:
        value, given = self.values[argument], self.kinds[argument]
        if given == kind:
            return value
        return self.spread(self.context.cast(self.builder, value, given, kind.dtype))

    def spread(self, scalar: ir.Value) -> ir.Value:
        blank = ir.VectorType(scalar.type, WIDTH)(ir.Undefined)
        return self.shuffle(self.builder.insert_element(blank, scalar, _INDEX(0)), [0] * WIDTH)

    def shuffle(self, first: ir.Value, order: Any, second: ir.Value = None) -> ir.Value:
        mask = ir.VectorType(_INDEX, WIDTH)(list(order))
        return self.builder.shuffle_vector(first, second or first, mask)

    def below(self, first: ir.Value, second: ir.Value) -> ir.Value:
        whole = isinstance(first.type.element, ir.IntType)
        return (self.builder.icmp_signed if whole else self.builder.fcmp_ordered)(
            "<", first, second
        )

    def address(self, argument: int, index: ir.Value, count: int) -> ir.Value:
        """Of `count` elements of a C-ordered array, from a flat index on."""
        context, builder = self.context, self.builder
        assert self.kinds[argument].layout == "C"
        array = context.make_array(self.kinds[argument])(context, builder, self.values[argument])
        if vars(config)["BOUNDSCHECK"]:
            for end in (index, builder.add(index, index.type(count - 1))):
                cgutils.do_boundscheck(context, builder, end, array.nitems)
        first = builder.gep(array.data, [index])
        return builder.bitcast(first, ir.VectorType(array.data.type.pointee, count).as_pointer())

    def index(self, argument: int) -> ir.Value:
        value, kind = self.values[argument], self.kinds[argument]
        return self.context.cast(self.builder, value, kind, types.intp)

    def elements(self, argument: int, count: int) -> ir.Value:
        """The address of the array in one argument, at the index in the next."""
        return self.address(argument, self.index(argument + 1), count)

    def converted(self, instruction: str) -> ir.Value:
        """The only argument, in the result's type."""
        wanted = self.context.get_value_type(self.result)
        return getattr(self.builder, instruction)(self.values[0], wanted)

    def call(self, name: str, value: ir.Value) -> ir.Value:
        signature = ir.FunctionType(value.type, [value.type])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, [value])


def _typed(result: Any, arguments: tuple, emit: Callable[[_Emitter], Any]) -> tuple:
    return result(*arguments), lambda *call: emit(_Emitter(*call))


def _kind(*operands: Any) -> _VectorType:
    return next(each for each in operands if isinstance(each, _VectorType))


def _operation(define: Callable[..., tuple | None]) -> Callable[..., Any]:
    return intrinsic(define)


@_operation
def load(_: Any, array: Any, index: Any) -> tuple:
    """16 elements of a float32, int32 or int16 array, from a flat index on."""

    def emit(e: _Emitter) -> ir.Value:
        value = e.builder.load(e.elements(0, WIDTH), align=1)
        narrow = array.dtype == types.int16
        return e.builder.sext(value, ir.VectorType(_INDEX, WIDTH)) if narrow else value

    kinds = {types.float32: _FLOATS, types.int32: _INTEGERS, types.int16: _INTEGERS}
    return _typed(kinds[array.dtype], (array, index), emit)


@_operation
def store(_: Any, array: Any, index: Any, vector: Any) -> tuple:
    """The array has the vector's type, or is int16 and takes the low halves."""
    kind = _INTEGERS if array.dtype == types.int16 else _VectorType(array.dtype)

    def emit(e: _Emitter) -> None:
        target, value = e.elements(0, WIDTH), e.vector(2, kind)
        if array.dtype != kind.dtype:
            value = e.builder.trunc(value, target.type.pointee)
        e.builder.store(value, target, align=1)

    return _typed(types.void, (array, index, vector), emit)


@_operation
def take(_: Any, array: Any, indices: Any) -> tuple:
    """The elements of a float32 or int32 array at 16 flat indices, none of them negative."""

    def emit(e: _Emitter) -> ir.Value:
        builder, taken = e.builder, e.context.get_value_type(e.result)(ir.Undefined)
        for place in map(_INDEX, range(WIDTH)):
            index = builder.zext(builder.extract_element(e.values[1], place), cgutils.intp_t)
            one = builder.load(e.address(0, index, 1), align=1)
            taken = builder.insert_element(taken, builder.extract_element(one, _INDEX(0)), place)
        return taken

    return _typed(_VectorType(array.dtype), (array, indices), emit)


@_operation
def transpose(_: Any, source: Any, start: Any, target: Any, at: Any, pitch: Any) -> tuple:
    """Store the columns of 16 consecutive vectors in order, from `at` on and `pitch` apart."""

    def emit(e: _Emitter) -> None:
        builder, half = e.builder, WIDTH // 2
        start, at, pitch = (e.index(argument) for argument in (1, 3, 4))
        rows = [
            builder.load(e.address(0, builder.add(start, start.type(WIDTH * row)), WIDTH), align=1)
            for row in range(WIDTH)
        ]
        zipped = [place // 2 + place % 2 * WIDTH for place in range(WIDTH)]
        for _ in range(WIDTH.bit_length() - 1):
            rows = [
                e.shuffle(rows[row], [place + skip for place in zipped], rows[row + half])
                for row in range(half)
                for skip in (0, half)
            ]
        for row in rows:
            builder.store(row, e.address(2, at, WIDTH), align=1)
            at = builder.add(at, pitch)

    assert source.dtype == target.dtype
    return _typed(types.void, (source, start, target, at, pitch), emit)


@_operation
def spread(_: Any, scalar: Any) -> tuple:
    """16 copies, as float32 or int32."""
    kind = _FLOATS if isinstance(scalar, types.Float) else _INTEGERS
    return _typed(kind, (scalar,), lambda e: e.vector(0, kind))


@_operation
def element(_: Any, vector: Any, place: Any) -> tuple:
    return _typed(vector.dtype, (vector, place), lambda e: e.builder.extract_element(*e.values))


@_operation
def to_floats(_: Any, vector: Any) -> tuple:
    return _typed(_FLOATS, (vector,), lambda e: e.converted("sitofp"))


@_operation
def to_integers(_: Any, vector: Any) -> tuple:
    """Truncated. They must fit into int32."""
    if vector == _INTEGERS:
        return _typed(vector, (vector,), lambda e: e.values[0])
    return _typed(_INTEGERS, (vector,), lambda e: e.converted("fptosi"))


@_operation
def bits_as_floats(_: Any, vector: Any) -> tuple:
    return _typed(_FLOATS, (vector,), lambda e: e.converted("bitcast"))


@_operation
def bits_of(_: Any, vector: Any) -> tuple:
    return _typed(_INTEGERS, (vector,), lambda e: e.converted("bitcast"))


@_operation
def magnitude(_: Any, vector: Any) -> tuple:
    return _typed(_FLOATS, (vector,), lambda e: e.call(f"llvm.fabs.v{WIDTH}f32", e.values[0]))


@_operation
def sqrt(_: Any, vector: Any) -> tuple:
    return _typed(_FLOATS, (vector,), lambda e: e.call(f"llvm.sqrt.v{WIDTH}f32", e.values[0]))


@_operation
def if_below(_: Any, first: Any, second: Any, then: Any, otherwise: Any) -> tuple:
    """`then if first < second else otherwise`, in each place."""
    compared, result = _kind(first, second), _kind(then, otherwise)

    def emit(e: _Emitter) -> ir.Value:
        below = e.below(e.vector(0, compared), e.vector(1, compared))
        return e.builder.select(below, e.vector(2, result), e.vector(3, result))

    return _typed(result, (first, second, then, otherwise), emit)


@_operation
def count_below(_: Any, vector: Any, limit: Any) -> tuple:
    def emit(e: _Emitter) -> ir.Value:
        bits = e.builder.bitcast(e.below(e.values[0], e.vector(1, vector)), ir.IntType(WIDTH))
        return e.builder.ctpop(e.builder.zext(bits, ir.IntType(64)))

    return _typed(types.int64, (vector, limit), emit)


@_operation
def _moved_up(_: Any, vector: Any, places: Any) -> tuple | None:
    """Each element a constant number of places later, with zeros before."""
    if not isinstance(places, types.IntegerLiteral):
        return None

    def emit(e: _Emitter) -> ir.Value:
        first = WIDTH - places.literal_value
        return e.shuffle(e.values[0].type(None), range(first, first + WIDTH), e.values[0])

    return _typed(vector, (vector, places), emit)


@_operation
def pair_products(_: Any, pairs: Any, start: Any, pair: Any, index: Any) -> tuple:
    """The int32 dot products of 16 pairs of int16 with one such pair, at flat indices.

    x86 has an instruction for this, which does twice the work of a float32 one.
    """

    def emit(e: _Emitter) -> ir.Value:
        builder, wide = e.builder, ir.VectorType(_INDEX, 2 * WIDTH)
        many = builder.load(e.elements(0, 2 * WIDTH), align=1)
        one = builder.bitcast(builder.load(e.elements(2, 2), align=1), _INDEX)
        copies = builder.bitcast(e.spread(one), many.type)
        products = builder.mul(builder.sext(many, wide), builder.sext(copies, wide))
        return builder.add(*(e.shuffle(products, range(odd, 2 * WIDTH, 2)) for odd in (0, 1)))

    return _typed(_INTEGERS, (pairs, start, pair, index), emit)


@inline
def minimum(first: Vector, second: Vector) -> Vector:
    """The second, if either is NaN. So is `maximum`."""
    return if_below(first, second, first, second)


@inline
def maximum(first: Vector, second: Vector) -> Vector:
    return if_below(second, first, first, second)


@inline
def running_max(vector: Vector) -> Vector:
    """Of each element, those before it, and zero."""
    vector = maximum(vector, _moved_up(vector, 1))
    vector = maximum(vector, _moved_up(vector, 2))
    vector = maximum(vector, _moved_up(vector, 4))
    return maximum(vector, _moved_up(vector, 8))


@inline
def running_sum(vector: Vector) -> Vector:
    vector = vector + _moved_up(vector, 1)
    vector = vector + _moved_up(vector, 2)
    vector = vector + _moved_up(vector, 4)
    return vector + _moved_up(vector, 8)


def _define_operator(function: Callable, for_integers: str | None, for_floats: str | None) -> None:
    @_operation
    def apply(_: Any, first: Any, second: Any) -> tuple:
        kind = _kind(first, second)
        name = for_floats if kind == _FLOATS else for_integers
        assert name

        def emit(e: _Emitter) -> ir.Value:
            return getattr(e.builder, name)(e.vector(0, kind), e.vector(1, kind))

        return _typed(kind, (first, second), emit)

    @overload(function, jit_options={"forceinline": True})
    def on_vectors(first: Any, second: Any) -> Callable | None:
        def implementation(first: Any, second: Any) -> Any:
            return apply(first, second)

        vectors = isinstance(first, _VectorType) or isinstance(second, _VectorType)
        return implementation if vectors else None


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.sub, "sub", "fsub")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, None, "fdiv")
_define_operator(operator.and_, "and_", None)
_define_operator(operator.rshift, "ashr", None)
_define_operator(operator.lshift, "shl", None)
