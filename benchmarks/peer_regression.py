"""The plain regression that an arm engineer would write, as a peer: URDF CSV.

It filters positions and torques alike, differentiates twice, and solves Pinocchio's regressor with
a rotor, two frictions and an offset for each joint. It uses nothing of gapmeter.
"""

import json
import sys

import numpy as np
import pandas
import pinocchio
from scipy.signal import butter, sosfiltfilt


def filtered(time, position, effort, cutoff, margin):
    """Positions, speeds, accelerations and torques, without `margin` seconds at each end."""
    even = np.linspace(time[0], time[-1], len(time))
    step = even[1] - even[0]
    sections = butter(4, cutoff, fs=1 / step, output="sos")
    padding = round(4 / cutoff / step)
    position, effort = (
        sosfiltfilt(sections, [np.interp(even, time, own) for own in values.T], padlen=padding).T
        for values in (position, effort)
    )
    velocity = np.gradient(position, step, axis=0)
    states = np.array([position, velocity, np.gradient(velocity, step, axis=0), effort])
    return states[:, (even > even[0] + margin) & (even < even[-1] - margin)]


def regressor(model, states, shared=()):
    """Each row of `shared` is a sum of joints that one more motor turns with."""
    data, joints = model.createData(), model.nv
    rigid = [
        pinocchio.computeJointTorqueRegressor(model, data, *state).copy()
        for state in zip(*states[:3], strict=True)
    ]
    axes = np.vstack([np.eye(joints), *shared])
    speed, acceleration = states[1] @ axes.T, states[2] @ axes.T
    drives = [own[:, None] * axes.T for own in (acceleration, speed, np.sign(speed))]
    offsets = np.broadcast_to(np.eye(joints), (len(rigid), joints, joints))
    return np.concatenate([rigid, *drives, offsets], axis=2)


def solve(model, states, shared=()):
    rows = regressor(model, states, shared)
    return np.linalg.lstsq(rows.reshape(-1, rows.shape[2]), states[3].ravel())[0]


def main() -> None:
    model, log = pinocchio.buildModelFromUrdf(sys.argv[1]), pandas.read_csv(sys.argv[2])
    position, effort = (log.filter(like=name).to_numpy() for name in (".position", ".effort"))
    states = filtered(log["time"].to_numpy(), position, effort, cutoff=5, margin=0.2)
    print(json.dumps({"parameters": solve(model, states).tolist()}))


if __name__ == "__main__":
    main()
