"""The model's own actuators that the law cannot stand in for, run by MuJoCo itself."""

from itertools import compress

import mujoco
import numpy as np
from mujoco.batch import Batch

from gapmeter.core.arrays import Floats
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.simulators.parameters.kinds import KINDS

_Dyn = mujoco.mjtDyn
# The kinds that only the actuator law has, each with the value at which it does nothing.
_LAW_ONLY_KINDS = {k.key: k.default for k in KINDS.values() if k.owner == "actuator" and k.stages}


class NativeActuators:
    """They come first among the engine model's actuators, in the mechanism's order."""

    def __init__(self, mechanism: Mechanism, model: mujoco.MjModel) -> None:
        self._model, self._actuators = model, mechanism.native_actuators
        self._joints, count = mechanism.joints, len(self._actuators)
        self._takes_control = model.actuator_ctrlnum[:count] > 0
        self._controls = model.actuator_ctrladr[:count][self._takes_control]

    def apply(self, batch: Batch, values: LaneValues) -> None:
        """Give each actuator the gain scales and strength of the first joint that it moves."""
        for place, actuator in enumerate(self._actuators):
            kp, kd, strength = (
                values[kind][:, actuator.joints[0]] for kind in ("kp_scale", "kd_scale", "strength")
            )
            force_range = batch.expand("actuator_forcerange")[:, place]
            if actuator.has_gains:
                bias = batch.expand("actuator_biasprm")[:, place]
                gain = kp if self._model.actuator_biasprm[place, 1] else kd
                batch.expand("actuator_gainprm")[:, place, 0] *= strength * gain
                bias[:, :3] *= strength[:, None] * np.column_stack([np.ones_like(kp), kp, kd])
                force_range *= strength[:, None]
            is_off = values["native_on"][:, place] == 0
            batch.expand("actuator_forcelimited")[is_off, place], force_range[is_off] = True, 0

    def ignored_kinds(self, values: LaneValues) -> list[str]:
        """The kinds that are set on a running actuator's first joint but have no effect on it."""
        joints = [own.joints[0] for own in compress(self._actuators, values["native_on"][0])]
        limits = [self._joints[joint].drive.torque_limit for joint in joints]
        stock = {"torque_limit": limits} | _LAW_ONLY_KINDS
        return [kind for kind, own in stock.items() if (values[kind][0, joints] != own).any()]

    def as_ctrl(self, controls: Floats) -> Floats:
        """(…, natives) as MuJoCo's `ctrl`, with zeros for the law's servos."""
        ctrl = np.zeros((*controls.shape[:-1], self._model.nu))
        ctrl[..., self._controls] = controls[..., self._takes_control]
        return ctrl

    def start(self, batch: Batch, earlier: Floats) -> None:
        """Set the activations that the earlier controls, (steps, lanes, natives), would leave."""
        model, step = self._model, self._model.opt.timestep
        lengths = batch.bind("actuator_length")
        batch.forward(stage=mujoco.mjtStage.mjSTAGE_POS.value)
        for place, actuator in enumerate(self._actuators):
            past = np.clip(earlier[:, :, place], *actuator.control_range)
            kind, seconds = (
                model.actuator_dyntype[place],
                max(model.actuator_dynprm[place, 0], 1e-9),
            )
            if kind == _Dyn.mjDYN_INTEGRATOR.value:  # Its setpoint is not logged.
                start = lengths[:, model.actuator_outadr[place]] * actuator.has_gains
            elif kind in (_Dyn.mjDYN_FILTER.value, _Dyn.mjDYN_FILTEREXACT.value):
                is_exact = kind == _Dyn.mjDYN_FILTEREXACT.value
                memory = np.exp(-step / seconds) if is_exact else max(1 - step / seconds, 0)
                shares = (1 - memory) * memory ** np.arange(len(past))[::-1]
                start = past[0] + shares @ (past - past[0])
            elif kind == _Dyn.mjDYN_MUSCLE.value:
                start = [
                    _muscle_activation(lane, model.actuator_dynprm[place, :3], step)
                    for lane in past.T
                ]
            else:
                continue
            last = model.actuator_actadr[place] + model.actuator_actnum[place] - 1
            batch.bind("act")[:, last] = start


def _muscle_activation(controls: Floats, dynamics: Floats, step: float) -> float:
    activation = float(np.clip(controls[0], 0, 1))
    for control in controls.tolist():
        activation += step * mujoco.mju_muscleDynamics(control, activation, dynamics)
    return activation
