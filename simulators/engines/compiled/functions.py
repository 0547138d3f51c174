"""Elementary functions of SIMD values, as power series. A library's would go lane by lane.

With `simd.py`, they let the law and a motor model use abs, **, and NumPy's abs, clip, cos, exp,
floor, log, maximum, minimum, rint, sign, sin, sqrt, square, tanh and where.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from gapmeter.simulators.engines.compiled.simd import (
    Lanes,
    Simd,
    binary_exponent,
    like,
    power_of_two,
)

# Called from compiled code alone, so Python needs no way in.
OPTIONS = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}
Function = TypeVar("Function", bound=Callable[..., Any])

# Past e to this power, either way, single precision has nothing left to tell.
_WIDEST_EXPONENT = 80.0
_SMALLEST = math.exp(-_WIDEST_EXPONENT)


def inlined(function: Function) -> Function:
    """Lets compiled code call it. In Python it stays as it is."""
    register_jitable(**OPTIONS)(function)
    return function


def _coefficients(term: Callable[[int], float], reach: float, simd: Simd) -> tuple[float, ...]:
    """A series' terms, highest first, as far as they matter for arguments up to `reach`."""
    resolution = np.finfo(str(simd.number)).eps / 2
    count = next(n for n in range(1, 40) if abs(term(n)) * reach**n < resolution)
    return tuple(term(n) for n in reversed(range(count)))


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    total = coefficients[0] * x + coefficients[1]
    for place in range(2, len(coefficients)):
        total = total * x + coefficients[place]
    return total


def _for_simd(function: Any) -> Callable[[Any], Any]:
    return overload(function, jit_options=OPTIONS, strict=False)  # type: ignore[no-any-return]


def cos_sin(angle: Lanes) -> tuple[Lanes, Lanes]:
    return np.cos(angle), np.sin(angle)


@_for_simd(cos_sin)
def _cos_sin(angle: Simd) -> Any:
    reach = (math.pi / 2) ** 2
    even = _coefficients(lambda n: (-1) ** n / math.factorial(2 * n), reach, angle)
    odd = _coefficients(lambda n: (-1) ** n / math.factorial(2 * n + 1), reach, angle)

    def by_half_angle(angle: Lanes) -> tuple[Lanes, Lanes]:
        half = 0.5 * angle - math.pi * np.rint(angle * (1 / math.tau))
        cos, sin = _polynomial(even, half * half), half * _polynomial(odd, half * half)
        return 1 - (sin + sin) * sin, (sin + sin) * cos

    return by_half_angle


@_for_simd(np.exp)
def _exp(x: Any) -> Any:
    if not isinstance(x, Simd):
        return None
    series = _coefficients(lambda n: 1 / math.factorial(n), math.log(2) / 2, x)

    def by_doubling(x: Lanes) -> Lanes:
        x = np.clip(x, -_WIDEST_EXPONENT, _WIDEST_EXPONENT)
        doublings = np.rint(x * (1 / math.log(2)))
        return power_of_two(doublings) * _polynomial(series, x - math.log(2) * doublings)

    return by_doubling


@_for_simd(np.log)
def _log(x: Any) -> Any:
    if not isinstance(x, Simd):
        return None
    series = _coefficients(lambda n: 2 / (2 * n + 1), (3 - math.sqrt(8)) ** 2, x)

    def by_halving(x: Lanes) -> Lanes:
        x = np.maximum(x, _SMALLEST)
        halvings = binary_exponent(x * math.sqrt(2))
        near_one = x * power_of_two(-halvings)
        ratio = (near_one - 1) / (near_one + 1)  # log x = 2 artanh((x − 1) / (x + 1))
        return math.log(2) * halvings + ratio * _polynomial(series, ratio * ratio)

    return by_halving


@_for_simd(operator.pow)
def _power(base: Any, exponent: Any) -> Any:
    def by_products(base: Lanes, exponent: int) -> Lanes:
        product = like(base, 1)
        for _ in range(abs(exponent)):
            product *= base
        return product if exponent >= 0 else 1 / product

    def by_logarithm(base: Lanes, exponent: Lanes) -> Lanes:
        odd = np.floor(exponent * like(base, 0.5)) != exponent * like(base, 0.5)
        size = np.where(base == 0, 0, np.exp(exponent * np.log(abs(base))))
        return np.where((base < 0) & odd, -size, size)

    if not isinstance(base, Simd):
        return None
    return by_products if isinstance(exponent, types.Integer) else by_logarithm


def _define(function: Any, formula: Callable[..., Lanes]) -> None:
    _for_simd(function)(lambda x, *others: formula if isinstance(x, Simd) else None)


_define(np.clip, lambda x, *ends: np.minimum(np.maximum(x, ends[0]), ends[1]))
_define(np.cos, lambda x: cos_sin(x)[0])
_define(np.sin, lambda x: cos_sin(x)[1])
_define(np.sign, lambda x: like(x, x > 0) - (x < 0))
_define(np.square, lambda x: x * x)
_define(np.tanh, lambda x: 1 - 2 / (np.exp(x + x) + 1))
