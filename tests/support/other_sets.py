"""Mappings for the public logs that `gapmeter datasets` does not offer."""

import json

_LEG = ("hipz", "hipx", "hipy", "knee", "ankley", "anklex")
_BIPED_JOINTS = [f"{joint}_{side}" for side in ("left", "right") for joint in _LEG]


def _state(offset):
    return json.dumps([f"observation.state[{3 * joint + offset}]" for joint in range(12)])


# Each set's logs under GAPMETER_DATA, and its robot.toml, in which DATA stands for that folder.
SETS = {
    "lerobot-biped": (
        "lerobot-biped/*/*.parquet",
        f"""
        model = "DATA/lerobot-biped/robot.xml"
        base = "fixed"
        [gains]
        kp = {{ "*" = 80, "hipy*" = 100, "knee*" = 100, "ankle*" = 60 }}
        kd = {{ "*" = 4, "hipy*" = 5, "knee*" = 5, "ankle*" = 2 }}
        [log]
        time = "timestamp"
        joints = {json.dumps(_BIPED_JOINTS)}
        [log.columns]
        position = {{ column = {_state(0)}, unit = "deg" }}
        velocity = {{ column = {_state(1)}, unit = "deg/s" }}
        effort = {{ column = {_state(2)} }}
        target = {{ column = "action", unit = "deg" }}
        """,
    ),
    "gen3": (
        "gen3/*.csv",
        f"""
        model = "DATA/gen3/gen3.urdf"
        [mend]
        repair_inertias = true
        [log]
        time = {{ column = "Time", unit = "ms" }}
        joints = {json.dumps([f"joint_{number}" for number in range(1, 8)])}
        [log.columns]
        position = "Position{{number}}"
        velocity = "Velocity{{number}}"
        effort = "TorqueCur{{number}}"
        target = "PositionCmptd{{number}}"
        target_velocity = "VelocityCmptd{{number}}"
        """,
    ),
    "interbotix-bags": ("interbotix-bags/bag/waist_diagnostics.bag", "[log]"),
    "so101-circle": (
        "untidy-csv/so101_hackathon/circle.csv",
        """
        [log]
        joints = ["pan", "lift", "elbow", "flex", "roll", "gripper"]
        [log.columns]
        position = { column = "robot_actual_{number}", unit = "deg" }
        target = "target_{number}"
        """,
    ),
    "simple-pendulum": (
        "untidy-csv/simple_pendulum/data_measured.csv",
        """
        [log]
        ignore = ["torque"]
        [log.channels]
        "joint.position" = { column = "position", file = "*_measured.csv" }
        "joint.velocity" = { column = "velocity", file = "*_measured.csv" }
        "joint.target" = { column = "position", file = "*_desired.csv" }
        """,
    ),
}


def lay_out(name, data, folder):
    """Writes the set's robot.toml into `folder`, and gives it with the logs' paths."""
    pattern, text = SETS[name]
    robot = folder / f"{name}.toml"
    robot.write_text(text.replace("DATA", data.resolve().as_posix()), "utf-8")
    return robot, sorted(data.glob(pattern))
