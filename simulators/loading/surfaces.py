"""Moves an MJCF's contact settings onto its shapes, where they would otherwise be lost."""

from pathlib import Path

import mujoco

from gapmeter.core.errors import InputError, suggest
from gapmeter.simulators.loading.scene import scene_geoms

# A shape's three frictions among a contact's five: sliding, spinning and rolling.
_OF_FIVE = [0, 2, 3]
# A bit of the masks that only an added scene answers.
_SCENE_ALONE = 2**30


def check_pairs(spec: mujoco.MjSpec, path: Path) -> None:
    known = [geom.name for geom in spec.geoms if geom.name]
    for name in {name for pair in spec.pairs for name in _names(pair)}.difference(known):
        raise InputError(path, f"a <pair> names no geom, {name!r}", suggest(name, known))


def scene_pairs(spec: mujoco.MjSpec) -> list[mujoco.MjsPair]:
    scene = {geom.name for geom in scene_geoms(spec)}
    return [pair for pair in spec.pairs if _names(pair) & scene]


def dissolve_pairs(spec: mujoco.MjSpec, pairs: list[mujoco.MjsPair]) -> None:
    """So that their shapes meet another scene as they met the file's own."""
    scene = {geom.name for geom in scene_geoms(spec)}
    priority = 1 + max((geom.priority for geom in spec.geoms), default=0)
    planes = {geom.name for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE}
    # A shape has one set of values, so its first pair with a plane is applied last.
    for pair in sorted(pairs, key=lambda own: planes.isdisjoint(_names(own)))[::-1]:
        names = _names(pair)
        for geom in map(spec.geom, names):
            geom.contype |= _SCENE_ALONE
            if names & scene and geom.name not in scene:
                geom.priority, geom.condim = priority, pair.condim
                geom.friction = pair.friction[_OF_FIVE]
                geom.solref, geom.solimp = pair.solref, pair.solimp
        spec.delete(pair)


def _names(pair: mujoco.MjsPair) -> set[str]:
    return {pair.geomname1, pair.geomname2}


def dissolve_override(spec: mujoco.MjSpec) -> None:
    """While that flag is on, MuJoCo would pass over every `contact.*`."""
    option, flag = spec.option, mujoco.mjtEnableBit.mjENBL_OVERRIDE.value
    if not option.enableflags & flag:
        return
    option.enableflags &= ~flag
    for geom in (*spec.geoms, spec.default.geom):  # A floor that is added takes the default.
        geom.friction = option.o_friction[_OF_FIVE]
        geom.solref, geom.solimp = option.o_solref, option.o_solimp
        geom.margin = option.o_margin / 2 or geom.margin  # Two shapes' margins add up.
    for pair in spec.pairs:
        pair.friction, pair.solref, pair.solimp = (
            option.o_friction,
            option.o_solref,
            option.o_solimp,
        )
        pair.margin = option.o_margin
