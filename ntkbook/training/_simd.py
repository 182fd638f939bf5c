"""A fixed-width vector of float64 for Numba, which LLVM maps to the CPU's SIMD registers.

Numba's own vectorizer does not keep a block of sums in registers across a loop, and the speed of
`_loop` comes from doing so. Offsets count elements of a C-contiguous array and are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model

# Four accumulators and their operands must fit in the register file.
LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ZERO = ir.Constant(_VECTOR, [0.0] * LANES)


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(name=f"float64x{lanes}")
        self.lanes = lanes

    @property
    def compiled(self) -> Any:
        return ir.VectorType(ir.DoubleType(), self.lanes)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.compiled)


_vector = _VectorType(LANES)
intrinsic: Any = _intrinsic  # callers omit the first argument, which Numba's annotations miss


def _emitting(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Pair a signature with its code. `emit` receives each array as a pointer to its data."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        output = emit(builder, *operands)
        return context.get_dummy_value() if result is types.none else output

    return result(*arguments), codegen


def _address(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, operands: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    full_name = f"llvm.{name}.v{operands[-1].type.count}f64"
    function = cgutils.get_or_insert_function(builder.module, kind, full_name)
    return builder.call(function, operands, **flags)


def _repeat(builder: Any, number: Any, lanes: int = LANES) -> Any:
    zero = ir.VectorType(ir.DoubleType(), lanes)([0.0] * lanes)
    first = builder.insert_element(zero, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, zero, ir.VectorType(ir.IntType(32), lanes)([0] * lanes))


def _sum(builder: Any, vector: Any) -> Any:
    start = ir.DoubleType()(-0.0)
    return _call(builder, "vector.reduce.fadd", start.type, (start, vector), fastmath=("reassoc",))


def _row_address(builder: Any, data: Any, index: Any, vector: Any) -> Any:
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [index])


@intrinsic
def zeros(_: Any) -> Any:
    """A vector of zeros."""
    return _emitting(_vector, (), lambda b: _ZERO)


@intrinsic
def spread(_: Any, array: Any, offset: Any) -> Any:
    """array.flat[offset] in every lane."""
    return _emitting(
        _vector, (array, types.intp), lambda b, data, at: _repeat(b, b.load(b.gep(data, [at])))
    )


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """array.flat[offset : offset + LANES]."""
    return _emitting(
        _vector, (array, types.intp), lambda b, data, at: b.load(_address(b, data, at), align=8)
    )


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """array.flat[offset : offset + LANES] = vector."""
    return _emitting(
        types.none,
        (array, types.intp, vector),
        lambda b, data, at, value: b.store(value, _address(b, data, at), align=8),
    )


@intrinsic
def muladd(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x·y + z."""
    return _emitting(_vector, (x, y, z), lambda b, *xyz: _call(b, "fmuladd", _VECTOR, xyz))


@intrinsic
def where_positive(_: Any, gate: Any, x: Any) -> Any:
    """x where gate > 0, and 0 elsewhere."""
    return _emitting(
        _vector, (gate, x), lambda b, z, x: b.select(b.fcmp_ordered(">", z, _ZERO), x, _ZERO)
    )


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return _emitting(types.float64, (vector,), _sum)


@intrinsic
def row(_: Any, matrix: Any, i: Any, columns: Any) -> Any:
    """matrix[i], whose length is that of the tuple `columns`."""
    vector = _VectorType(len(columns))

    def emit(b: Any, data: Any, i: Any, _: Any) -> Any:
        return b.load(_row_address(b, data, i, vector.compiled), align=8)

    return _emitting(vector, (matrix, types.intp, columns), emit)


@intrinsic
def set_row(_: Any, matrix: Any, i: Any, vector: Any) -> Any:
    """matrix[i] = vector."""

    def emit(b: Any, data: Any, i: Any, value: Any) -> Any:
        b.store(value, _row_address(b, data, i, value.type), align=8)

    return _emitting(types.none, (matrix, types.intp, vector), emit)


@intrinsic
def add(_: Any, x: Any, y: Any) -> Any:
    """x + y."""
    return _emitting(x, (x, y), lambda b, x, y: b.fadd(x, y))


@intrinsic
def subtract(_: Any, x: Any, y: Any) -> Any:
    """x − y."""
    return _emitting(x, (x, y), lambda b, x, y: b.fsub(x, y))


@intrinsic
def times(_: Any, factor: Any, x: Any) -> Any:
    """factor·x, for a number and a vector."""
    return _emitting(x, (types.float64, x), lambda b, f, x: b.fmul(_repeat(b, f, x.type.count), x))


@intrinsic
def absolute(_: Any, x: Any) -> Any:
    """|x|."""
    return _emitting(x, (x,), lambda b, x: _call(b, "fabs", x.type, [x]))


@intrinsic
def dot(_: Any, x: Any, y: Any) -> Any:
    """The inner product."""
    return _emitting(types.float64, (x, y), lambda b, x, y: _sum(b, b.fmul(x, y)))
