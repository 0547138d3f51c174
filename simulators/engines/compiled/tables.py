"""Tables of named SIMD values: NumPy fills them as structured arrays, and compiled code reads them.

There, `rows(table)[i].name` and `rows(table)[i]["name"]` are a load from a fixed offset, with no
bounds check and no reference count.
"""

import math
import operator
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer,
    infer_getattr,
    infer_global,
)
from numba.extending import intrinsic, lower_builtin, models, register_model

from gapmeter.simulators.engines.compiled.geometry import COMPOUNDS
from gapmeter.simulators.engines.compiled.simd import REGISTER_BYTES, Simd, lanes_of

# In annotations: a structured array, and what compiled code makes of it and of one of its rows.
Table = Any
Rows = Any
Row = Any
# The name of one SIMD value, or a name with one of the `COMPOUNDS`.
Field = str | tuple[str, Any]

_BYTE_POINTER = ir.IntType(8).as_pointer()


@cache
def row_type(precision: str, fields: tuple[Field, ...], integers: tuple[str, ...]) -> np.dtype:
    """The SIMD values come first, then integers that all lanes share."""
    lanes = lanes_of(precision)
    parts: list[Any] = [
        (field, precision, (lanes,))
        if isinstance(field, str)
        else (field[0], precision, (len(field[1]._fields), lanes))
        for field in fields
    ]
    parts += [(name, np.int32) for name in integers]
    spare = -len(integers) % (REGISTER_BYTES // 4)
    return np.dtype(parts + [("_padding", np.int32, (spare,))] * (spare > 0))


def new_table(shape: tuple[int, ...], kind: np.dtype, zeroed: bool) -> Table:
    """A table that is aligned so that no SIMD value straddles two cache lines."""
    size = math.prod(shape) * kind.itemsize
    memory = (np.zeros if zeroed else np.empty)(size + REGISTER_BYTES, np.uint8)
    start = -memory.ctypes.data % REGISTER_BYTES
    return memory[start : start + size].view(kind).reshape(shape)


class _Pointer(types.Type):
    def __init__(self, record: types.Record) -> None:
        self.record = record
        super().__init__(f"{type(self).__name__}({record})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return type(self).__name__, (self.record,)


class _Rows(_Pointer):
    pass


class _Row(_Pointer):
    def field_type(self, name: str) -> Any:
        field = self.record.typeof(name)
        if not isinstance(field, types.NestedArray):
            return field
        simd = Simd(field.dtype)
        if field.ndim == 1:
            return simd
        return types.NamedUniTuple(simd, field.shape[0], COMPOUNDS[field.shape[0]])

    def address(self, context: Any, builder: Any, row: Any, name: str) -> Any:
        place = builder.gep(row, [ir.IntType(64)(self.record.offset(name))], inbounds=True)
        return builder.bitcast(place, context.get_value_type(self.field_type(name)).as_pointer())


@register_model(_Rows)
@register_model(_Row)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: _Pointer) -> None:
        super().__init__(manager, pointer, _BYTE_POINTER)


@intrinsic
def rows(typing: Any, table: Any) -> Any:
    """A pointer to the rows of a contiguous table, which the caller must keep alive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(table)(context, builder, arguments[0])
        return builder.bitcast(array.data, _BYTE_POINTER)

    return _Rows(table.dtype)(table), emit


@infer_global(operator.getitem)
class _GetRow(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        table, index = arguments
        if isinstance(table, _Rows) and isinstance(index, types.Integer):
            return _Row(table.record)(table, types.intp)
        return None


@lower_builtin(operator.getitem, _Rows, types.Integer)
def _get_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table, index = arguments
    offset = builder.mul(index, index.type(signature.args[0].record.size))
    return builder.gep(table, [offset], inbounds=True)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Row

    def generic_resolve(self, row: _Row, name: str) -> Any:
        return row.field_type(name) if name in row.record.fields else None


@lower_getattr_generic(_Row)
def _load(context: Any, builder: Any, kind: _Row, row: Any, name: str) -> Any:
    return builder.load(kind.address(context, builder, row, name), align=1)


@lower_setattr_generic(_Row)
def _store(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (kind, source), (row, value) = signature.args[:2], arguments
    value = context.cast(builder, value, source, kind.field_type(name))
    builder.store(value, kind.address(context, builder, row, name), align=1)


@infer
class _GetByName(AbstractTemplate):
    key = "static_getitem"

    def generic(self, arguments: Any, keywords: Any) -> Any:
        row, name = arguments
        if isinstance(row, _Row) and name in row.record.fields:
            return row.field_type(name)(row, types.literal(name))
        return None


@infer
class _SetByName(AbstractTemplate):
    key = "static_setitem"

    def generic(self, arguments: Any, keywords: Any) -> Any:
        row, name, value = arguments
        if isinstance(row, _Row) and name in row.record.fields:
            return types.none(row, types.literal(name), value)
        return None


@lower_builtin("static_getitem", _Row, types.StringLiteral)
def _load_by_name(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _load(context, builder, signature.args[0], *arguments)


@lower_builtin("static_setitem", _Row, types.StringLiteral, types.Any)
def _store_by_name(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    row, name, value = arguments
    kind, _, source = signature.args
    _store(context, builder, types.none(kind, source), (row, value), name)


@intrinsic
def gather(typing: Any, numbers: Any, start: Any, offsets: Any, first: Any) -> Any:
    """A SIMD value whose lane i holds `numbers.flat[start + offsets.flat[first + i]]`."""
    simd = Simd(numbers.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, lookup = (
            builder.gep(context.make_array(kind)(context, builder, array).data, [shift])
            for kind, array, shift in ((numbers, *arguments[:2]), (offsets, *arguments[2:]))
        )
        result = context.get_value_type(simd)(ir.Undefined)
        for lane in map(ir.IntType(32), range(simd.lanes)):
            offset = builder.load(builder.gep(lookup, [lane]))
            result = builder.insert_element(
                result, builder.load(builder.gep(source, [offset])), lane
            )
        return result

    return simd(numbers, types.intp, offsets, types.intp), emit
