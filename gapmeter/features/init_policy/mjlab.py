"""The metadata that mjlab writes into an ONNX file, and the rate in its params/env.yaml."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gapmeter.core.settings import Section
from gapmeter.features.init_policy.description import (
    GAINS_LEFT_OUT,
    Description,
    Table,
    number_or_list,
    observation,
)
from gapmeter.simulators.model.mechanism import Mechanism

_KINDS = {
    "base_lin_vel": "linear_velocity",
    "base_ang_vel": "angular_velocity",
    "projected_gravity": "gravity",
    "joint_pos": "position",
    "joint_vel": "velocity",
    "actions": "previous_action",
}
_SETTINGS = ("scale", "clip", "history_length", "flatten_history_dim")
_BY_JOINT = ("default_joint_pos", "joint_stiffness", "joint_damping")
_NEEDED = ("joint_names", *_BY_JOINT, "action_scale")
_USUAL_RATE = 50


def describe(
    source: str, metadata: Mapping[str, str], env: Section | None, mechanism: Mechanism
) -> Description:
    file = Section(source, "metadata", {key: _split(key, text) for key, text in metadata.items()})
    for key in (key for key in _NEEDED if key not in file):
        raise file.error("", f"{key!r} is missing", "Name the ONNX file that training wrote")
    joints = list(file.texts("joint_names"))
    if len(file.entries["joint_stiffness"]) < len(joints):
        problem = "the policy observes joints that it does not drive"
        raise file.error("joint_stiffness", problem, "Write such a policy in Python")
    pose, kp, kd = (
        [value + 0.0 for value in file.numbers(key, len(joints), ())] for key in _BY_JOINT
    )
    head = Table({"rate": _USUAL_RATE, "default_pose": pose, "kp": kp, "kd": kd})
    if env:
        step = env.section("sim").section("mujoco").number("timestep") * env.number("decimation")
        head.entries["rate"] = 1 / step if step else 0
    else:
        head.guesses["rate"] = "the rate is that of mjlab's own tasks. params/env.yaml states it"
    if (1, 0) in zip(kp, kd, strict=True):  # A plain motor's, under a controller in Python.
        head.entries |= {"kp": None, "kd": None}
        head.guesses["kp"] = GAINS_LEFT_OUT
    head.entries["imu"] = imu = _imu(mechanism)
    head.guesses["imu"] = f"the base's motion is sensed at {imu or 'its own origin'}"
    scale = number_or_list(file, "action_scale")
    action = Table({"scale": scale[0] if isinstance(scale, list) and len(scale) == 1 else scale})
    return Description(joints, head, _observations(file), action)


def _observations(file: Section) -> list[Table]:
    names, tables = file.texts("observation_names"), []
    kinds = _KINDS | ({"command": "command"} if file.texts("command_names") == ("twist",) else {})
    columns = {key: file.entries.get(f"observation_terms_{key}") for key in _SETTINGS}
    for key, column in columns.items():
        if column is not None and len(column) != len(names):
            problem = f"has {len(column)} values for {len(names)} observations"
            raise file.error(f"observation_terms_{key}", problem, "Export the policy again")
    for place, name in enumerate(names):
        stated = {key: column[place] for key, column in columns.items() if column}
        stated["flatten_history_dim"] = stated.get("flatten_history_dim") not in (0, "False")
        if stated.get("clip") == [float("-inf"), float("inf")]:
            del stated["clip"]
        tables.append(observation(kinds.get(name), name, Section(file.source, name, stated)))
    guess = "each observation is what its name stands for in mjlab's velocity task"
    if None in columns.values():
        guess += ", with no scale, clip or history, of which this version of mjlab says nothing"
    for table in tables[:1]:
        table.guesses.setdefault("kind", guess)
    return tables


def _split(key: str, text: str) -> list[Any]:
    """Lists are joined by commas, and those within them by semicolons."""

    def parsed(word: str) -> Any:
        with suppress(ValueError):
            return [float(part) for part in word.split(";")] if ";" in word else float(word)
        return word

    words = text.split(",") if text else []
    return words if key.endswith("_names") else list(map(parsed, words))


def _imu(mechanism: Mechanism) -> str | None:
    """mjlab's robots sense their velocities at a site, which is not the base's origin."""
    links = {link.name for link in mechanism.links}
    sites = {name: frame for name, frame in mechanism.frames.items() if name not in links}
    on_base = (name for name, frame in sites.items() if mechanism.carriers[frame.link] < 0)
    return next((name for name in on_base if "imu" in name.lower()), None)
