"""Seeded synthetic arms and legs, and logs of them from plain MuJoCo with planted differences.

Nothing here calls gapmeter. The controller is written out by hand, as firmware would be.
"""

from dataclasses import dataclass, field

import mujoco
import numpy as np

STEP, RATE = 0.001, 200
# What can be planted, under the name that a fit's verdict should give it.
KINDS = (
    *("damping", "friction", "armature", "delay", "torque bias", "payload", "gain scales"),
    *("gravity compensation", "integral action", "dead band", "target filter", "controller rate"),
    "lower stop",
)


@dataclass
class SyntheticRobot:
    """`types` gives each joint's place in its limb. `truth` has the planted values by name."""

    xml: str
    types: np.ndarray
    center: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    torque: np.ndarray
    noise: float
    noise_memory: float
    planted: set[str] = field(default_factory=set)
    truth: dict[str, float] = field(default_factory=dict)

    def values(self, pattern: str, default: np.ndarray | float) -> np.ndarray:
        names = [pattern.format(index) for index in range(len(self.types))]
        stock = np.broadcast_to(default, len(names))
        return np.array([self.truth.get(*pair) for pair in zip(names, stock, strict=True)])


def random_robot(random: np.random.Generator) -> SyntheticRobot:
    """An arm of 2 to 7 joints, or 1, 2 or 4 hanging legs of 3, or 2 of 6."""
    shapes = [*((1, joints) for joints in range(2, 8)), (1, 3), (2, 3), (4, 3), (4, 3), (2, 6)]
    limbs, joints = shapes[random.integers(len(shapes))]
    size = random.uniform(0.15, 0.35)
    masses = random.uniform(0.8, 3) * 0.75 ** np.arange(joints) * random.uniform(0.7, 1.3, joints)
    axes = ["0 1 0" if n % 3 != 1 or joints < 3 else "1 0 0" for n in range(joints)]
    armature = 0.05 * masses * size**2 * random.uniform(0.5, 3, joints)
    # Half of the models say nothing of rotors and friction, as a URDF does.
    is_bare = random.random() < 0.5

    def as_xml(damping: np.ndarray, friction: np.ndarray) -> str:
        bodies = ""
        for limb in range(limbs):
            chain = ""
            for n in reversed(range(joints)):
                index, moment = limb * joints + n, masses[n] * size**2 / 12
                place = f"0 0 {-size}" if n else f"{limb} 0 0"
                chain = (
                    f'<body name="l{index}" pos="{place}"><joint name="j{index}" axis="{axes[n]}" '
                    f'armature="{armature[n] * (not is_bare)}" damping="{damping[n]}" '
                    f'frictionloss="{friction[n]}"/><inertial pos="0.01 0 {-size / 2}" '
                    f'mass="{masses[n]}" diaginertia="{moment} {moment} {moment / 4}"/>'
                    f"{chain}</body>"
                )
            bodies += chain
        return f'<mujoco><option timestep="0.002"/><worldbody>{bodies}</worldbody></mujoco>'

    carried = np.array([masses[n:] @ (size * (np.arange(joints - n) + 0.5)) for n in range(joints)])
    # Gains suit the inertia that each joint has with the joints beyond it free.
    model = mujoco.MjModel.from_xml_string(as_xml(np.zeros(joints), np.zeros(joints)))
    inertia = 3 / model.dof_invweight0[:joints]
    kp = np.maximum(inertia * random.uniform(15, 25) ** 2, 2.5 * 9.81 * carried)
    kd = np.minimum(random.uniform(0.04, 0.07) * kp, 60 * inertia)
    torque = 0.3 * 9.81 * carried + 0.05 * kp
    xml = as_xml(0.1 * kd * (not is_bare), 0.03 * torque * (not is_bare))
    types = np.tile(np.arange(joints), limbs)
    center = random.uniform(-0.6, 0.6, joints)
    noise = float(np.exp(random.uniform(np.log(1e-4), np.log(1e-3))))
    memory = random.choice([0, 0.8])
    return SyntheticRobot(
        xml, types, center[types], kp[types], kd[types], torque[types], noise, memory
    )


def plant(robot: SyntheticRobot, kind: str, random: np.random.Generator) -> None:
    """Like joints get about the same value, within 10%."""
    model, count = mujoco.MjModel.from_xml_string(robot.xml), len(robot.types)
    one = int(random.integers(count))

    def each(name: str, values: np.ndarray | float) -> None:
        by_joint = enumerate(np.broadcast_to(values, count))
        robot.truth |= {name.format(index): float(value) for index, value in by_joint}

    def drawn(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, count)[robot.types] * random.uniform(0.9, 1.1, count)

    robot.planted.add(kind)
    match kind:
        case "damping":
            each("joint.j{}.damping", model.dof_damping + drawn(0.1, 0.4) * robot.kd)
        case "friction":
            each("joint.j{}.friction", model.dof_frictionloss + drawn(0.04, 0.12) * robot.torque)
        case "armature":
            each("joint.j{}.armature", model.dof_armature + drawn(0.3, 1) / model.dof_invweight0)
        case "delay":
            each("actuator.j{}.delay", int(random.integers(4, 21)) * STEP)
        case "torque bias":
            each("actuator.j{}.torque_bias", random.normal(0, 0.08, count) * robot.torque)
        case "payload":
            last = int(random.choice(np.flatnonzero(robot.types == robot.types.max())))
            robot.truth[f"link.l{last}.mass"] = model.body_mass[last + 1] * random.uniform(1.3, 2)
        case "gain scales":
            each("actuator.j{}.kp_scale", random.choice([0.75, 1.3]) * drawn(0.95, 1.05))
        case "gravity compensation":
            each("actuator.j{}.gravity_compensation", 1.0)
        case "integral action":
            each("actuator.j{}.integral_gain", random.uniform(0.5, 2) * robot.kp)
        case "dead band":
            each("actuator.j{}.deadband", random.uniform(0.005, 0.02))
        case "target filter":
            each("actuator.j{}.target_filter", random.uniform(0.015, 0.04))
        case "controller rate":
            each("actuator.j{}.control_period", int(random.integers(4, 9)) * STEP)
        case "lower stop":
            robot.truth[f"joint.j{one}.lower_limit"] = robot.center[one] - random.uniform(0.2, 0.35)


def log(
    robot: SyntheticRobot, seconds: float, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """Columns in gapmeter's plain layout, for a sum of sines from rest."""
    model, count = _true_model(robot), len(robot.types)
    stock = mujoco.MjModel.from_xml_string(robot.xml)
    data, still = mujoco.MjData(model), mujoco.MjData(stock)
    time = np.arange(round(seconds * RATE)) / RATE
    waves = np.sin(2 * np.pi * random.uniform(0.15, 2.5, (4, count)) * time[:, None, None])
    targets = robot.center + 0.17 * waves.sum(axis=1) * np.minimum(time, 1)[:, None]

    def own(kind: str, default: float = 0.0) -> np.ndarray:
        return robot.values("actuator.j{}." + kind, default)

    kp, bias, ki = robot.kp * own("kp_scale", 1), own("torque_bias"), own("integral_gain")
    late, period = (round(x[0] / STEP) for x in (own("delay"), own("control_period", STEP)))
    lag, band, compensates = (
        own("target_filter")[0],
        own("deadband"),
        own("gravity_compensation")[0],
    )
    most, limit, strength = (
        own("integral_limit", np.inf),
        own("torque_limit", np.inf),
        own("strength", 1),
    )
    data.qpos[:], filtered, integral = targets[0], targets[0], np.zeros(count)
    positions, steps_a_row = [], round(1 / RATE / STEP)
    for step in range(len(time) * steps_a_row):
        if step % steps_a_row == 0:
            positions.append(data.qpos.copy())
        target = targets[max(step - late, 0) // steps_a_row]
        filtered = filtered + (target - filtered) * (1 - np.exp(-STEP / lag)) if lag else target
        if step % period == 0:
            error = filtered - data.qpos
            error -= np.minimum(np.maximum(error, -band), band)
            integral = np.minimum(np.maximum(integral + period * STEP * ki * error, -most), most)
            demand = kp * error - robot.kd * data.qvel + integral
            data.qfrc_applied[:] = strength * np.minimum(np.maximum(demand, -limit), limit) + bias
            if compensates:
                still.qpos[:] = data.qpos
                mujoco.mj_forward(stock, still)
                data.qfrc_applied += still.qfrc_bias
        mujoco.mj_step(model, data)
    noise = random.normal(0, robot.noise, targets.shape)
    for row in range(1, len(noise)):
        memory = robot.noise_memory
        noise[row] = memory * noise[row - 1] + np.sqrt(1 - memory**2) * noise[row]
    gains = {"kp": robot.kp + 0 * targets, "kd": robot.kd + 0 * targets}
    channels = {"position": np.array(positions) + noise, "target": targets, **gains}
    return {"time": time} | {
        f"j{index}.{name}": values[:, index]
        for name, values in channels.items()
        for index in range(count)
    }


def _true_model(robot: SyntheticRobot) -> mujoco.MjModel:
    model = mujoco.MjModel.from_xml_string(robot.xml)
    model.opt.timestep = STEP
    model.dof_armature[:] = robot.values("joint.j{}.armature", model.dof_armature)
    model.dof_damping[:] = robot.values("joint.j{}.damping", model.dof_damping)
    model.dof_frictionloss[:] = robot.values("joint.j{}.friction", model.dof_frictionloss)
    model.body_mass[1:] = robot.values("link.l{}.mass", model.body_mass[1:])
    stops = robot.values("joint.j{}.lower_limit", -100.0)
    model.jnt_limited[:], model.jnt_range[:, 0], model.jnt_range[:, 1] = stops > -100, stops, 100
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model
