"""The course as an MJCF file of fixed shapes, and a robot placed in it."""

import math
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gapmeter.core.files import Output
from gapmeter.simulators.loading.load import load_mechanism
from gapmeter.simulators.loading.scene import Setup
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters
from gapmeter.tasks import barkour_course as course

# The poles' size is not published.
_POLE_RADIUS, _POLE_HEIGHT = 0.02, 1.0
# Boxes reach this far under the floor, so that nothing tunnels through a thin one.
_SUNK = 0.1
_HEAD = '<mujoco model="barkour course">'


def write_scene(path: Path, overwrite: bool = False) -> None:
    Output("barkour scene", overwrite).write_text(path, _scene_text())


def _scene_text() -> str:
    slabs = {course.START: course.START_TABLE, "board": course.BOARD, course.END: course.END_TABLE}
    geoms = [
        _geom("floor", "plane", size=(0, 0, 1)),
        *(_slab(name, slab) for name, slab in slabs.items()),
        *(_pole(number, place) for number, place in enumerate(course.POLES, 1)),
        _ramp("ramp-up", 1),
        _ramp("ramp-down", -1),
    ]
    return (
        f'{_HEAD}\n  <compiler angle="radian" eulerseq="zyx"/>\n'
        f"  <worldbody>\n{''.join(geoms)}  </worldbody>\n</mujoco>\n"
    )


def on_the_course(robot: Robot) -> Robot:
    """The robot with a free base in the course's scene. It keeps its parameters and friction."""
    robot = robot.with_base("free")
    before, layout = robot.mechanism, robot.layout
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder) / "course.xml"
        write_scene(scene)
        mechanism = load_mechanism(
            Path(before.source),
            robot.repairs,
            Setup(True, scene, before.contact_pairs),
            lambda *_: before.motors,
            robot.locks,
        )
    mechanism = replace(mechanism, gravity=before.gravity)
    stated = {
        parameter.name: float(value)
        for parameter, value in zip(layout.parameters, layout.stock, strict=True)
        if value != parameter.nominal and not math.isnan(value)
    }
    if before.shapes:
        stated.setdefault("contact.friction", before.contact_friction)
    parameters = Parameters(stated, None, robot.source)
    return replace(robot, layout=ParameterLayout(mechanism, layout.motor, parameters))


def _slab(name: str, slab: course.Slab) -> str:
    half = (slab.height + _SUNK) / 2
    return _geom(name, "box", size=(*slab.half_widths, half), pos=(*slab.centre, half - _SUNK))


def _pole(number: int, place: course.Place) -> str:
    half = _POLE_HEIGHT / 2
    return _geom(f"pole-{number}", "capsule", size=(_POLE_RADIUS, half), pos=(*place, half))


def _ramp(name: str, rise: int) -> str:
    """A leaning box so thick that the two together fill the A-frame: there is no way under it."""
    cosine, sine = math.cos(course.RAMP_SLOPE), math.sin(course.RAMP_SLOPE)
    half_depth = course.RIDGE_HEIGHT * cosine / 2
    along = course.RAMP_LENGTH / 2 - rise * (course.RAMP_LENGTH / 4 - half_depth * sine)
    return _geom(
        name,
        "box",
        size=(course.RAMP_LENGTH / 4 / cosine, course.RAMP_WIDTH / 2, half_depth),
        pos=(*course.from_ramp_frame(along), course.RIDGE_HEIGHT / 2 - half_depth * cosine),
        euler=(course.RAMP_HEADING, -rise * course.RAMP_SLOPE, 0),
    )


def _geom(name: str, kind: str, **numbers: Iterable[float]) -> str:
    attributes = (f'{key}="{" ".join(f"{v:.6g}" for v in own)}"' for key, own in numbers.items())
    return f'    <geom name="{name}" type="{kind}" {" ".join(attributes)}/>\n'
