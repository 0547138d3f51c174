"""What the viewer shows of a simulated run of a policy."""

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.arrays import Floats
from gapmeter.recordings.recording import LINEAR, POSITION, QUATERNION, Recording
from gapmeter.report.viewer.layout import side_by_side
from gapmeter.report.viewer.takes import EFFORTS, Chart, Line, Poses, Take
from gapmeter.simulators.model.mechanism import Mechanism

_VARIANT = "simulated"
_REMARK = "No real robot ran, so a joint's error is its distance from its target."


def trial_take(
    mechanism: Mechanism, run: Recording, name: str, moment: float | None, event: str
) -> Take:
    """With no `moment`, it opens at the run's end. Joints far from their targets come first."""
    channels, time = run.channels, max((own.time for own in run.channels.values()), key=len)

    def columns(names: list[str], times: Floats) -> Floats:
        return np.reshape([channels[own].at(times) for own in names], (len(names), len(times))).T

    def poses(times: Floats) -> dict[str, list[Poses]]:
        joints = columns([f"{joint}.position" for joint in mechanism.joint_names], times)
        names = [f"{body}.{x}" for body in mechanism.bodies for x in (*POSITION, *QUATERNION)]
        bodies = columns(names, times).reshape(len(times), len(mechanism.bodies), 7)
        return {_VARIANT: [Poses(joints, bodies)]}

    def chart(owner: str, quantity: str, unit: str, values: Floats) -> Chart:
        return Chart(owner, quantity, unit, [Line("simulated", time, values, _VARIANT)])

    charts, errors = {}, {}
    for joint in mechanism.joints:
        position, target, effort = (
            channels[f"{joint.name}.{own}"].values for own in ("position", "target", "effort")
        )
        lines = Line("simulated", time, position, _VARIANT), Line("target", time, target)
        errors[joint.name] = np.square(position - target).sum()
        charts[joint.name] = [
            Chart(joint.name, "", joint.unit, lines, colours=True),
            chart(joint.name, *EFFORTS[joint.slides], effort),
        ]
    groups = side_by_side(dict(sorted(charts.items(), key=lambda item: -errors[item[0]])))
    if "base" in mechanism.bodies:
        pose = poses(time)[_VARIANT][0].bodies[:, 0]
        tilt = np.arccos(quaternions.to_matrix(pose[:, 3:])[:, 2, 2].clip(-1, 1))
        speed = np.linalg.norm(columns([f"base.{x}" for x in LINEAR[:2]], time), axis=1)
        base = [
            chart("base", "height", "m", pose[:, 2]),
            chart("base", "tilt", "rad", tilt),
            chart("base", "speed", "m/s", speed),
            chart("base", "heading", "rad", np.unwrap(quaternions.heading(pose[:, 3:]))),
        ]
        groups.insert(0, base)
    end = float(time[-1])
    return Take(
        name, time, end if moment is None else min(moment, end), event, groups, poses, _REMARK
    )
