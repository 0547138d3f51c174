"""Several policies as one, and the waypoints that choose among them."""

from dataclasses import replace

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError
from gapmeter.features.barkour.navigator import RouteFollower, RoutePlan
from gapmeter.features.barkour.route import read_route

import rigs

DESCRIBED = """rate = 50\njoints = ["j1"]\ndefault_pose = 0.5\nkp = 2\nkd = 0.1
observation = [{{ kind = "previous_action" }}]\n[action]\nscale = {scale}"""


def counting(folder, scale):
    """Each action is the one before plus 1."""
    path = rigs.write(folder, f"{scale}.toml", DESCRIBED.format(scale=scale))
    return gapmeter.load_policy(path, network=lambda previous: previous + 1)


def senses(memory, *skills):
    none = np.zeros((2, 1))
    return gapmeter.Senses(0, *[none] * 7, {}, np.arange(2), memory, skills)


def test_each_trial_gets_its_own_skill_which_carries_on_from_the_last_command(tmp_path):
    both = gapmeter.combine_skills({"small": counting(tmp_path, 1), "big": counting(tmp_path, 10)})
    memory = {}
    steps = [(), ("big", ""), ("small", "big")]
    commands = [both.act(senses(memory, *skills))[:, 0].tolist() for skills in steps]
    assert np.array(commands) == pytest.approx(0.5 + np.array([[1, 1], [11, 2], [12, 12]]))
    with pytest.raises(InputError, match=r"no 'bog'.*'big'"):
        both.act(senses(memory, "bog", ""))


def test_skills_must_drive_the_robot_alike(tmp_path):
    policy = counting(tmp_path, 1)
    with pytest.raises(InputError, match="walk and jump differ in `kp`"):
        gapmeter.combine_skills({"walk": policy, "jump": replace(policy, kp=3)})


def test_a_file_of_skills_cannot_name_itself(tmp_path):
    with pytest.raises(InputError, match="skills: unknown key"):
        gapmeter.load_policy(rigs.write(tmp_path, "s.toml", '[skills]\nwalk = "s.toml"'))


@pytest.mark.parametrize(("top_speed", "dash"), [(5, 2.5), (1.5, 1.5)])
def test_a_waypoints_skill_and_speed_hold_on_the_way_to_it(tmp_path, top_speed, dash):
    text = """Broad-Jump = [
        { at = [1, -4.5] }, { at = [2, -4.5] }, { at = [3.5, -4.5], skill = "dash", speed = 2.5 }
    ]"""
    route = read_route(rigs.write(tmp_path, "route.toml", text))
    pilot = RouteFollower(RoutePlan(1.0, route=route, top_speed=top_speed))
    place, heading, speeds, places = complex(0.5, -0.5), 0.0, {}, {}
    for step in range(4500):
        forward, left, yaw = pilot.command(step / 50, place.real, place.imag, heading)
        speeds.setdefault(pilot.skill, []).append(np.hypot(forward, left))
        places.setdefault(pilot.skill, []).append(place)
        place, heading = (
            place + complex(forward, left) * np.exp(1j * heading) / 50,
            heading + yaw / 50,
        )
    assert {skill: max(own) for skill, own in speeds.items()} == pytest.approx(
        {"": 1, "slope": 1, "dash": dash}, abs=0.01
    )
    assert places["dash"][0] == pytest.approx(2 - 4.5j, abs=0.05)
    assert places["dash"][-1] == pytest.approx(3.5 - 4.5j, abs=0.2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ramp = [{ at = [1, -1] }]", "unknown key"),
        ("a-frame = []", "has no waypoint"),
        ("a-frame = [{ at = [400, -150] }]", "far off the course"),
        ("a-frame = [{ at = [4, -1], speed = 0 }]", "speed: 0 m/s"),
        ("a-frame = [{ skill = 'slope' }]", "at"),
    ],
)
def test_a_bad_route_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_route(rigs.write(tmp_path, "route.toml", text))
