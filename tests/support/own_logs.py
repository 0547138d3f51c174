"""Synthetic logs that an MJCF makes of itself in plain MuJoCo, with no gapmeter code."""

import mujoco
import numpy as np

Joint = mujoco.mjtJoint
# The MuJoCo Menagerie models with position servos that the tests and the benchmark replay.
MENAGERIE = (
    "aloha/aloha.xml",
    "anybotics_anymal_c/anymal_c.xml",
    "berkeley_humanoid/berkeley_humanoid.xml",
    "booster_t1/t1.xml",
    "dynamixel_2r/dynamixel_2r.xml",
    "franka_emika_panda/hand.xml",
    "franka_emika_panda/panda.xml",
    "franka_emika_panda/panda_nohand.xml",
    "franka_fr3/fr3.xml",
    "i2rt_yam/yam.xml",
    "kuka_iiwa_14/iiwa14.xml",
    "low_cost_robot_arm/low_cost_robot_arm.xml",
    "pal_talos/talos_position.xml",
    "robotiq_2f85/2f85.xml",
    "robotis_op3/op3.xml",
    "shadow_hand/right_hand.xml",
    "stanford_tidybot/base.xml",
    "stanford_tidybot/tidybot.xml",
    "toddlerbot_2xc/toddlerbot_2xc_pos.xml",
    "trossen_vx300s/vx300s.xml",
    "trossen_wxai/trossen_ai_bimanual.xml",
    "trs_so_arm100/so_arm100.xml",
    "ufactory_lite6/lite6.xml",
    "unitree_a1/a1.xml",
    "unitree_g1/g1.xml",
    "unitree_g1/g1_with_hands.xml",
    "universal_robots_ur5e/ur5e.xml",
)


def held_model(path):
    """Without meshes or contacts, and with the gains that the file has while its base floats."""
    spec = mujoco.MjSpec.from_file(str(path))
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    meshed = [geom for geom in spec.geoms if geom.meshname]
    for part in (*spec.pairs, *spec.sensors, *spec.keys, *meshed, *spec.meshes, *spec.textures):
        spec.delete(part)
    biases = spec.compile().actuator_biasprm
    for joint in [joint for joint in spec.joints if joint.type == Joint.mjJNT_FREE]:
        spec.delete(joint)
    model = spec.compile()
    model.actuator_biasprm[:] = biases
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
    return model


def own_log(model, seed=0, seconds=3.0, rate=50, reach=0.3, top=0.8, settle=1.0):
    """Sums of sines as controls, of up to `reach` radians, or that share of a range in other units.

    Joints are named as gapmeter reads them, and so is the command of any other actuator.
    """
    random, data = np.random.default_rng(seed), mujoco.MjData(model)
    on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value
    on_joint &= model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED.value
    joints = model.actuator_trnid[:, 0] * on_joint
    is_hinge = on_joint & (model.jnt_type[joints] == Joint.mjJNT_HINGE.value)
    ends = np.where(
        model.jnt_limited[joints, None] & on_joint[:, None], model.jnt_range[joints], [-1, 1]
    )
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, ends).T
    size = reach * np.where(
        is_hinge, np.minimum(high - low, 1), np.minimum(high - low, np.where(on_joint, 0.5, np.inf))
    )
    margin = np.minimum(size, (high - low) / 2)
    centre = np.clip(model.qpos0[model.jnt_qposadr[joints]] * on_joint, low + margin, high - margin)
    time = np.arange(round(seconds * rate) + 1) / rate
    hertz = random.uniform(0.2, top, (3, model.nu))
    controls = centre + size / 2 * np.sin(2 * np.pi * hertz * time[:, None, None]).sum(axis=1)

    data.ctrl[:] = controls[0]
    mujoco.mj_step(model, data, round(settle / model.opt.timestep))
    states = []
    for data.ctrl[:] in controls:
        states.append((data.qpos.copy(), data.qvel.copy()))
        mujoco.mj_step(model, data, round(1 / rate / model.opt.timestep))
    positions, velocities = map(np.array, zip(*states, strict=True))

    columns = {"time": time}
    for joint in map(model.joint, np.flatnonzero(model.jnt_type != Joint.mjJNT_BALL.value)):
        columns[f"{joint.name}.position"] = positions[:, joint.qposadr[0]]
        columns[f"{joint.name}.velocity"] = velocities[:, joint.dofadr[0]]
    for index, control in enumerate(controls.T):
        owner = model.joint(joints[index]) if on_joint[index] else model.actuator(index)
        columns[f"{owner.name}.target"] = control
    return columns
