"""Many simulated robots that a trainer steps together and restarts one by one."""

from typing import NamedTuple

import mujoco
import numpy as np

from gapmeter.core.arguments import check_count
from gapmeter.core.arrays import Flags, Floats, Ints
from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.features.inputs import Values, load_robot
from gapmeter.features.policy_inputs import AnyConditions, AnyPolicy, load_trial_inputs
from gapmeter.rollout.environment import Environment
from gapmeter.rollout.episodes import idle_commands, last_state
from gapmeter.rollout.policy import Senses
from gapmeter.rollout.policy_file import RESTARTED, NetworkPolicy, network_of
from gapmeter.rollout.runner import Runner, TrialOptions
from gapmeter.rollout.sampling import Trial
from gapmeter.simulators.actuators.delay_line import throughout
from gapmeter.simulators.actuators.law import Commands, clipped
from gapmeter.simulators.engine import Bodies
from gapmeter.simulators.engines.mujoco.engine import MujocoSimulator
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.task import Task

MAX_LANES = 4096
_NO_RULES = Task("training", "training", 0, {}, ())


class State(NamedTuple):
    """The robots' state with no noise, with a row for each lane.

    Attributes:
        position: Of the policy's joints, in its order. Likewise `velocity`.
        pose: (lanes, bodies, 7) of the floating bodies, the base first, as in `Bodies`.
        twist: (lanes, bodies, 6), likewise.
    """

    position: Floats
    velocity: Floats
    pose: Floats
    twist: Floats


class VectorEnvironment:
    """Lanes in MuJoCo under the same actuator law, conditions and senses as in `trials`.

    `policy` gives the joints, gains and rate, and its `act` is never called. A lane keeps its draw
    of the conditions through restarts, until `redraw`.

    Attributes:
        state: The true state now.
        senses: What a policy would sense now.
        effort: The torques of the policy's joints in the last step of the physics.
        diverged: The lanes that blew up in the last step. Restart them.
        conditions: By name, each lane's draw of every condition that varies.
        command: Each lane's velocity command, which you may write to.
    """

    def __init__(
        self,
        robot: PathLike | Robot,
        policy: AnyPolicy,
        lanes: int = 256,
        *,
        params: Values | None = None,
        conditions: AnyConditions = (),
        seed: int = 0,
        timestep: float | None = None,
    ) -> None:
        if check_count("lanes", lanes) > MAX_LANES:
            raise InputError("lanes", f"{lanes} are over {MAX_LANES}", "Ask for fewer")
        inputs = load_trial_inputs(load_robot(robot), [policy], params, conditions)
        options = TrialOptions(seed=seed, timestep=timestep, workers=1)
        self._runner = Runner(inputs, _NO_RULES, options)
        self.robot, self.lanes, self._bound = inputs.robot, lanes, self._runner.setup.policies[0]
        self.policy, self._draws = self._bound.policy, 0
        self._engine = MujocoSimulator(self.robot.mechanism, self.robot.layout.motor)
        self.redraw()

    def redraw(self, number: int | None = None) -> None:
        """Draw every lane's conditions anew and start it afresh. One `number` gives one draw."""
        runner, number = self._runner, self._draws if number is None else number
        self._draws, self._steps = number + 1, 0
        samples = runner.check([Trial(number * self.lanes + lane) for lane in range(self.lanes)])
        self.conditions = {
            name: np.array([own.reported[name] for own in samples]) for name in samples[0].reported
        }
        world = Environment(self.robot.mechanism, self._bound, samples, runner.options.seed)
        self._world, self.command, self.terrain = world, world.command, world.terrain
        self._substeps = max(runner.substeps(own, 0, MujocoSimulator) for own in samples)
        self._idle = idle_commands(self._bound, world)
        self._position, self._bodies = self._start = world.start()
        self._velocity = np.zeros_like(self._position)
        values = self.robot.layout.unpack(
            np.array([own.vector for own in samples]), self._bound.controllers(MujocoSimulator)
        )
        step = 1 / self.policy.rate / self._substeps
        self._engine.reset(
            values, self._position, self._velocity, self._holding(), step, self._bodies
        )
        self._engine.read("site_xpos")  # From now on each step copies it out.
        self.effort = np.zeros((self.lanes, len(self._bound.joints)))
        self.diverged: Flags = np.zeros(self.lanes, bool)
        self.senses = self._senses_now()

    @property
    def state(self) -> State:
        joints = self._bound.joints
        return State(self._position[:, joints], self._velocity[:, joints], *self._bodies)

    def restart(self, lanes: Ints, state: State | None = None) -> None:
        """Put some lanes in a state, which has a row for each, or else where they first started."""
        position, bodies = self._start[0].copy(), Bodies(*map(np.copy, self._start[1]))
        velocity, joints = np.zeros_like(position), np.ix_(lanes, self._bound.joints)
        if state is not None:
            position[joints], velocity[joints], bodies.pose[lanes], bodies.twist[lanes] = state
        fresh = position, velocity, *bodies
        kept = [part.copy() for part in (self._position, self._velocity, *self._bodies)]
        for whole, part in zip(kept, fresh, strict=True):
            whole[lanes] = part[lanes]
        self._position, self._velocity, self._bodies = kept[0], kept[1], Bodies(*kept[2:])
        self._engine.restart(lanes, self._position, self._velocity, self._holding(), self._bodies)
        self.senses.memory.setdefault(RESTARTED, np.zeros(self.lanes, bool))[lanes] = True
        self.senses = self._senses_now()

    def step(self, command: Floats) -> None:
        """Hold what a policy's `act` would return, (lanes, joints), for one of its periods."""
        whole = getattr(self._idle, self.policy.action).copy()
        whole[:, self._bound.joints] = command
        held = self._idle._replace(
            **{self.policy.action: clipped(whole, *self._bound.action_range)}
        )
        if (gravity := self._world.new_gravity(self._steps)) is not None:
            self._engine.set_gravity(gravity)
        motion = self._engine.advance(
            Commands(*(throughout(x[None], self._substeps) for x in held))
        )
        self._position, self._velocity, effort, *bodies = last_state(motion)
        self._bodies, self.effort = Bodies(*bodies), effort[:, self._bound.joints]
        self.diverged = ~np.isnan(self._engine.diverged_at)
        self._steps += 1
        self.senses = self._senses_now()

    def observation(self) -> Floats:
        """The input of the network that the policy's file describes. Call it once in each step."""
        return self._network().observation(self._senses_now())

    def command_for(self, action: Floats) -> Floats:
        """What to pass to `step` for an output of that network."""
        return self._network().command(action, self.senses)

    def sites(self, *names: str) -> Floats:
        """(lanes, sites, 3) in the world, as of the last step of the physics."""
        model = self._engine.model
        places = [mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, name) for name in names]
        if -1 in places:
            problem = f"has no site {names[places.index(-1)]!r}"
            raise InputError(self.robot.source, problem, "Add one, or name another")
        return self._engine.read("site_xpos")[:, places]

    def _holding(self) -> Commands:
        """The commands before a start, which hold the joints where they are."""
        return Commands(*(field[None] for field in self._idle._replace(target=self._position)))

    def _senses_now(self) -> Senses:
        return self._world.senses(self._steps, self._position, self._velocity, self._bodies)

    def _network(self) -> NetworkPolicy:
        if (network := network_of(self.policy)) is None:
            problem = "describes no observation"
            raise InputError(f"policy {self.policy.name}", problem, "Load it from a TOML file")
        return network
