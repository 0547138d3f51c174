"""A synthetic trot with known angles, as keypoints and as BVH, and a robot of its shape."""

import numpy as np

LEGS = ("FR", "FL", "RR", "RL")
HIPS = np.array([[0.2, -0.1, 0], [0.2, 0.1, 0], [-0.2, -0.1, 0], [-0.2, 0.1, 0]])
BONE, RADIUS, HEIGHT, SPEED, RATE = 0.2, 0.02, 0.3, 0.5, 100
TIME = np.arange(201) / RATE
_PERIOD, _LIFT = 0.5, 0.06


def robot(knee='range="-2.7 0"', hips=HIPS):
    legs = "".join(
        f"""<body pos="{x} {y} {z}"><joint name="roll{n}" axis="1 0 0" range="-1 1"/>
        <joint name="thigh{n}" axis="0 1 0"/><geom size="0.03"/>
        <body pos="0 0 -{BONE}"><joint name="knee{n}" axis="0 1 0" {knee}/>
        <geom name="toe{n}" size="{RADIUS}" pos="0 0 -{BONE}"/></body></body>"""
        for n, (x, y, z) in enumerate(hips)
    )
    return f"""<mujoco><compiler angle="radian"/><worldbody><body pos="0 0 0.5"><freejoint/>
    <geom type="box" size="0.2 0.05 0.05"/>{legs}</body></worldbody></mujoco>"""


def trot():
    """The base, the toes' centres and whether they stand, in metres with z up."""
    cycles, phase = np.divmod(TIME[:, None] / _PERIOD + [0, 0.5, 0.5, 0], 1)
    swing = np.clip(2 * phase - 1, 0, 1)
    steps = cycles - [0, 0.5, 0.5, 0] + 0.25 + (1 - np.cos(np.pi * swing)) / 2
    lift = RADIUS + _LIFT * np.sin(np.pi * swing)
    toes = HIPS + np.stack([SPEED * _PERIOD * steps, 0 * steps, lift], axis=-1)
    return TIME[:, None] * [SPEED, 0, 0] + [0, 0, HEIGHT], toes, swing == 0


def angles():
    """Each thigh's and knee's, by the law of cosines."""
    base, toes, _ = trot()
    x, _, z = np.moveaxis(toes - base[:, None] - HIPS, -1, 0)
    half = np.arccos(np.hypot(x, z) / (2 * BONE))
    return np.arctan2(-x, -z) + half, -2 * half


def table(axes=((1, 0, 0), (0, 1, 0), (0, 0, 1)), legs=LEGS, header=True):
    base, toes, _ = trot()
    points = np.hstack([base[:, None] + HIPS, toes]) @ np.transpose(axes)
    names = [f"{leg}_{part}.{axis}" for part in ("hip", "paw") for leg in legs for axis in "xyz"]
    rows = np.c_[TIME, points.reshape(len(TIME), -1)][:, 0 if header else 1 :]
    lines = [",".join(f"{value:.5f}" for value in row) for row in rows]
    return "\n".join([",".join(["time", *names])] * header + lines) + "\n"


def bvh(rest_frames=0):
    """In centimetres with y up, on a course that is turned by 30°."""
    parts = [("Arm", "ForeArm", "Hand")] * 2 + [("UpLeg", "Leg", "Foot")] * 2
    lines = ["HIERARCHY", "ROOT Hips", "{", "OFFSET 1 2 3"]
    lines.append("CHANNELS 4 Xposition Yposition Zposition Yrotation")
    for (x, y, _), names in zip(100 * HIPS, parts, strict=True):
        for name, offset in zip(names, [f"{x} 0 {-y}", *[f"0 {-100 * BONE} 0"] * 2], strict=True):
            lines += [f"JOINT {'Left' if y > 0 else 'Right'}{name}", "{", f"OFFSET {offset}"]
            lines.append("CHANNELS 1 Zrotation")
        lines += ["End Site", "{", "OFFSET 3 0 0", *"}}}}"]
    travel, turn = 100 * SPEED * TIME, np.radians(30)
    root = np.c_[travel * np.cos(turn), 0 * TIME + 100 * HEIGHT, -travel * np.sin(turn)]
    bends = -np.degrees(np.stack([*angles(), np.zeros((len(TIME), 4))], axis=-1))
    rows = np.c_[root, 0 * TIME + 30, bends.reshape(len(TIME), -1)]
    rows = np.r_[np.zeros((rest_frames, rows.shape[1])), rows]
    lines += ["}", "MOTION", f"Frames: {len(rows)}", f"Frame Time: {1 / RATE}"]
    return "\n".join(lines + [" ".join(f"{value:.4f}" for value in row) for row in rows]) + "\n"
