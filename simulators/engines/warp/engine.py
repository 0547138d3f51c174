"""MuJoCo Warp, set up exactly as MuJoCo is. See docs/reference/engines.md."""

from mujoco.batch import Batch

from gapmeter.core.arrays import Flags
from gapmeter.simulators.actuators.law import LaneValues
from gapmeter.simulators.actuators.motors import PD, MotorModel
from gapmeter.simulators.engine import HUNG_RUNS
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.engines.warp.batch import WarpBatch, WorldStore
from gapmeter.simulators.engines.warp.worlds import is_on_gpu
from gapmeter.simulators.model.mechanism import Mechanism


class WarpSimulator(MujocoSimulator):
    name = "warp"
    uses_gpu = is_on_gpu()
    max_lanes = 4096 if uses_gpu else 256
    seconds_per_joint_step = 2e-6
    contact_slowdown = 3.0
    resolution = 2e-5

    def __init__(self, mechanism: Mechanism, motor: MotorModel = PD) -> None:
        super().__init__(mechanism, motor)
        self._store = WorldStore(mechanism.source)

    def supports(self, feature: str) -> bool:
        """A hung base is held by an inertia so large that single precision loses the joints."""
        return feature not in (HUNG_RUNS, "flexes", "plugins")

    def suits_threads(self, values: LaneValues) -> bool:
        return False

    def retire(self, lanes: Flags) -> None:
        """A captured step has a fixed number of worlds."""

    def _new_batch(self, lanes: int) -> Batch:
        return WarpBatch(self._model, lanes, self._store)
