"""Small models, and synthetic logs of them made by plain MuJoCo with no gapmeter code."""

import csv

import mujoco
import numpy as np

import gapmeter
from gapmeter.playback.losses import Loss
from gapmeter.simulators.engine import Engine
from gapmeter.simulators.engines.registry import find_engine

# The pendulum: 1 kg, 0.2 m below a hinge about y.
INERTIA = 0.01 + 1.0 * 0.2**2
WEIGHT_TORQUE = 1.0 * 9.81 * 0.2
STEP = 0.001
# Bodies on the edge of what can exist: their largest moment is the sum of the other two.
FLAT = {"plate": (0.001, 0.002, 0.003), "disc": (0.01, 0.01, 0.02)}
TURNS = np.random.default_rng(0).uniform(-3, 3, (12, 3)).round(2)


def rounding(sim, in_double):
    """The tolerance for an exact answer, which is wider in an engine of single precision."""
    resolution = find_engine(sim).resolution
    return resolution if resolution > Engine.resolution else in_double


def inertial(mass=1.0, z=-0.2, moments=(0.01, 0.01, 0.01), rpy=None):
    ixx, iyy, izz = moments
    turned = "" if rpy is None else f' rpy="{" ".join(map(str, rpy))}"'
    return (
        f'<inertial><origin xyz="0 0 {z}"{turned}/><mass value="{mass}"/>'
        f'<inertia ixx="{ixx}" iyy="{iyy}" izz="{izz}" ixy="0" ixz="0" iyz="0"/></inertial>'
    )


def joint(name, parent, child, kind="continuous", z=0.0, extra=""):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="0 0 {z}"/><axis xyz="0 1 0"/>{extra}</joint>'
    )


def pendulum(arm=None, more="", extra="", kind="continuous"):
    return (
        f'<robot name="p"><link name="base"/><link name="arm">{arm or inertial()}</link>'
        f"{joint('j1', 'base', 'arm', kind, extra=extra)}{more}</robot>"
    )


def two_links():
    forearm = f'<link name="forearm">{inertial(0.5, -0.15)}</link>'
    return pendulum(more=forearm + joint("j2", "arm", "forearm", z=-0.4))


def with_tool(tool=""):
    return pendulum(
        more=f'<link name="tool">{tool}</link>' + joint("m", "arm", "tool", "fixed", -0.4)
    )


def write(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def plain_log(
    text,
    *,
    time=None,
    seconds=2.0,
    top=4.0,
    kp=10.0,
    kd=0.3,
    start=0.1,
    delay=0.0,
    bias=0.0,
    all_commands=False,
    step=STEP,
    edit=None,
    **dof_fields,
):
    """Columns of a chirp under PD. Stamps and the delay must be whole numbers of steps."""
    spec = mujoco.MjSpec.from_string(text)
    spec.compiler.inertiafromgeom = 0 if text.startswith("<robot") else 2
    model = spec.compile()
    model.opt.timestep = step
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION.value
    for name, value in dof_fields.items():
        getattr(model, f"dof_{name}")[:] = value
    model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.9999, 2 * step
    data = mujoco.MjData(model)
    if edit:
        edit(model)
    mujoco.mj_setConst(model, data)
    data.qpos[:] = model.qpos0 + start

    time = np.arange(round(seconds * 100) + 1) / 100 if time is None else np.asarray(time)
    phase = 2 * np.pi * (0.5 * time + (top - 0.5) * time**2 / (2 * time[-1]))
    phase = phase[:, None] + np.arange(model.nv)
    target = model.qpos0 + 0.4 * np.sin(phase)
    speed, push = 2 * np.cos(phase) * all_commands, 0.5 * np.sin(2 * phase) * all_commands
    row_steps = np.round(time / step).astype(int)
    states = []
    for number in range(row_steps[-1] + 1):
        states.append(np.array([data.qpos, data.qvel]))
        row = max(np.searchsorted(row_steps, number - round(delay / step), side="right") - 1, 0)
        torque = kp * (target[row] - data.qpos) + kd * (speed[row] - data.qvel) + push[row]
        data.qfrc_applied[:] = torque + bias
        mujoco.mj_step(model, data)
    position, velocity = np.array(states)[row_steps].swapaxes(0, 1)

    columns = {"time": time}
    quantities = {"position": position, "velocity": velocity, "target": target}
    quantities |= {"kp": np.full_like(target, kp), "kd": np.full_like(target, kd)}
    if all_commands:
        quantities |= {"target_velocity": speed, "feedforward": push}
    for index in range(model.nv):
        for quantity, values in quantities.items():
            columns[f"{model.joint(index).name}.{quantity}"] = values[:, index].copy()
    return columns


def constant_log(seconds, **values):
    """Joint j1 with each given quantity constant."""
    time = np.arange(round(seconds * 100) + 1) / 100
    return {"time": time} | {
        f"j1.{name}": np.full(len(time), float(v)) for name, v in values.items()
    }


def without(columns, *quantities):
    return {
        name: values for name, values in columns.items() if name.split(".")[-1] not in quantities
    }


def recording(columns, name="synthetic"):
    channels = {
        channel: gapmeter.Channel(columns["time"], values)
        for channel, values in columns.items()
        if channel != "time"
    }
    return gapmeter.Recording(name, channels, simulated=True)


def write_csv(folder, name, columns):
    path = write(folder, name, "")
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(
            zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
        )
    return path


def random_tree(seed):
    """An MJCF of hinges and sliders, with offset anchors, references, springs and welded bodies."""
    random = np.random.default_rng(seed)
    count = iter(range(100))

    def numbers(size, low, high):
        return " ".join(f"{value:.4f}" for value in random.uniform(low, high, size))

    def body(depth):
        joints = "".join(
            f'<joint name="j{next(count)}" type="{random.choice(["hinge", "hinge", "slide"])}" '
            f'axis="{numbers(3, -1, 1)}" pos="{numbers(3, -0.05, 0.05)}" '
            f'ref="{numbers(1, -0.3, 0.3)}" armature="{numbers(1, 0.005, 0.03)}" '
            f'damping="{numbers(1, 0, 0.4)}" stiffness="{numbers(1, 0, 2)}"/>'
            for _ in range(random.choice([0, 1, 1, 2]) if depth else 1)
        )
        children = "".join(body(depth + 1) for _ in range(random.integers(1, 3) * (depth < 2)))
        return (
            f'<body name="b{next(count)}" pos="{numbers(3, -0.15, 0.15)}" '
            f'quat="{numbers(4, -1, 1)}">'
            f'<inertial pos="{numbers(3, -0.05, 0.05)}" quat="{numbers(4, -1, 1)}" '
            f'mass="{numbers(1, 0.05, 0.2)}" diaginertia="{numbers(3, 0.002, 0.004)}"/>'
            f"{joints}{children}</body>"
        )

    return (
        f'<mujoco><compiler angle="radian"/><option timestep="{STEP}"/>'
        f"<worldbody>{body(0)}{body(0)}</worldbody></mujoco>"
    )


def losses(replayer, vectors, segments, timestep, loss=None):
    """Each candidate's total over the segments; by default its sum of squared errors."""
    loss = loss or Loss()
    by_lane = replayer.lane_losses(vectors, segments, timestep, loss)
    return np.array([loss.combine(row) for row in by_lane.tolist()])
