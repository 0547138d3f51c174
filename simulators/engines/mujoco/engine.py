"""MuJoCo, through `mujoco.batch`."""

import pickle
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.names import listing
from gapmeter.simulators.actuators.chain import is_linear
from gapmeter.simulators.actuators.gearing import on_joints, split_gains
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.engine import Bodies, Loaded, Motion
from gapmeter.simulators.engines.mujoco.actuators import NativeActuators, SharedLimits, roll_out
from gapmeter.simulators.engines.mujoco.solver import Contacts, apply_solver_settings
from gapmeter.simulators.engines.mujoco.tendons import MotorTendons
from gapmeter.simulators.engines.quiet import mujoco_muted
from gapmeter.simulators.link_inertia import lane_inertials, lanes_by_links
from gapmeter.simulators.loading.contacts import pair_friction
from gapmeter.simulators.model.assembly import assembler_of
from gapmeter.simulators.model.inertial import Inertial, principal_axes, welded
from gapmeter.simulators.model.mechanism import BALL_JOINTS, CONTACTS, HEIGHT_FIELDS, Mechanism
from gapmeter.simulators.model.mujoco_models import (
    bodies_beyond,
    body_inertial,
    contact_torque,
    enable_fitted_physics,
    enable_limits,
    joint_addresses,
    joint_ranges,
    links_of_bodies,
    read_inertial,
)
from gapmeter.simulators.parameters.sticking import creeping_joints
from gapmeter.simulators.parameters.stops import closed_ends, joint_stops
from gapmeter.simulators.simulator import Simulator

_Off = mujoco.mjtDisableBit
_EULER, _RK4 = mujoco.mjtIntegrator.mjINT_EULER.value, mujoco.mjtIntegrator.mjINT_RK4.value
# How a lane runs: by the law in Python, or as one rollout, under Euler or the file's integrator.
# One that swings is stepped too, in a batch of its like.
_STEPPED, _ROLLED_OUT, _AS_WRITTEN, _SWINGING = range(4)
# A hung base gets this many times the robot's mass as armature, so that nothing moves it.
_HEAVIER = 1e10
_LOAD_ROUNDS = 3
_BLOW_UPS = [getattr(mujoco.mjtWarning, f"mjWARN_BADQ{of}").value for of in ("POS", "VEL", "ACC")]


class MujocoSimulator(Simulator):
    name = "mujoco"
    max_lanes = 256
    seconds_per_joint_step = 1e-6
    has_implicit_kd = True
    has_coupled_motors = True
    contact_parameters = ("friction", "stiffness", "damping", "edge_radius")

    def __init__(self, mechanism: Mechanism, motor: MotorModel = PD) -> None:
        super().__init__(mechanism, motor)
        model = self._model = pickle.loads(mechanism.mujoco_model)
        _set_flags(model, has_contact=bool(mechanism.shapes))
        self._contacts = Contacts(mechanism, model) if mechanism.shapes else None
        self._angles, self._dofs = map(_as_index, joint_addresses(mechanism, model))
        self._joints = model.dof_jntid[self._dofs]
        self._roots = [model.body(mechanism.links[i].name).id for i in mechanism.bodies.values()]
        free = model.body_jntadr[self._roots]
        self._poses = model.jnt_qposadr[free, None] + np.arange(7)
        self._twists = model.jnt_dofadr[free, None] + np.arange(6)
        model.opt.gravity[:] = mechanism.gravity
        model.dof_frictionloss[self._dofs] = 1  # Any value: each lane gets its own.
        model.opt.disableactuator = 0
        model.body_sameframe[1:] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE.value
        self._creeping = creeping_joints(model)
        self._beyond = bodies_beyond(model)
        self._links_of_body = links_of_bodies(mechanism, model)
        self._natives = NativeActuators(mechanism, model) if mechanism.native_actuators else None
        self._tendons = MotorTendons(mechanism, model) if mechanism.coupled_motors else None
        self._shared = SharedLimits(mechanism, model)
        self._controls: Floats | None = None
        self._anchor = _HEAVIER * model.body_mass.sum()
        self._path: Iterator[tuple[Floats, Floats, Floats]] | None = None
        self._own_integrator = model.opt.integrator
        self._law_integrator = _integrator_for_law(mechanism, model)

    def supports(self, feature: str) -> bool:
        return True

    def methods(self, values: LaneValues) -> Ints:
        """Whether MuJoCo's own actuators can run a lane's law, and under which integrator."""
        is_explicit = ~values["implicit_kd"].any(axis=1) & (self._law_integrator == _EULER)
        rolled = np.where(values["own_servo"].all(axis=1), _AS_WRITTEN, _ROLLED_OUT * is_explicit)
        return np.where(values["swings"][:, 0], _SWINGING, rolled * is_linear(self.motor, values))

    def suits_threads(self, values: LaneValues) -> bool:
        """Many candidates come in short chunks, between which threads would queue for Python."""
        return len(values["mass"]) == 1 and self.methods(values)[0] in (_ROLLED_OUT, _AS_WRITTEN)

    def approximations(self, values: LaneValues) -> list[str]:
        notes = self._tendons.approximations(values) if self._tendons else []
        if self._contacts and values["contact_restitution"].any():
            notes.append(
                "MuJoCo has no restitution, so a damped spring of 20 steps stands in for it, which "
                "also weakens the contact's friction"
            )
        if self._natives and (kinds := self._natives.ignored_kinds(values)):
            notes.append(f"the actuators that MuJoCo runs itself do not feel {listing(kinds)}")
        if self._own_integrator == _RK4 and (self.methods(values) != _AS_WRITTEN).any():
            notes.append("RK4 adds energy under a held torque, so semi-implicit Euler replaces it")
        return notes

    def control(self, controls: Floats, earlier: Floats | None = None) -> None:
        assert self._natives
        self._controls = self._natives.as_ctrl(controls)
        if earlier is not None:
            with self._quiet():
                self._natives.start(self._batch, earlier)

    def carry(self, path: Bodies) -> None:
        forces = self._anchor * np.diff(path.twist, axis=0) / self._timestep
        self._path = zip(path.pose, path.twist, forces, strict=False)

    def configured_model(self, values: LaneValues, timestep: float) -> mujoco.MjModel:
        """The model with one lane's values in it, as the engine would step it."""
        rest = np.zeros((1, len(self.mechanism.joints)))
        self._start(on_joints(self.mechanism, values), rest, rest, timestep)
        return self._batch.get_model(0)

    def set_gravity(self, gravity: Floats) -> None:
        self._batch.expand("opt.gravity")[:] = gravity

    def retire(self, lanes: Flags) -> None:
        self._stepped: Ints | None = np.flatnonzero(~lanes)

    def restart(
        self, lanes: Ints, position: Floats, velocity: Floats, earlier: Commands, bodies: Bodies
    ) -> None:
        """As `reset`, for some lanes, which keep their values. The arrays have every lane."""
        fresh = self._new_chain(position, velocity, earlier, self._timestep)
        self._chain.restart(lanes, fresh)
        self._batch.reset(lanes, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        qpos, qvel = self._qpos[lanes], self._qvel[lanes]
        qpos[:, self._angles], qvel[:, self._dofs] = fresh.start_position[lanes], velocity[lanes]
        qpos[:, self._poses], qvel[:, self._twists] = bodies.pose[lanes], bodies.twist[lanes]
        self._qpos[lanes], self._qvel[lanes] = qpos, qvel
        self._state = self._qpos[:, self._angles], self._qvel[:, self._dofs]
        self._external[lanes], self._raised[lanes], self.diverged_at[lanes] = 0, False, np.nan

    @property
    def model(self) -> mujoco.MjModel:
        """Without the lanes' own values."""
        return self._model

    def read(self, field: str) -> Floats:
        """A field of each lane's MjData, as of the last step since it was first asked for."""
        values: Floats = self._batch.bind(field)
        return values

    def loaded(self) -> Loaded:
        model, data = self._batch.get_model(0), mujoco.MjData(self._model)
        mujoco.mj_kinematics(model, data)
        owners = [*model.dof_bodyid[self._dofs], *self._roots]
        # Of several joints on one body, the last one carries it.
        bodies = [
            _rigid_body(model, data, owner if owner not in owners[place + 1 :] else -1)
            for place, owner in enumerate(owners)
        ]
        return Loaded(
            np.array([body.mass for body in bodies]),
            np.array([principal_axes(body.inertia)[0] for body in bodies]),
            joint_ranges(model),
            model.dof_armature[self._dofs],
            model.dof_damping[self._dofs],
            model.dof_frictionloss[self._dofs],
            pair_friction(model, data) if self._contacts else np.nan,
        )

    def _start(
        self, values: LaneValues, position: Floats, velocity: Floats, timestep: float
    ) -> None:
        self._model.opt.timestep = timestep
        method = np.unique(self.methods(values))
        self._rolls_out = len(method) == 1 and method[0] in (_ROLLED_OUT, _AS_WRITTEN)
        is_as_written = self._rolls_out and method[0] == _AS_WRITTEN
        self._model.opt.integrator = self._own_integrator if is_as_written else self._law_integrator
        # A rollout stops at a blow-up, which with no reset then shows in its last speeds.
        off = self._model.opt.disableflags & ~_Off.mjDSBL_AUTORESET.value
        self._model.opt.disableflags = off | _Off.mjDSBL_AUTORESET.value * self._rolls_out
        limits = joint_stops(values)
        self._model.jnt_limited[self._joints] = np.isfinite(limits).any(axis=(0, 2))
        batch = self._batch = self._new_batch(len(position))
        batch.expand("jnt_range")[:, self._joints] = closed_ends(limits)
        batch.expand("dof_armature")[:, self._dofs] = values["armature"]
        batch.expand("dof_damping")[:, self._dofs] = self._damping = values["damping"]
        batch.expand("dof_frictionloss")[:, self._dofs] = values["friction"]
        for lanes in lanes_by_links(values):
            self._set_inertials(lanes, lane_inertials(self.mechanism, values, lanes[0]))
        if self._contacts:
            batch.expand("body_invweight0")
        if self._tendons:
            self._tendons.apply(batch, values)
        for lane in np.flatnonzero(values["hung"]).tolist():
            batch.expand("dof_armature")[lane, self._twists[0]] = self._anchor
            batch.expand("opt.disableflags")[lane] |= _Off.mjDSBL_CONTACT.value
        batch.set_const()
        apply_solver_settings(batch, values, self._creeping)
        if self._contacts:
            self._contacts.apply(batch, values, timestep)
        if self._natives:
            self._natives.apply(batch, values)
        self._shared.apply(batch, values)
        if self._model.body_gravcomp.any():  # A measured torque already bears the weight.
            batch.expand("body_gravcomp")[values["measured_torque"].any(axis=1)] = 0
        self._qpos, self._qvel = batch.bind("qpos"), batch.bind("qvel")
        if BALL_JOINTS in self.mechanism.features and self.mechanism.has_equalities:
            known = np.ones(position.shape[1], bool)
            self._qpos[:], self._qvel[:] = assembler_of(self.mechanism).solve(
                position, velocity, known
            )
        self._qpos[:, self._angles], self._qvel[:, self._dofs] = position, velocity
        self._controls = self._path = None
        self._implicit_kd: Floats | None = None
        self._applied = batch.bind("qfrc_applied")
        self._raised = np.zeros(len(position), bool)
        self._stepped = None

    def _new_batch(self, lanes: int) -> Batch:
        """A new batch has no warm start or warning left from an earlier run."""
        return Batch(self._model, lanes, nthread=1)

    def _run(self, commands: Commands) -> Motion:
        if not self._rolls_out:
            self._next_controls = iter(() if self._controls is None else self._controls)
            if self._contacts and self._chain.needs.external_torque and not self._steps:
                self._find_first_loads(Commands(*(field[0] for field in commands)))
            return super()._run(commands)
        law, natives = self._shared.widened(self._chain.as_linear(commands)), self._controls
        if self._natives and natives is None:
            natives = np.zeros((*law.offset.shape[:2], self._model.nu))
        records = roll_out(self._batch, law, natives, self._raised, self._stepped)
        qpos, qvel, effort = (record.swapaxes(0, 1) for record in records)
        position = self._chain.as_read(qpos[..., self._angles])
        bodies = qpos[..., self._poses], qvel[..., self._twists]
        return Motion(position, qvel[..., self._dofs], effort[..., self._dofs], *bodies)

    def _find_first_loads(self, command: Commands) -> None:
        """No earlier step has solved the contacts. They and the joints' friction set each other."""
        if self._controls is not None:
            self._batch.bind("ctrl")[:] = self._controls[0]
        for _ in range(_LOAD_ROUNDS):
            _, torque, friction = self._chain.preview(command, *self._state, self._external)
            self._drive(torque, friction)
            with suppress(SimulationError):  # The step will find that lane again.
                self._batch.forward()
            self._external = self._external_torque(is_start=False)

    def _step(self, torque: Floats, friction: Floats) -> tuple[Floats, Floats]:
        if self._implicit_kd is not None:
            torque = torque + self._implicit_kd * self._qvel[:, self._dofs]
        if self._controls is not None:
            self._batch.bind("ctrl")[:] = next(self._next_controls)
        if self._path is not None:
            pose, twist = self._poses[0], self._twists[0]
            self._qpos[:, pose], self._qvel[:, twist], self._applied[:, twist] = next(self._path)
        self._drive(torque, friction)
        try:
            self._batch.step(ids=self._stepped)
        except SimulationError as error:  # The other lanes have stepped.
            self._raised[error.ids] = True
        return self._qpos[:, self._angles], self._qvel[:, self._dofs]

    def _drive(self, torque: Floats, friction: Floats) -> None:
        self._applied[:, self._dofs] = torque
        self._batch.expand("dof_frictionloss")[:, self._dofs] = friction

    def _damp(self, damping: Floats) -> None:
        """Add an implicit kd as joint damping, whose drag `_step` cancels with a torque."""
        self._batch.expand("dof_damping")[:, self._dofs] = self._damping + damping
        self._implicit_kd = damping

    def _damp_drives(self, damping: Floats) -> None:
        if self._tendons:
            damping, of_motors = split_gains(self.mechanism, damping)
            self._tendons.damp(self._batch, of_motors)
        self._damp(damping)

    def _place_bodies(self, bodies: Bodies) -> None:
        self._qpos[:, self._poses], self._qvel[:, self._twists] = bodies

    def _bodies(self) -> Bodies:
        return Bodies(self._qpos[:, self._poses], self._qvel[:, self._twists])

    def _external_torque(self, is_start: bool) -> Floats:
        batch = self._batch
        bias: Floats = batch.bind("qfrc_bias")
        forces = (batch.bind("cdof"), batch.bind("cfrc_ext")) if self._contacts else None
        if is_start:
            batch.forward(stage=mujoco.mjtStage.mjSTAGE_VEL.value)
            batch.expand("opt.disableflags")[:] &= ~_Off.mjDSBL_SENSOR.value
        elif forces:
            bias = bias - contact_torque(self._beyond, *forces)
        return -bias[:, self._dofs]

    def _failed_lanes(self) -> Flags:
        # After a blow-up MuJoCo resets the state and carries on with plausible numbers.
        failed: Flags = self._raised | self._batch.warning[:, _BLOW_UPS, 1].any(axis=1)
        return failed

    def _quiet(self) -> AbstractContextManager[object]:
        return mujoco_muted()

    def _set_inertials(self, lanes: list[int], inertials: list[Inertial]) -> None:
        for body, links in self._links_of_body.items():
            if any(inertials[link] is not self.mechanism.links[link].inertial for link in links):
                whole = welded([inertials[link] for link in links])
                for field, value in body_inertial(self.mechanism.links[links[0]], whole).items():
                    self._batch.expand(f"body_{field}")[lanes, body] = value


def _rigid_body(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> Inertial:
    parts = np.flatnonzero(model.body_weldid == body).tolist()
    return welded([read_inertial(model, data, part) for part in parts])


def _as_index(places: Ints) -> slice | Ints:
    """The places as a slice if they are consecutive, since that indexes faster."""
    is_run = len(places) and (np.diff(places) == 1).all()
    return slice(int(places[0]), int(places[-1]) + 1) if is_run else places


def _set_flags(model: mujoco.MjModel, has_contact: bool) -> None:
    enable_fitted_physics(model)
    enable_limits(model)
    off = model.opt.disableflags & ~_Off.mjDSBL_CONTACT.value & ~_Off.mjDSBL_ACTUATION.value
    off |= _Off.mjDSBL_ISLAND.value  # They only cost time at this size.
    off |= _Off.mjDSBL_SENSOR.value  # Until a law needs the contacts' forces.
    model.opt.disableflags = off if has_contact else off | _Off.mjDSBL_CONTACT.value
    model.opt.enableflags &= ~mujoco.mjtEnableBit.mjENBL_SLEEP.value


def _integrator_for_law(mechanism: Mechanism, model: mujoco.MjModel) -> int:
    """Only under Euler is an actuator's damping explicit, as the law's is.

    With no force but the joints' damping to treat implicitly, `implicitfast` is the same method.
    """
    is_plain = mechanism.features.keys() <= {CONTACTS, HEIGHT_FIELDS}
    is_plain &= not mechanism.native_actuators
    alike = [_RK4, *[mujoco.mjtIntegrator.mjINT_IMPLICITFAST.value] * is_plain]
    return int(_EULER if model.opt.integrator in alike else model.opt.integrator)
