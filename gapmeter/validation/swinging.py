"""A base that is replayed as held, though its IMU shows it swinging."""

import numpy as np

from gapmeter.core import quaternions
from gapmeter.core.spelling import option
from gapmeter.playback.body_log import body_log
from gapmeter.playback.hanging import turning
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Recording
from gapmeter.validation.views import MIN_ROWS, RunView

# Of the joints' own torques. The origin moves too, which can add as much again or more.
_MATTERS = 0.05
_POSES = 500


def swing_finding(run: RunView, recording: Recording) -> Finding | None:
    """Judged by the torque that the base's tilting and turning add, were its origin to stay."""
    robot, joints = run.robot, [joint for joint in run.joints if joint.model]
    if not (robot and joints) or robot.hook or len(run.grid) < MIN_ROWS:
        return None
    if not (run.is_held or robot.holds_its_base):
        return None
    mechanism, times = robot.mechanism, run.grid
    base = mechanism.links[mechanism.roots[mechanism.joints[joints[0].place].link]]
    log = body_log(recording, "base", base.name)
    if not log.shows_turning:
        return None
    orientation, spin = turning(log, quaternions.from_matrix(base.rotation), times)
    down = quaternions.rotate(quaternions.inverse(orientation), np.array(mechanism.gravity))
    if not len(log.time):  # A gyro's bias is no tilt.
        turn = np.cumsum(spin - spin.mean(axis=0), axis=0) * (times[1] - times[0])
        down = down + np.cross(down, turn)
    rows, places = slice(None, None, len(times) // _POSES + 1), [joint.place for joint in joints]
    loads = run.loads_at({own.place: own.position[rows] for own in joints}, len(times[rows]))
    pull, spin_up = (down - down.mean(axis=0))[rows], np.gradient(spin, times, axis=0)[rows]
    added = loads.of_base_motion(pull @ base.rotation.T, spin_up @ base.rotation.T, base.position)
    needed = run.inverse_dynamics[1].sum(axis=1)[places]
    demands = [np.mean(joint.demand**2) * joint.has_si_gains for joint in joints]
    own = np.maximum(np.mean(needed**2, axis=1), demands).sum()
    share = np.sqrt(np.mean(added[:, places] ** 2, axis=0).sum() / own)
    if not share > _MATTERS:
        return None
    tilt = np.linalg.norm(pull, axis=1).max() / max(np.linalg.norm(mechanism.gravity), 1e-9)
    return Finding(
        "swing",
        tuple(joint.channel("position") for joint in joints),
        f"the base is taken as held, but it turns at up to {np.abs(spin).max():.2g} rad/s and "
        f"tilts by {tilt:.2g} rad, which adds roughly {share:.0%} to the joints' torques",
        "If it hung on a rope, put hook = [x, y, z] in robot.toml: where the rope held it, in the "
        f"frame of link {base.name}. If it stood on the ground, pass {option('base', 'free')} and "
        "do not name the run as hung",
        stops=True,
    )
