"""Teaches numba a number that fills a SIMD register, so that scalar code steps many lanes at once.

LLVM's own vectoriser gives up on loops this long. A `Simd` is an LLVM vector from the start, and
each operator below is one instruction on it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

# In annotations: a SIMD value or a mask of compiled code, which Python itself never holds.
Lanes = Any

# AVX2's. Wider registers are left half empty, and narrower ones take two instructions.
REGISTER_BYTES = 32
# Lets a product and a sum fuse. Nothing is reordered, and NaN and infinity still work.
_FUSED = ("contract",)


def lanes_of(precision: str) -> int:
    return REGISTER_BYTES // np.dtype(precision).itemsize


class Simd(types.Type):
    def __init__(self, number: types.Float) -> None:
        self.number, self.lanes = number, 8 * REGISTER_BYTES // number.bitwidth
        super().__init__(f"Simd({number})")


class Mask(types.Type):
    """A truth value for each lane of a SIMD value."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Mask({lanes})")


@register_model(Simd)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: Any, simd: Simd) -> None:
        number = manager.lookup(simd.number).get_value_type()
        super().__init__(manager, simd, ir.VectorType(number, simd.lanes))


@register_model(Mask)
class _MaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, mask: Mask) -> None:
        super().__init__(manager, mask, ir.VectorType(ir.IntType(1), mask.lanes))


@lower_cast(types.Number, Simd)
def _broadcast(context: Any, builder: Any, source: Any, simd: Simd, value: Any) -> Any:
    empty = context.get_value_type(simd)(ir.Undefined)
    number = context.cast(builder, value, source, simd.number)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), simd.lanes)(None))


@lower_cast(Mask, Simd)
def _ones_and_zeros(context: Any, builder: Any, mask: Mask, simd: Simd, value: Any) -> Any:
    return builder.uitofp(value, context.get_value_type(simd))


def _define(function: Any, emit: Callable[..., Any], signature: str) -> None:
    """Register an operator. In the signature P is a SIMD value, M a mask, and the result last."""
    takes, gives = signature.split(" ")

    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            wide = [item for item in arguments if isinstance(item, Simd | Mask)]
            numbers = [item for item in arguments if isinstance(item, types.Number)]
            if not wide or keywords or not len(wide + numbers) == len(arguments) == len(takes):
                return None
            values = [item for item in wide if isinstance(item, Simd)]
            kinds: dict[str, Any] = {"M": Mask(wide[0].lanes), "P": values[0] if values else None}
            pairs = zip(takes, arguments, strict=True)
            if any(kinds[k] is None or (k == "M" and item != kinds[k]) for k, item in pairs):
                return None
            return kinds[gives](*(kinds[kind] for kind in takes))

    @lower_builtin(function, *({"P": Simd, "M": Mask}[kind] for kind in takes))
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *arguments)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, simd: Any) -> Any:
        bits = 8 * REGISTER_BYTES // simd.type.count
        kind = ir.FunctionType(simd.type, [simd.type])
        full_name = f"llvm.{name}.v{simd.type.count}f{bits}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), [simd])

    return emit


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, *values: getattr(builder, name)(*values, flags=_FUSED)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction), "PP P")
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction), "PP P")
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _comparison(_sign), "PP M")
for _function, _name in {abs: "fabs", np.abs: "fabs", np.floor: "floor", np.sqrt: "sqrt"}.items():
    _define(_function, _llvm(_name), "P P")
_define(np.rint, _llvm("rint"), "P P")
_define(operator.neg, _arithmetic("fneg"), "P P")
_define(np.minimum, _extreme("<"), "PP P")
_define(np.maximum, _extreme(">"), "PP P")
_define(np.where, ir.IRBuilder.select, "MPP P")
_define(operator.and_, ir.IRBuilder.and_, "MM M")
_define(operator.or_, ir.IRBuilder.or_, "MM M")
_define(operator.invert, ir.IRBuilder.not_, "M M")


@intrinsic
def any_lane(typing: Any, mask: Mask) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), emit


@intrinsic
def like(typing: Any, simd: Simd, number: Any) -> Any:
    """A number in every lane, in the precision of `simd`."""
    return simd(simd, simd), lambda context, builder, signature, arguments: arguments[1]


def _bit_layout(simd: Simd) -> tuple[Any, int, int]:
    """The integers of a SIMD value's size, the bits of a mantissa, and the exponent's bias."""
    details = np.finfo(str(simd.number))
    integers = ir.VectorType(ir.IntType(details.bits), simd.lanes)
    return integers, details.nmant, details.maxexp - 1


@intrinsic
def power_of_two(typing: Any, simd: Simd) -> Any:
    """2 to the power of whole exponents within the normal range."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers, mantissa, bias = _bit_layout(simd)
        exponent = builder.add(builder.fptosi(arguments[0], integers), integers(bias))
        return builder.bitcast(builder.shl(exponent, integers(mantissa)), arguments[0].type)

    return simd(simd), emit


@intrinsic
def binary_exponent(typing: Any, simd: Simd) -> Any:
    """⌊log₂ x⌋ of a positive, normal x."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers, mantissa, bias = _bit_layout(simd)
        biased = builder.lshr(builder.bitcast(arguments[0], integers), integers(mantissa))
        return builder.sitofp(builder.sub(biased, integers(bias)), arguments[0].type)

    return simd(simd), emit
