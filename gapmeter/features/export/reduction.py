"""Reduces a robot and its parameters to what an export target can carry, and names the rest."""

import math
import pickle
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing, select
from gapmeter.core.spelling import option
from gapmeter.features.export.actuation import Actuation
from gapmeter.features.export.firmware import HOLDING_KINDS, fit_to_mjcf
from gapmeter.features.export.result import Dropped
from gapmeter.features.export.transmissions import spread_drives
from gapmeter.playback.aligned_run import AlignedRun
from gapmeter.playback.joint_channels import actuator_targets
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.recording import BASE_QUANTITIES, FOOT_QUANTITIES, Recording, split_channel
from gapmeter.simulators.actuators.gearing import on_joints
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD, VOLTAGE_SERVO, MotorModel, effective_gains
from gapmeter.simulators.export.exported_model import Gains
from gapmeter.simulators.export.targets import Target
from gapmeter.simulators.kinematics import mass_and_gravity
from gapmeter.simulators.link_inertia import lane_inertials
from gapmeter.simulators.loading.motors import without_motors
from gapmeter.simulators.model.mechanism import (
    CONTACTS,
    EQUALITIES,
    FREE_BODIES,
    Actuator,
)
from gapmeter.simulators.model.robot import ConditionRule, Robot
from gapmeter.simulators.parameters.kinds import CONTACT, KINDS, MOTOR_KINDS, kinds_with
from gapmeter.simulators.parameters.layout import ParameterLayout, Parameters

_GAIN_KINDS = {"kp_scale", "kd_scale", "kp_step", "kd_step", "strength"}
_EXTRA_COMMANDS = ("target_velocity", "feedforward")
# They say how to read the log, and so stay for the replays although no file holds them.
OF_THE_LOG = ("effort_scale", "effort_delay")
_STICKING = "mujoco.sticking_friction"


class Reduction:
    """A robot and parameter values for it that the target holds in full.

    The runs of `replayer` give the conditions, such as a load, that the file is to hold.

    Attributes:
        robot: Its conditions are those on which the runs differ, and that the target can carry.
        kinds: The kinds of parameter that the file will hold.
        varying: The conditions in which the runs differ, of which a file holds one value.
        holding: The fitted values of the `HOLDING_KINDS`, which stay in place during a refit.
    """

    def __init__(
        self,
        robot: Robot,
        parameters: Parameters,
        target: Target,
        actuation: Actuation,
        replayer: Replayer | None,
    ) -> None:
        self.kinds, self.dropped, self.notes = target.kinds, list[Dropped](), list[str]()
        self._actuation, self._mechanism = actuation, robot.mechanism
        vector, self.varying = _under_conditions(robot, robot.layout.resolve(parameters), replayer)
        for rule in self.varying:
            self._drop(f"condition {rule.condition}", [rule.parameter])
        # A coupled drive's law is in other coordinates than the joints'.
        keeps_law = target.runs_law and not robot.mechanism.coupled_drives
        self.learned_residual = parameters.learned_residual
        if not (keeps_law and "load_friction" in self.kinds):  # It changes the friction too.
            self._drop("the learned residual", self.learned_residual)
            self.learned_residual = {}
        if target.name == "urdf":
            self._drop_mjcf_extras()
        if not target.can_creep:
            settings = {k: v for k, v in self._mechanism.settings.items() if k != _STICKING}
            self._mechanism = replace(self._mechanism, settings=settings)
        if not (target.is_mjcf or keeps_law):
            self._make_torque_ranges_symmetric()
        lane = on_joints(self._mechanism, robot.layout.unpack(vector[None]))
        values = {kind: row.copy() for kind, row in lane.items()}
        motor = VOLTAGE_SERVO if keeps_law and robot.layout.motor == VOLTAGE_SERVO else PD
        if robot.layout.motor == motor:
            self.kinds |= set(motor.parameters)
        elif robot.layout.motor == VOLTAGE_SERVO:
            self._fold_voltage_servo(values)
        else:
            self._linearise_motor(values, robot.layout.motor)
        if robot.layout.motor != PD and not target.has_actuators:
            self.kinds |= _GAIN_KINDS  # Logged gains mean nothing in SI without these.
            factors = listing(f"{f:.4g}" for f in (values["kp_scale"] * values["strength"])[0])
            self.notes.append(f"your controller's kp must be the logged one times about {factors}")
        if "target_lead" not in self.kinds:
            self._fold_target_lead(values)
        if not target.is_mjcf:
            self._uncouple_motors(values, target)

        layout = ParameterLayout(self._mechanism, motor)
        self.holding = {
            layout.parameters[index].name: float(value)
            for key in HOLDING_KINDS
            for index, value in zip(layout.of_kind[key], values[key][0], strict=True)
        }
        self._left_to_controller = self._reduce_holding_kinds(values, target)
        if target.is_mjcf:
            self._replace_filters_with_delays(values)
        self.values = self._carried_values(layout, values)
        rules = tuple(
            rule
            for rule in self.varying
            if (names := select(rule.parameter, layout.index))
            and all(layout.parameters[layout.index[name]].kind in self.kinds for name in names)
        )
        # Another motor model's parameters are gone.
        known = {k: value for k, value in robot.known.values.items() if select(k, layout.index)}
        self.robot = replace(robot, layout=layout, conditions=rules, known=Parameters(known))
        if robot.layout.motor != motor:  # Unlike that one, PD needs to be told that there is no kd.
            stated = {name: own.kd for name, own in actuation.gains.items()}
            self.robot = replace(self.robot, kd={**stated, **robot.kd})
        self._natives = list(
            compress(self._mechanism.native_actuators, actuation.controllers["native_on"])
        )
        if target.is_mjcf:
            self._drop_around_native_actuators()
        elif target.has_actuators:
            self._drop("the model's own actuator", map(self._joint_of, self._natives))

    @property
    def needs_refit(self) -> bool:
        """Whether something is dropped for which the other values may make up."""
        return any(item not in self._left_to_controller for item in self.dropped)

    def without_holding(self, refitted: Parameters) -> Parameters:
        """A refit that had `holding` in place, with only as much of that as the file holds."""
        values = {name: own for name, own in refitted.values.items() if name not in self.holding}
        values |= {name: own for name, own in self.values.items() if name in self.holding}
        return replace(refitted, values=values)

    def replace_delays_with_filters(self) -> None:
        """A keyframe can set a filter's state but no delay buffer, whose zeros would kick a servo.

        So each target gets a first-order filter that makes it as late on average as it was.
        """
        gains, step = self._actuation.gains, self._actuation.timestep
        layout, controllers = self.robot.layout, self._actuation.controllers
        lane = layout.unpack(layout.resolve(Parameters(self.values))[None], controllers)
        leaders, changed, integrating = {own.joints[0] for own in self._natives}, [], []
        for index, joint in enumerate(self._mechanism.joint_names):
            is_target = joint in gains and gains[joint].command == "target"
            if not (lane["delay"][0, index] and (is_target or index in leaders)):
                continue
            seconds = lane["target_filter"][0, index]
            steps = (lane["delay"][0, index] + _filter_lag(seconds, step)) / step
            self.values[f"actuator.{joint}.delay"] = 0.0
            self.kinds -= {"delay"}
            if lane["integral_gain"][0, index]:  # That has taken the actuator's one state.
                integrating.append(joint)
                continue
            if is_target:
                if (
                    steps > 1 and not lane["filters_late"][0, index]
                ):  # The filter can hold one step.
                    self.values[f"actuator.{joint}.delay"], steps = step, steps - 1
                seconds = step / math.log1p(1 / steps)
                own = controllers["target_filter"][index]
                self.values[f"actuator.{joint}.target_filter"] = seconds - own
            changed.append(joint)
        kept_by = option("exact_delay", True)
        self._drop(
            f"a delay beside an integral term and a keyframe; {kept_by} keeps it", integrating
        )
        self._drop("an exact delay, which kicks from a keyframe; a lag as long stands in", changed)

    def with_one_command(self, replayers: dict[str, Replayer]) -> dict[str, list[Recording]]:
        """The runs as the file's `ctrl` can replay them: one command a joint, or the model's."""
        mechanism, gains = self._mechanism, self._actuation.gains
        taken = {(joint, own.command) for joint, own in gains.items()}
        taken |= {(self._joint_of(own), own.command or "") for own in self._own_actuators()}
        lost: dict[str, list[str]] = {}

        def reduced(run: AlignedRun) -> Recording:
            if run.is_torque_driven:
                return run.recording
            channels = {
                name: channel
                for name, channel in run.recording.channels.items()
                if split_channel(name)[1] in (*BASE_QUANTITIES, *FOOT_QUANTITIES)
            }
            natives = actuator_targets(run.recording, mechanism)
            channels |= {f"{own.name}.target": channel for own, channel in natives.items()}
            for joint, logged in zip(mechanism.joint_names, run.channels, strict=True):
                for quantity, channel in logged.items():
                    is_extra = quantity in _EXTRA_COMMANDS and joint in gains
                    if is_extra and (joint, quantity) not in taken and channel.values.any():
                        lost.setdefault(quantity, []).append(joint)
                        channel = replace(channel, values=np.zeros_like(channel.values))
                    channels[f"{joint}.{quantity}"] = channel
            return replace(run.recording, channels=channels)

        splits = {name: list(map(reduced, replayer.runs)) for name, replayer in replayers.items()}
        for quantity, joints in lost.items():
            self._drop(f"the {quantity} command", dict.fromkeys(joints))
        return splits

    def without_short_delays(self, parameters: Parameters) -> Parameters:
        """Round each delay of under one step to none or to one step."""
        layout, step = self.robot.layout, parameters.timestep or self._actuation.timestep
        vector = layout.resolve(parameters)
        rounded = {
            layout.parameters[index].name: round(vector[index] / step) * step
            for index in layout.of_kind["delay"]
            if 0 < vector[index] < step
        }
        self._drop("delay under one step", map(_owner, rounded))
        return replace(parameters, values={**parameters.values, **rounded})

    def _drop(self, what: str, on: Iterable[str]) -> None:
        """Name something as dropped, if it was on anything."""
        if names := tuple(on):
            self.dropped.append(Dropped(what, names))

    def _reduce_holding_kinds(self, values: dict[str, Floats], target: Target) -> list[Dropped]:
        """Returns what it drops."""
        if target.runs_law:
            return []
        if target.is_mjcf:
            lost = list(fit_to_mjcf(self._mechanism, self._actuation, values))
        else:
            lost = [(key, values[key][0] != KINDS[key].default) for key in HOLDING_KINDS]
            values |= {key: np.full_like(values[key], KINDS[key].default) for key in HOLDING_KINDS}
        names = self._mechanism.joint_names
        dropped = [Dropped(what, tuple(compress(names, on))) for what, on in lost if on.any()]
        self.dropped += dropped
        if dropped:
            self.notes.append(
                f"no value was changed to make up for {listing(item.what for item in dropped)}: "
                "add that in your controller, or use gapmeter.apply_parameters"
            )
        return dropped

    def _replace_filters_with_delays(self, values: dict[str, Floats]) -> None:
        """An actuator cannot both filter and integrate, so the target comes as late instead."""
        both = (values["integral_gain"] > 0) & (values["target_filter"] > 0)
        step = self._actuation.timestep
        lags = [_filter_lag(seconds, step) for seconds in values["target_filter"][both]]
        values["delay"][both] += lags + step * values["filters_late"][both]
        values["target_filter"][both] = 0
        what = "target_filter beside an integral term; a delay as long stands in"
        self._drop(what, compress(self._mechanism.joint_names, both[0]))

    def _own_actuators(self) -> list[Actuator]:
        """The model's actuators that no given gain replaces."""
        stays = self._actuation.controllers["own_servo"]
        return [own for own in self._mechanism.actuators if stays[own.joints[0]]]

    def _joint_of(self, actuator: Actuator) -> str:
        return self._mechanism.joint_names[actuator.joints[0]]

    def _carried_values(self, layout: ParameterLayout, values: LaneValues) -> dict[str, float]:
        """The values that differ from the model's once only `kinds` are kept."""
        carried, kinds = dict[str, float](), kinds_with(layout.motor)
        for key, indices in layout.of_kind.items():
            kind, kept, stock, what = kinds[key], values[key][0], layout.stock[indices], key
            if key not in self.kinds and key not in OF_THE_LOG:
                # A joint loses even the model's value, as no field holds it.
                is_cleared = key in MOTOR_KINDS or kind.is_per_joint
                kept = np.full(len(indices), kind.default) if is_cleared else stock
            if key == _STICKING:
                what = "sticking friction" if values[key].any() else "creeping friction"
            names = [layout.parameters[index].name for index in indices]
            is_lost = ~np.isclose(kept, values[key][0], rtol=1e-12, atol=0)
            # Where nothing touches, nothing of the contact is lost.
            if layout.mechanism.shapes or kind.group != CONTACT:
                self._drop(what, map(_owner, compress(names, is_lost)))
            carried |= {names[place]: float(kept[place]) for place in np.flatnonzero(kept != stock)}
        return carried

    def _drop_around_native_actuators(self) -> None:
        """Takes out the terms that only a servo written by the export could hold."""
        lost: dict[str, list[str]] = {}
        for own in self._natives:
            joint = self._joint_of(own)
            kinds = ["torque_bias", "torque_limit"] * (joint not in self._actuation.gains)
            for kind in kinds + ["encoder_offset"] * bool(own.command):
                if self.values.pop(f"actuator.{joint}.{kind}", None) is not None:
                    lost.setdefault(kind, []).append(joint)
        for kind, joints in lost.items():
            self._drop(kind, joints)

    def _fold_voltage_servo(self, values: dict[str, Floats]) -> None:
        """The duty cycle is a clipped PD law, and back-EMF is damping outside the clip."""
        torque_per_volt = values["torque_constant"] / values["resistance"]
        full_torque = torque_per_volt * values["supply_voltage"]
        stall = full_torque * values["max_duty"]
        # These two clip the sum of both parts, which reaches twice the stall torque.
        limits = {"max_current": values["max_current"] * values["torque_constant"]}
        limits["torque_limit"] = values["torque_limit"]
        for kind, limit in limits.items():
            binds = (limit < 2 * stall)[0]
            self._drop(f"{kind} at speed", compress(self._mechanism.joint_names, binds))
        values["torque_limit"] = np.minimum.reduce([stall, *limits.values()])
        values["kp_scale"] *= full_torque * values["duty_gain"]
        values["kd_scale"] *= full_torque * values["duty_gain"]
        back_emf = values["strength"] * torque_per_volt * values["torque_constant"]
        values["damping"] += back_emf
        # Joint damping is implicit and back-EMF explicit. They differ by this much inertia.
        values["armature"] = np.maximum(values["armature"] - self._actuation.timestep * back_emf, 0)
        self.notes.append(
            "the voltage servo is folded into gains, a torque limit and joint damping"
        )

    def _fold_target_lead(self, values: dict[str, Floats]) -> None:
        """Dividing the joint's response by 1 + lead·s leaves less damping and less inertia."""
        if not values["target_lead"].any():
            return
        names, gains = self._mechanism.joint_names, self._actuation.gains
        chosen = [gains.get(name, Gains("feedforward", 0, 0)) for name in names]
        kp, kd = np.reshape([(item.kp, item.kd) for item in chosen], (-1, 2)).T
        kp, kd = effective_gains(PD, kp, kd, values)
        lead = values["target_lead"] * (kp > 0)
        what = "target_lead; less delay, damping and armature stand in"
        self._drop(what, compress(names, lead[0] > 0))
        values["target_lead"] -= lead
        cancelled = np.minimum(lead, values["delay"])
        values["delay"] -= cancelled
        # That holds below the resonance, so no joint is left with a damping ratio under a half.
        mechanism, total = self._mechanism, np.maximum(kd + values["damping"], 1e-300)
        inertials = lane_inertials(mechanism, values)
        links = mass_and_gravity(mechanism, mechanism.reference_pose[None], inertials)[0][0]
        left = np.maximum(total - kp * (lead := lead - cancelled), 0)
        inertia = links.diagonal() + np.maximum(values["armature"] - lead * left, 0)
        left = np.clip(left, np.sqrt(kp * inertia), total)
        values["damping"] *= left / total
        values["kd_scale"] *= left / total
        least = np.minimum(values["armature"], self._actuation.timestep * kd * left / total)
        shed = left * (total - left) / np.maximum(kp, 1e-300)
        values["armature"] = np.maximum(values["armature"] - shed, least)

    def _linearise_motor(self, values: dict[str, Floats], motor: MotorModel) -> None:
        unit = Gains("target", 1.0, 1.0)
        chosen = [self._actuation.gains.get(name, unit) for name in self._mechanism.joint_names]
        kp, kd = np.array([[(item.kp, item.kd) for item in chosen]]).transpose(2, 0, 1)
        stiffness, damping = effective_gains(motor, kp, kd, values)
        passive = effective_gains(motor, kp, 0 * kd, values)[1]
        for kind, slope, gain in (("kp_scale", stiffness, kp), ("kd_scale", damping - passive, kd)):
            given = gain * values["strength"]
            np.divide(np.maximum(slope, 0), given, out=values[kind], where=given > 0)
        values["damping"] += passive
        self.dropped.append(Dropped(f"the {motor.name} motor model, beyond its slopes"))

    def _uncouple_motors(self, values: dict[str, Floats], target: Target) -> None:
        """Each joint takes what it feels of its motors while the other joints are held."""
        mechanism = self._mechanism
        drives = [motor.name for motor in mechanism.coupled_drives.values()]
        acts = np.any([values[kind][0] for kind in MOTOR_KINDS], axis=0)
        what = "the coupling by a motor's armature, damping and friction; the joints' own stand in"
        self._drop(what, (motor.name for motor in compress(mechanism.motors, acts)))
        values |= on_joints(mechanism, values, even_coupled=True)
        if drives and target.has_actuators:
            spread_drives(mechanism, self._actuation, values)
            self._drop("a coupled motor's gains and limit; the joints' own stand in", drives)
            self._mechanism = without_motors(mechanism)
            values |= dict.fromkeys(MOTOR_KINDS, np.empty((1, 0)))
        elif drives:
            self.notes.append(f"the gap is with the drives acting on the motors {listing(drives)}")

    def _drop_mjcf_extras(self) -> None:
        """Take out the springs, which a URDF lacks, so that the gap shows their cost."""
        mechanism, model = self._mechanism, pickle.loads(self._mechanism.mujoco_model)
        model.jnt_stiffness[:] = 0
        joints = tuple(replace(joint, stiffness=0.0) for joint in mechanism.joints)
        self._mechanism = replace(mechanism, joints=joints, mujoco_model=pickle.dumps(model))
        self._drop("joint spring", (joint.name for joint in mechanism.joints if joint.stiffness))
        all_mimics = model.neq == len(mechanism.couplings)
        carried = (FREE_BODIES, CONTACTS, *[EQUALITIES] * all_mimics)
        if rest := listing(name for name in mechanism.features if name not in carried):
            self.notes.append(
                f"URDF has no {rest}; they are left out of the file, but not of its gap"
            )

    def _make_torque_ranges_symmetric(self) -> None:
        joints, asymmetric = [], []
        for joint in self._mechanism.joints:
            limit = joint.drive.torque_limit
            drive = replace(joint.drive, lowest_torque=-limit, highest_torque=limit)
            joints.append(replace(joint, drive=drive))
            if not math.isclose(-joint.drive.lowest_torque, joint.drive.highest_torque):
                asymmetric.append(joint.name)
        self._mechanism = replace(self._mechanism, joints=tuple(joints))
        self._drop("asymmetric torque range", asymmetric)


def _owner(parameter: str) -> str:
    return parameter.partition(".")[2].rpartition(".")[0] or parameter


def _under_conditions(
    robot: Robot, vector: Floats, replayer: Replayer | None
) -> tuple[Floats, tuple[ConditionRule, ...]]:
    """The vector with the conditions on which all the runs agree, and the rules of the others."""
    vector, varying = vector.copy(), {}
    for rule in robot.conditions:
        for index in robot.layout.matching(rule.parameter, robot.source):
            stated = {run.track.conditioned[index] for run in replayer.runs} if replayer else set()
            if len(stated) == 1:
                vector[index] = stated.pop()
            else:
                varying[rule] = True
    return vector, tuple(varying)


def _filter_lag(seconds: float, step: float) -> float:
    """How late a first-order filter makes its input on average."""
    return step * math.exp(-step / seconds) / -math.expm1(-step / seconds) if seconds else 0.0
