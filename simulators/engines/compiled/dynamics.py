"""A tree's bias torques by Newton-Euler, and its mass matrix by composite bodies.

Both are as in Featherstone, Rigid Body Dynamics Algorithms, chapters 5 and 6, in link frames.
"""

from gapmeter.simulators.engines.compiled.functions import cos_sin, inlined
from gapmeter.simulators.engines.compiled.geometry import (
    Angle,
    Inertia,
    Vector,
    about_x,
    about_z,
    back,
    cross,
    inertia_about_x,
    inertia_about_z,
    plus_cross,
    plus_scaled,
    scaled,
    shifted,
    times,
)
from gapmeter.simulators.engines.compiled.simd import Lanes, like
from gapmeter.simulators.engines.compiled.tables import Row, Rows


@inlined
def update(links: Rows, entries: Rows, first: int, last: int) -> None:
    """Set each link's `bias` and the entries' `mass`, for the present state."""
    for index in range(first, last):
        _place(links[index])
    for index in range(first, last):
        link = links[index]
        if link.depth:
            _move(link, links[link.parent])
        else:
            _move_root(link, links[link.parent])
        link.all_moment, link.all_inertia = link.moment, link.inertia
    for index in range(last - 1, first - 1, -1):
        link = links[index]
        link.bias = _along_axis(link, link.force, link.torque)
        _fill_mass_row(link, links, entries)
        if link.depth:
            _load_parent(link, links[link.parent])


@inlined
def update_holding(links: Rows, first: int, last: int) -> None:
    """After `update`, set the torque that would hold up the model file's own bodies."""
    for index in range(first, last):
        link = links[index]
        link.lift = _from_parent(link, links[link.parent].lift)
        link.stock_all_moment = link.stock_moment
    for index in range(last - 1, first - 1, -1):
        link, moment = links[index], links[index].stock_all_moment
        force = scaled(link.lift, link.stock_all_mass)
        link.holding = _along_axis(link, force, cross(moment, link.lift))
        if link.depth:
            moved = plus_scaled(_to_parent(link, moment), link.offset, link.stock_all_mass)
            parent = links[link.parent]
            parent.stock_all_moment = parent.stock_all_moment + moved


@inlined
def _place(link: Row) -> None:
    if link.slides:
        link.offset = plus_scaled(link.origin, link.slide, link.position)
    else:
        cos, sin = cos_sin(link.position + link.phase)
        link.turn = Angle(cos, sin)


@inlined
def _move(link: Row, parent: Row) -> None:
    """Its motion if no joint were to accelerate, and the wrench that its own body then takes."""
    spin, spin_rate = parent.spin, parent.spin_rate
    acceleration = plus_cross(parent.acceleration, spin_rate, link.offset)
    acceleration = plus_cross(acceleration, spin, cross(spin, link.offset))
    spin, spin_rate = _from_parent(link, spin), _from_parent(link, spin_rate)
    acceleration = _from_parent(link, acceleration)
    if link.slides:
        acceleration = _plus_cross_z(acceleration, spin, link.velocity + link.velocity)
    else:
        spin_rate = _plus_cross_z(spin_rate, spin, link.velocity)
        spin = Vector(spin.x, spin.y, spin.z + link.velocity)
    link.spin, link.spin_rate, link.acceleration = spin, spin_rate, acceleration

    force = plus_cross(scaled(acceleration, link.mass), spin_rate, link.moment)
    link.force = plus_cross(force, spin, cross(spin, link.moment))
    torque = plus_cross(times(link.inertia, spin_rate), link.moment, acceleration)
    link.torque = plus_cross(torque, spin, times(link.inertia, spin))


@inlined
def _move_root(link: Row, world: Row) -> None:
    """As `_move` for a link on the world, without the terms that are then zero."""
    zero, acceleration = like(link.mass, 0), _from_parent(link, world.acceleration)
    link.spin = Vector(zero, zero, zero if link.slides else link.velocity)
    link.acceleration = acceleration
    link.force, link.torque = scaled(acceleration, link.mass), cross(link.moment, acceleration)


@inlined
def _load_parent(link: Row, parent: Row) -> None:
    force, torque = _wrench_to_parent(link, link.force, link.torque)
    parent.force, parent.torque = parent.force + force, parent.torque + torque
    turned = _to_parent(link, link.all_moment)
    moment = plus_scaled(turned, link.offset, link.all_mass)
    inertia = shifted(_inertia_to_parent(link, link.all_inertia), turned, moment, link.offset)
    parent.all_moment, parent.all_inertia = parent.all_moment + moment, parent.all_inertia + inertia


@inlined
def _fill_mass_row(link: Row, links: Rows, entries: Rows) -> None:
    """The wrench for a unit acceleration of this joint, as it and each ancestor feel it."""
    moment, inertia, zero = link.all_moment, link.all_inertia, like(link.mass, 0)
    if link.slides:
        force, torque = Vector(zero, zero, link.all_mass), Vector(moment.y, -moment.x, zero)
    else:
        force, torque = (
            Vector(-moment.y, moment.x, zero),
            Vector(inertia.xz, inertia.yz, inertia.zz),
        )
    entries[link.entry].mass = _along_axis(link, force, torque) + link.armature
    carrier = link
    for distance in range(1, link.depth + 1):
        force, torque = _wrench_to_parent(carrier, force, torque)
        carrier = links[carrier.parent]
        entries[link.entry + distance].mass = _along_axis(carrier, force, torque)


@inlined
def _along_axis(link: Row, force: Vector, torque: Vector) -> Lanes:
    return force.z if link.slides else torque.z


@inlined
def _plus_cross_z(start: Vector, v: Vector, length: Lanes) -> Vector:
    return Vector(start.x + v.y * length, start.y - v.x * length, start.z)


@inlined
def _from_parent(link: Row, v: Vector) -> Vector:
    if link.swings:
        v = about_z(v, back(link.swing))
    if link.tilts:
        v = about_x(v, back(link.tilt))
    return about_z(v, back(link.turn))


@inlined
def _to_parent(link: Row, v: Vector) -> Vector:
    v = about_z(v, link.turn)
    if link.tilts:
        v = about_x(v, link.tilt)
    return about_z(v, link.swing) if link.swings else v


@inlined
def _wrench_to_parent(link: Row, force: Vector, torque: Vector) -> tuple[Vector, Vector]:
    force = _to_parent(link, force)
    return force, plus_cross(_to_parent(link, torque), link.offset, force)


@inlined
def _inertia_to_parent(link: Row, inertia: Inertia) -> Inertia:
    inertia = inertia_about_z(inertia, link.turn)
    if link.tilts:
        inertia = inertia_about_x(inertia, link.tilt)
    return inertia_about_z(inertia, link.swing) if link.swings else inertia
