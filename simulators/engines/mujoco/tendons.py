"""Puts each lane's values on the tendons that stand for coupled motors."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from gapmeter.core.arrays import Floats
from gapmeter.core.names import listing
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.model.mechanism import Mechanism, Motor
from gapmeter.simulators.parameters.sticking import STICKING_IMPEDANCE, creeping_tendons

FIELDS = {"armature": "armature", "damping": "damping", "friction": "frictionloss"}


class MotorTendons:
    def __init__(self, mechanism: Mechanism, model: mujoco.MjModel) -> None:
        self._mechanism = mechanism
        self._motors = [i for i, motor in enumerate(mechanism.motors) if motor.is_coupled]
        self._tendons = [model.tendon(mechanism.motors[i].tendon).id for i in self._motors]
        self._creeping = [tendon for tendon in self._tendons if creeping_tendons(model)[tendon]]
        model.tendon_frictionloss[self._tendons] = 1  # Any value: each lane gets its own.

    def apply(self, batch: Batch, values: LaneValues) -> None:
        """Call this before MuJoCo derives its constants from the masses."""
        for kind, field in FIELDS.items():
            own = values[f"motor_{kind}"][:, self._motors]
            batch.expand(f"tendon_{field}")[:, self._tendons] = own
        batch.expand("tendon_invweight0")
        for lane in np.flatnonzero(values["mujoco.sticking_friction"] >= 0.5):
            batch.expand("tendon_solref_fri")[lane, self._creeping, 0] = (
                2 * batch.model.opt.timestep
            )
            batch.expand("tendon_solimp_fri")[lane, self._creeping, :2] = STICKING_IMPEDANCE
        self._armature = values["motor_armature"]

    def damp(self, batch: Batch, damping: Floats) -> None:
        """An implicit kd, (lanes, motors), is an explicit one beside step × kd more armature."""
        armature = self._armature + batch.model.opt.timestep * damping
        batch.expand("tendon_armature")[:, self._tendons] = armature[:, self._motors]

    def approximations(self, values: LaneValues) -> list[str]:
        pairs = zip(self._mechanism.motors, values["motor_armature"][0], strict=True)
        names = [motor.name for motor, armature in pairs if armature and self._is_forked(motor)]
        note = "MuJoCo leaves out how a rotor's inertia couples joints on separate branches: "
        return [note + listing(names)] * bool(names)

    def _is_forked(self, motor: Motor) -> bool:
        others = set(np.flatnonzero(motor.ratios).tolist())
        joint = max(others)
        while joint >= 0:
            others.discard(joint)
            joint = self._mechanism.joints[joint].parent
        return bool(others)
