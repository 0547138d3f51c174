"""Seeded synthetic logs with nothing wrong in them, made by plain MuJoCo.

The tests and a benchmark share these. Each function gives a model's text or file, and columns.
"""

import mujoco
import numpy as np

STEP = 0.001
MOTIONS = ("sines", "sweep", "steps", "waypoints", "tone", "jitter")


def limbs(random, count, length):
    """An MJCF of `count` chains of `length` hinges, with no actuators."""

    def link(name, depth):
        if depth == length:
            return ""
        size, mass = random.uniform(0.1, 0.3), random.uniform(0.3, 2) / (1 + depth)
        axis = random.choice(["0 1 0", "0 1 0", "1 0 0", "0 0 1"])
        return (
            f'<body name="{name}{depth}" pos="0 0 {-0.25 * bool(depth)}">'
            f'<inertial pos="0.02 0 {-size / 2}" mass="{mass}" '
            f'diaginertia="{f"{mass * size**2 / 10} " * 3}"/>'
            f'<joint name="{name}{depth}" axis="{axis}" range="-3 3" armature="0.01"/>'
            f"{link(name, depth + 1)}</body>"
        )

    bodies = "".join(link(name, 0) for name in "abcd"[:count])
    return (
        f'<mujoco><compiler angle="radian"/><option timestep="{STEP}" integrator="implicitfast"/>'
        f"<worldbody>{bodies}</worldbody></mujoco>"
    )


def motion(random, kind, time, count):
    """(rows, count), between -1 and 1."""
    time = time[:, None]
    if kind == "sines":
        hertz, phases = random.uniform(0.1, 2, (3, 1, count)), random.uniform(0, 7, (3, 1, count))
        return np.sin(2 * np.pi * hertz * time + phases).mean(axis=0) * np.minimum(time, 1)
    if kind == "tone":
        return np.sin(2 * np.pi * random.uniform(0.2, 2) * time + random.uniform(0, 7, count))
    if kind == "sweep":
        turns = 0.2 * time + random.uniform(1, 5) * time**2 / (2 * max(time[-1, 0], 5))
        return np.sin(2 * np.pi * turns) * random.choice([-1, 1], count)
    if kind == "jitter":  # As a policy's actions.
        slow = motion(random, "sines", time[:, 0], count)
        return 0.7 * slow + random.uniform(-0.3, 0.3, slow.shape)
    knots = np.arange(0, time[-1, 0] + 3, random.uniform(0.4, 2))
    levels = random.uniform(-1, 1, (len(knots), count))
    if kind == "steps":
        return levels[np.searchsorted(knots, time[:, 0], "right") - 1]
    return np.column_stack([np.interp(time[:, 0], knots, level) for level in levels.T])


def columns_of(time, names, **quantities):
    table = {"time": time}
    for quantity, values in quantities.items():
        values = np.broadcast_to(values, (len(time), len(names)))
        table |= {f"{name}.{quantity}": values[:, i].copy() for i, name in enumerate(names)}
    return table


def held_robot(seed, shape=None, seconds=None, kind=None):
    """Limbs under PD, which differ from their model in mass, damping, friction and firmware."""
    random = np.random.default_rng(seed)
    shapes = (1, 1), (1, 2), (1, 3), (1, 6), (2, 3), (4, 3)
    text = limbs(random, *(shape or shapes[random.integers(len(shapes))]))
    model = mujoco.MjModel.from_xml_string(text)
    data, count = mujoco.MjData(model), model.nv
    every = int(random.choice([2, 5, 10, 20, 33]))
    seconds = seconds or random.choice([0.5, 1, 2, 3, 5, 5, 10, 20])
    time = np.arange(round(seconds / STEP / every)) * every * STEP
    kp = np.exp(random.uniform(np.log(8), np.log(1500))) * random.uniform(0.7, 1.3, count)
    kd = kp * np.exp(random.uniform(np.log(0.01), np.log(0.2)))
    model.body_mass[1:] *= random.uniform(0.85, 1.25, count)
    model.dof_damping[:] = kd + random.uniform(0, 0.3, count)
    model.dof_frictionloss[:] = random.uniform(0, 0.5, count) * (random.random() < 0.7)
    model.dof_armature[:] = random.uniform(0.005, 0.05, count)
    mujoco.mj_setConst(model, data)

    is_moving = random.random(count) < random.choice([0.3, 1, 1])
    is_moving[random.integers(count)] = True
    waves = motion(random, kind or random.choice(MOTIONS), time, count)
    target = random.uniform(-1, 1, count) + random.uniform(0.1, 0.8, count) * is_moving * waves
    speed = np.gradient(target, time, axis=0).clip(-5, 5) * (random.random() < 0.2)
    delay, lifts = random.choice([0, 0, 4, 10]), random.random() < 0.15
    data.qpos[:] = target[0] + random.uniform(-0.4, 0.4, count) * (random.random() < 0.25)
    rows = []
    for step in range(len(time) * every):
        row = max(step - delay, 0) // every
        data.qfrc_applied[:] = kp * (target[row] - data.qpos) + kd * speed[row]
        if lifts:  # Firmware that holds the weight.
            data.qfrc_applied += data.qfrc_bias
        if step % every == 0:
            rows.append([data.qpos.copy(), data.qvel.copy(), data.qfrc_applied - kd * data.qvel])
        mujoco.mj_step(model, data)

    position, velocity, effort = np.swapaxes(rows, 0, 1)
    noise = random.choice([0, 1e-4, 1e-3])
    position = position + random.normal(0, noise, position.shape)
    if random.random() < 0.3:  # A 12-bit encoder.
        position = np.round(position * 4096 / 2 / np.pi) * 2 * np.pi / 4096
    logged = {"position": position, "target": target, "kp": kp, "kd": kd}
    if speed.any():
        logged["target_velocity"] = speed
    if random.random() < 0.6:
        logged["velocity"] = velocity + random.normal(0, 30 * noise, velocity.shape)
    if random.random() < 0.3:
        logged["effort"] = effort + random.normal(0, 0.05, effort.shape)
    return text, columns_of(time, [model.joint(i).name for i in range(count)], **logged)


def own_servos(path, seed, seconds=None, kind=None, reach=None):
    """An MJCF under its own position servos, held, at 50 Hz. None if it has no such servos.

    At a `reach` of 1 the targets swing by half their range, and so may pass its ends.
    """
    random, spec = np.random.default_rng(seed), mujoco.MjSpec.from_file(str(path))
    for item in (*(geom for geom in spec.geoms if geom.meshname), *spec.pairs, *spec.meshes):
        spec.delete(item)
    for item in (*spec.textures, *spec.sensors):
        spec.delete(item)
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-3, 1e-8
    whole = spec.compile()
    home = whole.key_qpos[0] if whole.nkey else whole.qpos0
    start = {whole.joint(i).name: home[whole.jnt_qposadr[i]] for i in range(whole.njnt)}
    for item in (*spec.keys, *(j for j in spec.joints if j.type == mujoco.mjtJoint.mjJNT_FREE)):
        spec.delete(item)
    model = spec.compile()
    if not model.nu or (model.actuator_biasprm[:, 1] >= 0).any():
        return None
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
    data = mujoco.MjData(model)
    joints = [model.joint(i) for i in range(model.njnt) if model.jnt_type[i] > 1]
    for joint in joints:
        data.qpos[joint.qposadr] = start[joint.name]
    mujoco.mj_forward(model, data)
    rest = -model.actuator_biasprm[:, 1] * data.actuator_length / model.actuator_gainprm[:, 0]
    travel = np.ptp(model.jnt_range[model.actuator_trnid[:, 0] % model.njnt], axis=1)
    span = np.where(model.actuator_ctrllimited, np.ptp(model.actuator_ctrlrange, axis=1), travel)
    span[span == 0] = 2
    span = np.where(span > 100, span, np.minimum(span, 3))
    time = np.arange(round(50 * (seconds or random.choice([2, 4, 8])))) / 50
    waves = motion(random, kind or random.choice(MOTIONS), time, model.nu)
    target = rest + (reach or random.choice([0.1, 0.3, 0.6])) * span / 2 * waves
    rows = []
    for data.ctrl[:] in target:
        rows.append([[data.qpos[j.qposadr[0]], data.qvel[j.dofadr[0]]] for j in joints])
        mujoco.mj_step(model, data, round(0.02 / model.opt.timestep))
    if data.warning.number.any():  # MuJoCo blew up, and started again.
        return own_servos(path, seed + 1, seconds, kind, reach)
    position, velocity = np.moveaxis(rows, 2, 0)
    driven = [
        model.joint(model.actuator_trnid[i, 0]).name
        if model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_JOINT
        else model.actuator(i).name
        for i in range(model.nu)
    ]
    measured = columns_of(time, [j.name for j in joints], position=position, velocity=velocity)
    return measured | columns_of(time, driven, target=target)


def g1_model(folder):
    """A Unitree G1 without its meshes, compiled and as text."""
    spec = mujoco.MjSpec.from_file(str(folder / "scene.xml"))
    for part in (*(geom for geom in spec.geoms if geom.meshname), *spec.meshes):
        spec.delete(part)
    return spec.compile(), spec.to_xml()


def g1_gait(folder, seed, seconds=8):
    """The G1's model, and a walk of it with other joints and another floor."""
    random, (model, text) = np.random.default_rng(seed), g1_model(folder)
    model.geom_friction[:, 0] = random.uniform(0.6, 1)
    model.dof_armature[6:], model.dof_damping[6:] = random.uniform([0.01, 0], [0.04, 0.5])
    model.dof_frictionloss[6:] = random.uniform(0, 0.7)
    command, late = random.uniform([0, -0.4, -0.1], [1.2, 0.4, 0.1]), random.integers(6)
    return text, g1_walk(folder, model, command, late, seconds)[0]


def g1_walk(folder, model, command, late, seconds):
    """Under its public policy, whose targets lie far from its positions and come `late` steps late.

    Gives 50 Hz columns of the joints and the IMU, and apart from them those of a tracker.
    """
    import torch

    model.opt.timestep = 0.002
    data, network = mujoco.MjData(model), torch.jit.load(folder / "motion.pt")
    mujoco.mj_setConst(model, data)
    stance, kp, kd = np.tile(
        [[-0.1, 0, 0, 0.3, -0.2, 0], [100, 100, 100, 150, 40, 40], [2, 2, 2, 4, 2, 2]], 2
    )
    time, targets, rows = np.arange(50 * seconds) / 50, [stance], []
    for turn in 2 * np.pi * time / 0.8:
        angles, speeds, down = data.qpos[7:], data.qvel[6:], np.empty(3)
        mujoco.mju_rotVecQuat(down, np.array([0, 0, -1.0]), data.qpos[3:7] * [1, -1, -1, -1])
        body = [0.25 * data.qvel[3:6], down, command]
        legs = [angles - stance, 0.05 * speeds, 4 * (targets[-1] - stance)]
        senses = np.concatenate([*body, *legs, [np.sin(turn), np.cos(turn)]], dtype=np.float32)
        with torch.no_grad():
            targets.append(stance + 0.25 * network(torch.from_numpy(senses)[None]).numpy()[0])
        rows.append(
            np.r_[angles, speeds, data.qpos[3:7], data.qvel[3:6], data.qpos[:3], data.qvel[:3]]
        )
        for step in range(10):
            share = np.clip(late - step, 0, 1)
            data.ctrl[:] = (
                kp * ((1 - share) * targets[-1] + share * targets[-2] - angles) - kd * speeds
            )
            mujoco.mj_step(model, data)
    position, velocity, imu, tracker = np.split(np.array(rows), [12, 24, 31], axis=1)
    names = [model.joint(index).name for index in range(1, 13)]
    logged = {"position": position, "velocity": velocity, "target": targets[1:], "kp": kp, "kd": kd}
    sensed = (f"base.{name}" for name in ("qw", "qx", "qy", "qz", "wx", "wy", "wz"))
    tracked = (f"base.{name}" for name in ("x", "y", "z", "vx", "vy", "vz"))
    columns = columns_of(time, names, **logged) | dict(zip(sensed, imu.T, strict=True))
    return columns, dict(zip(tracked, tracker.T, strict=True))
