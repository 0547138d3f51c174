"""Seeded synthetic arms that log only positions and sound torques, by MuJoCo's inverse dynamics.

Each differs from its model in masses, centres, payload, rotors, friction and its sensors' bias.
"""

import mujoco
import numpy as np

import seven_joint_arm
import sound_logs

MODELS = (
    "universal_robots_ur5e/ur5e.xml",
    "kuka_iiwa_14/iiwa14.xml",
    "franka_fr3/fr3.xml",
    "ufactory_lite6/lite6.xml",
)
MOTIONS = ("sines", "slow sines", "tone", "one way")


def drawn_model(random):
    """The text of a chain of one to six hinges, or of the seven-joint arm."""
    length = random.choice([1, 2, 3, 6, 7])
    return seven_joint_arm.urdf() if length == 7 else sound_logs.limbs(random, 1, length)


def torque_log(model, random, kind=None):
    """Changes `model`, whose last body gets a payload of up to half of the arm's mass."""
    count, mass = model.nv, model.body_mass[model.jnt_bodyid[0] :].sum()
    reach = np.linalg.norm(model.body_pos[model.jnt_bodyid[0] + 1 :], axis=1).sum() + 0.2
    model.body_sameframe[:] = 0
    model.body_mass[:] *= random.uniform(0.7, 1.3, model.nbody)
    model.body_ipos[1:] += random.normal(0, 0.008 * reach, (model.nbody - 1, 3))
    model.body_inertia[:] *= random.uniform(0.5, 1.5, (model.nbody, 1))
    last, payload = model.jnt_bodyid[-1], random.choice([0, 0.1, 0.25, 0.5]) * mass
    offset = random.uniform(-0.12, 0.12, 3) * reach
    model.body_ipos[last] += offset * payload / (payload + model.body_mass[last])
    model.body_mass[last] += payload
    model.body_inertia[last] += payload * (0.08 * reach) ** 2

    kind, rate = kind or random.choice(MOTIONS), random.choice([50, 125, 500])
    time = np.arange(random.choice([2, 5, 10]) * rate) / rate
    hertz = random.uniform(0.1, 0.8, (1 if kind == "tone" else 3, 1, count))
    hertz *= {"slow sines": 0.2, "one way": 0.2 / time[-1]}.get(kind, 1)
    phases = random.uniform(0, 7, hertz.shape) * (kind != "one way")
    phases = 2 * np.pi * hertz * time[:, None] + phases
    low, high = np.where(model.jnt_limited[:, None], model.jnt_range, [-3, 3]).clip(-3, 3).T
    size = random.uniform(0.1, 0.3, count) * (high - low) * random.choice([-1, 1], count)
    size *= random.random(count) < random.choice([0.5, 1, 1, 1])
    position = low + random.uniform(0.35, 0.65, count) * (high - low)
    position = position + size * np.sin(phases).mean(axis=0)
    velocity = size * (2 * np.pi * hertz * np.cos(phases)).mean(axis=0)
    acceleration = -size * ((2 * np.pi * hertz) ** 2 * np.sin(phases)).mean(axis=0)
    data, torque = mujoco.MjData(model), np.empty_like(position)
    for row, state in enumerate(zip(position, velocity, acceleration, strict=True)):
        data.qpos[:], data.qvel[:], data.qacc[:] = state
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(model, data)
        mujoco.mj_rne(model, data, 1, torque[row])

    # From a torque sensor behind the gear, which feels no friction, to a stiff and heavy drive.
    usual = 9.81 * mass * reach * 0.6 ** np.arange(count) / 10
    rotor, viscous, dry = random.choice([0, 0.3, 1, 3]) * usual * random.uniform(0.3, 1, (3, count))
    direction = np.where(size != 0, np.sign(velocity), random.uniform(-1, 1, count))
    torque += 0.2 * rotor * acceleration + viscous * velocity + dry * direction
    torque += random.choice([0, 0.15]) * np.abs(torque) * direction * dry.any()
    torque += usual * (random.normal(0, 0.05, count) + random.normal(0, 0.1, torque.shape))
    position += random.normal(0, random.choice([0, 1e-5, 1e-4, 1e-3]), position.shape)
    names = [model.joint(place).name for place in range(count)]
    return sound_logs.columns_of(time, names, position=position, effort=torque)


def drawn_arm(seed, kind=None):
    """A model's text, and the columns of a log."""
    random = np.random.default_rng(seed)
    text = drawn_model(random)
    return text, torque_log(mujoco.MjModel.from_xml_string(text), random, kind)
