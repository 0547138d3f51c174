"""Vectors and inertias whose parts are SIMD values, and the plane rotations that move them."""

import operator
from typing import Any, NamedTuple

from numba.extending import overload

from gapmeter.simulators.engines.compiled.functions import OPTIONS, inlined
from gapmeter.simulators.engines.compiled.simd import Lanes


class Angle(NamedTuple):
    cos: Lanes
    sin: Lanes


class Vector(NamedTuple):
    x: Lanes
    y: Lanes
    z: Lanes


class Inertia(NamedTuple):
    xx: Lanes
    yy: Lanes
    zz: Lanes
    xy: Lanes
    xz: Lanes
    yz: Lanes


# What a table's field of so many SIMD values is read as.
COMPOUNDS = {2: Angle, 3: Vector, 6: Inertia}


def _is(kind: Any, compound: type) -> bool:
    return getattr(kind, "instance_class", None) is compound


@overload(operator.add, jit_options=OPTIONS, strict=False)
def _add(a: Any, b: Any) -> Any:
    if _is(a, Vector):
        return lambda a, b: Vector(a.x + b.x, a.y + b.y, a.z + b.z)
    if _is(a, Inertia):
        return lambda a, b: Inertia(
            a.xx + b.xx, a.yy + b.yy, a.zz + b.zz, a.xy + b.xy, a.xz + b.xz, a.yz + b.yz
        )
    return None


@inlined
def plus_scaled(start: Vector, v: Vector, factor: Lanes) -> Vector:
    return Vector(start.x + v.x * factor, start.y + v.y * factor, start.z + v.z * factor)


@inlined
def scaled(v: Vector, factor: Lanes) -> Vector:
    return Vector(v.x * factor, v.y * factor, v.z * factor)


@inlined
def plus_cross(start: Vector, a: Vector, b: Vector) -> Vector:
    """start + a × b, in an order that lets every product fuse with a sum."""
    return Vector(
        start.x + a.y * b.z - a.z * b.y,
        start.y + a.z * b.x - a.x * b.z,
        start.z + a.x * b.y - a.y * b.x,
    )


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return Vector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@inlined
def times(inertia: Inertia, v: Vector) -> Vector:
    xx, yy, zz, xy, xz, yz = inertia
    return Vector(
        xx * v.x + xy * v.y + xz * v.z,
        xy * v.x + yy * v.y + yz * v.z,
        xz * v.x + yz * v.y + zz * v.z,
    )


@inlined
def turned(u: Lanes, v: Lanes, angle: Angle) -> tuple[Lanes, Lanes]:
    """Two components of a vector, once it is turned in their plane."""
    return angle.cos * u - angle.sin * v, angle.sin * u + angle.cos * v


@inlined
def about_z(v: Vector, angle: Angle) -> Vector:
    x, y = turned(v.x, v.y, angle)
    return Vector(x, y, v.z)


@inlined
def about_x(v: Vector, angle: Angle) -> Vector:
    y, z = turned(v.y, v.z, angle)
    return Vector(v.x, y, z)


@inlined
def back(angle: Angle) -> Angle:
    return Angle(angle.cos, -angle.sin)


@inlined
def _turned_block(uu: Lanes, vv: Lanes, uv: Lanes, angle: Angle) -> tuple[Lanes, Lanes, Lanes]:
    cos, sin = angle
    shift = sin * (sin * (uu - vv) + cos * (uv + uv))
    return uu - shift, vv + shift, uv + sin * (cos * (uu - vv) - sin * (uv + uv))


@inlined
def inertia_about_z(inertia: Inertia, angle: Angle) -> Inertia:
    xx, yy, xy = _turned_block(inertia.xx, inertia.yy, inertia.xy, angle)
    xz, yz = turned(inertia.xz, inertia.yz, angle)
    return Inertia(xx, yy, inertia.zz, xy, xz, yz)


@inlined
def inertia_about_x(inertia: Inertia, angle: Angle) -> Inertia:
    yy, zz, yz = _turned_block(inertia.yy, inertia.zz, inertia.yz, angle)
    xy, xz = turned(inertia.xy, inertia.xz, angle)
    return Inertia(inertia.xx, yy, zz, xy, xz, yz)


@inlined
def shifted(inertia: Inertia, old: Vector, new: Vector, shift: Vector) -> Inertia:
    """Of a body moved by `shift`, given its first moment of mass before and after."""
    x, y, z = shift.x * (old.x + new.x), shift.y * (old.y + new.y), shift.z * (old.z + new.z)
    return Inertia(
        inertia.xx + y + z,
        inertia.yy + x + z,
        inertia.zz + x + y,
        inertia.xy - shift.x * new.y - old.x * shift.y,
        inertia.xz - shift.x * new.z - old.x * shift.z,
        inertia.yz - shift.y * new.z - old.y * shift.z,
    )
