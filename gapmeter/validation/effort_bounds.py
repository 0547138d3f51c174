"""The torques that a sound arm could need for a logged motion, and how far efforts are from them.

They are sums of known signals with amounts that are not negative, so the nearest is a matter of
non-negative least squares. The model's masses, a payload, friction and rotors may be far off.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.playback.start_state import rest_position
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.dynamics.regressor import inertial_parameters, point_masses, regressor
from gapmeter.simulators.dynamics.torque_model import drive_axes
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.validation.series import low_pass, smoothed
from gapmeter.validation.views import MIN_ROWS, MIN_TRAVEL, JointView, RunView

# The links may need this many times the model's torque, or as many times less.
MASS_MARGIN = 2.5
# Of an effort: what no possible torque explains, before it is suspect and after a cure.
SUSPECT, CURED = 0.25, 0.4
# As shares of an arm's reach: how far a link's centre may be off, and a payload from the last one.
_SHIFT, _PAYLOAD_ARM = 0.03, 0.3
# A payload may be as heavy as the arm, or as its torque limits can hold, up to this many times so.
_HEAVIEST = 10
# Of an arm's weight at its reach: a sensor's bias.
_BIAS = 0.03
# Of the links' loads: what is left where those cancel, as in a joint that swings freely.
_UNCANCELLED = 0.1
_GRAVITY = 9.81
# The first width is taken that leaves under this share of noise in the accelerations.
_SMOOTHING_SECONDS, _QUIET = (0.04, 0.08, 0.16), 0.1
_MAX_ROWS = 300
# Of a joint's RMS speed: below it, friction may hold any torque.
_STANDING = 0.15
# Accelerations with more than this share of noise do not show that a torque is too small.
_NOISY = 0.3
# The weights of the rows that keep a sum within its bound, and that prefer a light payload.
_HARD, _LIGHT = 1e5, 0.1
_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3)])


@dataclass(frozen=True, eq=False)
class JointTorques:
    """One joint's effort and the parts of its torque, in N·m, in the rows in which it moves.

    Attributes:
        poses: (rows, joints). `shares` are those of the joints' torques in this effort.
        static: Of gravity and springs. `swung` is the rest for the links as point masses, and
            `spun` for their own moments of inertia.
        drive: (rows, terms): accelerations, then speeds and directions, of all that turns with it.
        ripple: What sampling a servo's torque may take from it.
        loads: (rows, terms), of each shift of a link's centre and each payload, at its largest.
        budgets: Those of `loads` that have the same number share one bound. Negative for payloads.
        weight: The torque of the whole arm's weight at its reach, or for a slider that weight.
    """

    joint: JointView
    poses: Floats
    shares: Floats
    effort: Floats
    static: Floats
    swung: Floats
    spun: Floats
    drive: Floats
    ripple: Floats
    loads: Floats
    budgets: Ints
    weight: float
    shows_inertia: bool

    @property
    def links(self) -> Floats:
        """What the model's links need."""
        return self.static + self.swung + self.spun

    @property
    def friction(self) -> Floats:
        return self.drive[:, self.drive.shape[1] // 3 :]

    @cached_property
    def reduced(self) -> Floats:
        """Few rows that stand for all, of `loads`, its own terms, the least torque and `effort`."""
        least = (self.static + self.shows_inertia * self.swung) / MASS_MARGIN
        ample = 100 * np.abs(self.effort).max()  # Nothing bounds friction and rotors.
        drive = self.drive / np.abs(self.drive).max(axis=0).clip(1e-9) * ample
        biases = _BIAS * self.weight * np.tile([1, -1], (len(drive), 1))
        links = MASS_MARGIN * np.c_[self.static, self.swung, self.spun]
        whole = np.c_[self.loads, links, drive, biases, -self.ripple, least, self.effort]
        loads = _UNCANCELLED * (np.abs(self.static) + np.abs(self.swung))
        size = max(np.linalg.norm(self.effort), np.linalg.norm(loads))
        return np.asarray(np.linalg.qr(whole / size, mode="r"))


class Nearest(NamedTuple):
    """`misfits` are shares of each effort, and `amounts` are those of `JointTorques.loads`."""

    misfits: Floats
    cost: float
    amounts: Floats


def nearest(joints: Sequence[JointTorques], negated: JointTorques | None = None) -> Nearest:
    """The possible torques that are nearest to these efforts of one arm."""
    from scipy.linalg import block_diag
    from scipy.optimize import nnls

    budgets = joints[0].budgets
    shared, rows = len(budgets), [joint.reduced for joint in joints]
    own = block_diag(*(part[:, shared:-2] for part in rows))
    terms = np.c_[np.vstack([part[:, :shared] for part in rows]), own]
    signs = [-1 if joint is negated else 1 for joint in joints]
    wanted = np.concatenate([s * x[:, -1] - x[:, -2] for s, x in zip(signs, rows, strict=True)])
    # Each bound is an equation, with one more unknown for what is left of it.
    sums = block_diag(np.equal.outer(np.unique(budgets), budgets), np.eye(own.shape[1]))
    weight = np.r_[_LIGHT * (budgets < 0), np.zeros(own.shape[1])]
    system = np.block(
        [
            [np.vstack([terms, weight]), np.zeros((len(terms) + 1, len(sums)))],
            [_HARD * sums, _HARD * np.eye(len(sums))],
        ]
    )
    goal = np.r_[wanted, 0, np.full(len(sums), _HARD)]
    amounts, distance = nnls(system, goal, maxiter=30 * system.shape[1])
    errors = terms @ amounts[: terms.shape[1]] - wanted
    parts = np.split(errors, np.cumsum([len(part) for part in rows])[:-1])
    return Nearest(np.array([np.linalg.norm(x) for x in parts]), distance**2, amounts[:shared])


def unexplained(signals: Floats, terms: Floats) -> Floats:
    left: Floats = signals - terms @ np.linalg.lstsq(terms, signals)[0]
    return left


def arms_of(run: RunView, values: LaneValues) -> list[list[JointTorques]]:
    """For each tree, the joints that move and have an effort. None where other forces act."""
    measured = [joint for joint in run.joints if joint.model]
    if not any("effort" in joint.logged for joint in measured) or _has_other_forces(run):
        return []
    mechanism, motion = run.mechanism, _Motion(measured)
    if len(motion.rows) < MIN_ROWS:
        return []
    # Where the log is of motors, a mistake is in a motor's column.
    is_motor = np.array([run.logs_motor(name) for name in mechanism.joint_names])
    to_joints = np.where(is_motor, mechanism.drive_matrix.T, np.eye(len(is_motor)))
    to_log = np.linalg.inv(to_joints)
    at_drives = values["effort_scale"][0] * (motion.effort @ mechanism.drive_inverse)
    effort = at_drives @ mechanism.drive_matrix @ to_log.T
    position, still = motion.position - values["encoder_offset"], np.zeros_like(motion.position)
    moving = regressor(mechanism, position, motion.velocity, motion.acceleration)
    moving, held = (
        np.tensordot(to_log, slopes, (1, 1))
        for slopes in (moving, regressor(mechanism, position, still, still))
    )
    bodies = inertial_parameters(mechanism, values)[0]
    centers = bodies[:, 1:4] / bodies[:, :1].clip(1e-12)
    points = bodies[:, :1] * point_masses(centers)
    stiffness, rest = mechanism.springs
    springs = to_log @ (stiffness * (position - rest)).T
    axes = drive_axes(mechanism)
    shares = axes @ to_log.T
    signals = [motion.acceleration @ axes.T, motion.velocity @ axes.T, motion.direction]
    arms = []
    for tree in _trees(mechanism):
        loads, budgets, mass, reach = _loads(mechanism, tree, bodies, centers)
        arms.append(list[JointTorques]())
        for joint in (joint for joint in measured if joint.place in tree):
            place, rows = joint.place, motion.moves(joint)
            if np.count_nonzero(rows) < MIN_ROWS or not 0 < np.abs(effort[rows, place]).max() < 1e9:
                continue
            slopes, felt = moving[place, rows], np.abs(shares[:, place]) > 1e-9
            gravity = np.tensordot(held[place, rows], bodies)
            arms[-1].append(
                JointTorques(
                    joint,
                    position[rows],
                    to_log[place],
                    effort[rows, place],
                    gravity + springs[place, rows],
                    np.tensordot(slopes, points) - gravity,
                    np.tensordot(slopes, bodies - points),
                    np.hstack([own[rows][:, felt] * shares[felt, place] for own in signals]),
                    _ripple(joint) * motion.velocity[rows, place],
                    np.tensordot(slopes, loads),
                    budgets,
                    _GRAVITY * mass * (1 if joint.is_slider else reach),
                    motion.noise[tree].max() < _NOISY * motion.acceleration[:, place].std(),
                )
            )
    return [arm for arm in arms if arm]


def _ripple(joint: JointView) -> float:
    """A servo's torque jumps at each new target, and every sample may catch it at that point.

    That passes for a damping of up to this, of either sign.
    """
    return float(joint.gain("kp").max() * joint.clock("target").step) if joint.is_servoed else 0.0


def _has_other_forces(run: RunView) -> bool:
    mechanism = run.mechanism
    has_loops = mechanism.has_equalities and not mechanism.couplings
    return bool(run.is_on_the_ground or mechanism.bodies or mechanism.shapes or has_loops)


class _Motion:
    """The smoothed log in a few `rows` of the run's grid. Arrays are (rows, the model's joints)."""

    def __init__(self, joints: list[JointView]) -> None:
        mechanism, grid, step = joints[0].run.mechanism, joints[0].grid, joints[0].step
        rest = [rest_position(own) for own in mechanism.joints]
        position: Floats = np.outer(rest, np.ones(len(grid)))
        effort, is_missing = np.zeros_like(position), np.zeros(len(grid))
        is_missing[[0, -1]] = 1
        for joint in joints:
            position[joint.place] = joint.position
            for quantity in joint.logged.keys() & {"position", "effort"}:
                is_missing += ~joint.clock(quantity).seen
            if "effort" in joint.logged:
                effort[joint.place] = joint.logged["effort"].at(grid)
        jitter = np.linalg.norm(np.diff(position, 4)) / np.sqrt(70)
        for width in (joints[0].rows(seconds) | 1 for seconds in _SMOOTHING_SECONDS):
            smooth = low_pass(position, width)
            if jitter / width**2 < _QUIET * np.linalg.norm(np.diff(smooth, 2)):
                break
        whole = np.flatnonzero(smoothed(is_missing, 2 * width + 5) < 1e-9)
        # Drawn, as a stride could fall in step with the motion.
        self.rows = rows = np.random.default_rng(0).permutation(whole)[:_MAX_ROWS]
        velocity = np.asarray(np.gradient(smooth, step, axis=1))
        acceleration = np.asarray(np.gradient(velocity, step, axis=1))
        direction = low_pass(np.sign(drive_axes(mechanism) @ velocity), width)
        self.position, self.velocity, self.acceleration, self.direction, self.effort = (
            signal[:, rows].T
            for signal in (smooth, velocity, acceleration, direction, low_pass(effort, width))
        )
        self.noise = (acceleration - smoothed(acceleration, 2 * width + 1)).std(axis=1)

    def moves(self, joint: JointView) -> Flags:
        """The rows in which only its drive and its friction bear its load."""
        speed, position = self.velocity[:, joint.place], self.position[:, joint.place]
        couplings = joint.run.mechanism.couplings
        is_mimicked = joint.place in {*couplings, *(rule[0] for rule in couplings.values())}
        if "effort" not in joint.logged or is_mimicked or joint.travel < MIN_TRAVEL * joint.size:
            return np.zeros(len(speed), bool)
        low, high = joint.limits or (-np.inf, np.inf)
        is_clear = np.minimum(position - low, high - position) > MIN_TRAVEL * joint.size
        return np.asarray(is_clear & (np.abs(speed) > _STANDING * np.sqrt(np.mean(speed**2))))


def _trees(mechanism: Mechanism) -> list[list[int]]:
    trees: list[list[int]] = []
    for place, joint in enumerate(mechanism.joints):
        if joint.parent < 0:
            trees.append([place])
        else:
            next(tree for tree in trees if joint.parent in tree).append(place)
    return trees


def _loads(
    mechanism: Mechanism, tree: list[int], bodies: Floats, centers: Floats
) -> tuple[Floats, Ints, float, float]:
    """What a tree may have beyond its model, (bodies, 10, terms); budgets; its mass and reach."""
    joints, distances = mechanism.joints, {-1: 0.0}
    for place in tree:
        parent = joints[place].parent
        step = joints[place].anchor - joints[parent if parent >= 0 else place].anchor
        distances[place] = distances[parent] + float(np.linalg.norm(step))
    radii = np.sqrt(bodies[:, [4, 6, 9]].sum(axis=1) / 2 / bodies[:, 0].clip(1e-12))
    mass = float(bodies[tree, 0].sum())
    reach = max(distances[place] + 2 * float(radii[place]) for place in tree)
    limits = np.nan_to_num([joints[place].drive.torque_limit for place in tree], posinf=0)
    payload = np.clip(limits.max() / _GRAVITY / (reach + 1e-12), mass, _HEAVIEST * mass)
    added = [(place, place, _SHIFT * reach * bodies[place, 0] * np.eye(10)[1:4]) for place in tree]
    added = [(place, budget, np.r_[shifts, -shifts]) for place, budget, shifts in added]
    for tip in sorted(set(tree) - {joints[place].parent for place in tree}):
        arm = max(_PAYLOAD_ARM * reach, 1.5 * radii[tip])
        spots = centers[tip] + arm * np.r_[_DIRECTIONS, _DIRECTIONS / 3]
        if np.linalg.norm(centers[tip]) > _PAYLOAD_ARM / 2 * reach:  # A long link has a front.
            spots = spots[spots @ centers[tip] > 0]
        added.append((tip, -1 - tip, payload * point_masses(spots)))
    terms = [np.multiply.outer(np.eye(len(joints))[place], own.T) for place, _, own in added]
    budgets = np.concatenate([[budget] * len(own) for _, budget, own in added])
    return np.concatenate(terms, axis=2), budgets, mass, reach
