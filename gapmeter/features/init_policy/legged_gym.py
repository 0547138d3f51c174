"""The deployment settings of unitree_rl_gym and its forks, for MuJoCo or for the real robot."""

from gapmeter.core.settings import Section
from gapmeter.features.init_policy.description import Description, Table, number_or_list, unknown
from gapmeter.simulators.model.robot import Robot

# In unitree_rl_gym's deploy scripts, and in legged_gym's default training settings.
_PERIOD, _LINEAR_SCALE = 0.8, 2.0


def describe(file: Section, robot: Robot) -> Description:
    names, count = robot.mechanism.joint_names, round(file.number("num_actions"))
    if not 0 < count <= len(names):
        problem = f"is {count}, and {robot.source} has {len(names)} joints"
        raise file.error("num_actions", problem, "Name the model that the policy was trained on")
    keys = {"default_pose": "default_angles", "kp": "kps", "kd": "kds"}
    head = Table({"rate": _rate(file)})
    head.entries |= {own: list(file.numbers(key, count, ())) for own, key in keys.items()}
    head.guesses["joints"] = "the network's joints are the model's, in the model's order"
    if count < len(names):
        head.guesses["joints"] = (
            f"the network's joints are the model's first {count}. The others are limp unless "
            "robot.toml or the model gives them gains, or `lock` holds them"
        )
    action = Table({"scale": number_or_list(file, "action_scale")})
    return Description(list(names[:count]), head, _observations(file, count), action)


def _rate(file: Section) -> float:
    period = 1.0
    for key in ["control_dt"] if "control_dt" in file else ["simulation_dt", "control_decimation"]:
        period *= file.number(key)
        if period <= 0:
            raise file.error(key, "is not above zero", "Correct it")
    return 1 / period


def _observations(file: Section, joints: int) -> list[Table]:
    """The file states only their number, from which one of the usual layouts is chosen."""

    def scaled(kind: str, key: str, default: float | None = None) -> Table:
        return Table({"kind": kind, "scale": number_or_list(file, key, default)})

    tables = [
        scaled("angular_velocity", "ang_vel_scale"),
        Table({"kind": "gravity"}),
        # On the robot, `max_cmd` turns the joystick into the m/s that trials give.
        scaled("command", "cmd_scale"),
        scaled("position", "dof_pos_scale"),
        scaled("velocity", "dof_vel_scale"),
        Table({"kind": "previous_action"}),
    ]
    count, usual = file.number("num_obs"), 9 + 3 * joints
    if count == usual + 2:
        guess = f"the last two values are a gait clock of {_PERIOD} s, as in that script"
        tables.append(Table({"kind": "clock", "period": _PERIOD}, {"period": guess}))
    elif count == usual + 3:
        tables.insert(0, scaled("linear_velocity", "lin_vel_scale", _LINEAR_SCALE))
        if "lin_vel_scale" not in file:
            tables[0].guesses["scale"] = "the scale is legged_gym's default"
    elif count != usual:
        tables.append(unknown("the rest", f"of num_obs = {count:g} fits no usual layout"))
    source = "legged_gym's training" if count == usual + 3 else "unitree_rl_gym's deploy script"
    tables[0].guesses["kind"] = f"the observations are those of {source}, in its order"
    return tables
