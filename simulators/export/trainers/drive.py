"""The actuator law for many environments that reset one by one. It follows `ActuatorChain`."""

from typing import Any, NamedTuple

import torch

from gapmeter.simulators.actuators import network, wiring
from gapmeter.simulators.actuators.drive_state import Needs, drive_constants, resting_state
from gapmeter.simulators.actuators.law import Commands, clipped, delayed
from gapmeter.simulators.actuators.motors import pd_torque, servo_torque
from gapmeter.simulators.export.trainers.fitted import DEFAULTS, MOTOR, NETWORKS, STATICS
from gapmeter.simulators.export.trainers.robots import Robots

Tensor = Any


class Torques(NamedTuple):
    """The motor's torque, the link's, the budget of dry friction, and the kd to take implicitly."""

    effort: Tensor
    torque: Tensor
    friction: Tensor
    implicit_kd: Tensor


class History:
    """Delays signals of (environments, joints, signals) by (environments, joints) seconds."""

    def __init__(self, delay: Tensor, timestep: float, signals: int) -> None:
        steps = (delay / timestep)[:, None, :, None].expand(-1, -1, -1, signals)
        self._whole, self._fraction = steps.long(), steps.frac()[:, 0]
        self._ring = torch.zeros_like(steps).repeat(1, int(steps.max()) + 2, 1, 1)

    def pass_through(self, signals: Tensor, age: Tensor) -> Tensor:
        """`age` counts the steps since each reset. Before the first, its signals had stood."""
        age, depth = age[..., None, None], self._ring.shape[1]
        self._ring.scatter_(1, (age % depth).expand_as(self._whole), signals[:, None])
        newer, older = (
            self._ring.gather(1, (age - self._whole - back).clamp_min(0) % depth)[:, 0]
            for back in (0, 1)
        )
        return delayed(newer, older, self._fraction)


class Drive:
    """Tensors are (environments, joints), in the order of JOINTS, and positions are true ones.

    Only `advance` moves its state on, since trainers also ask for torques between two steps.
    """

    def __init__(self, robots: Robots, timestep: float, device: str) -> None:
        self.timestep = timestep
        values = self.values = {kind: own.to(device) for kind, own in robots.items()}
        used = (own[3] for kind, own in DEFAULTS.items() if (values[kind] != own[0]).any())
        stages = {stage for own in used for stage in own} | ({"network"} if NETWORKS else set())
        self.needs = Needs(*(stage in stages for stage in Needs._fields))
        zero = self._zero = torch.zeros_like(values["delay"])
        self._statics = {name: zero.new_tensor(own) for name, own in STATICS.items()}
        shares = values["lowest_share"], values["highest_share"]
        self._state = values | drive_constants(values, shares, timestep)
        self._next = self._state = self._state | self._start(zero, zero)
        self._age = torch.zeros_like(zero[:, :1], dtype=torch.long)
        self._has_resets = True
        self._commands = History(values["delay"], timestep, 3)
        self._sensed = History(values["sensor_delay"], timestep, 2)
        self._ends = [
            torch.stack([values[f"{end}_{name}"] for name in _SENT], -1)
            for end in ("lowest", "highest")
        ]
        self._layers: Any = network.layers_of(zero.new_tensor(NETWORKS)) if NETWORKS else None

    @property
    def is_new(self) -> Tensor:
        """(environments, 1): whether no step was taken since the reset."""
        return self._age == 0

    def reset(self, environments: Any = None) -> None:
        self._age[slice(None) if environments is None else environments] = 0
        self._has_resets = True

    def advance(self) -> None:
        """Call this once for each physics step, after `act`."""
        self._state, self._has_resets = self._next, False
        self._age += 1  # A new tensor, made in inference mode, could not be reset outside it.

    def misreadings(self, position: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
        """What the encoders show now, less the true positions and velocities."""
        state = self._sense(position.double(), velocity.double())
        return state["_reading"] - position, state["_read_velocity"] - velocity

    def act(self, command: Commands, position: Tensor, velocity: Tensor, load: Tensor) -> Torques:
        """`load` is the torque of gravity, of the robot's own motion and of its contacts."""
        needs, timestep = self.needs, self.timestep
        position, velocity = position.double(), velocity.double()
        state = self._next = self._sense(position, velocity)
        command = self._receive(command, state)
        if needs.firmware:
            command = wiring.past_deadband(command, state)
        motor = servo_torque if MOTOR == "voltage" else pd_torque
        demand = motor(command, state["_reading"], state["_read_velocity"], state)
        if needs.firmware:
            holding = self._holding_torque(position) if needs.gravity else self._zero
            demand = wiring.firmware_demand(demand, command, holding, state, timestep)
        if needs.network:
            seen = state["_reading"], velocity, wiring.motor_torque(demand, command, state)
            inputs = torch.stack(network.signals(command, *seen, state, timestep), -1)
            state["_added_torque"], state["_added_friction"] = network.outputs(self._layers, inputs)
        torques = wiring.act(demand, command, position, velocity, load, state, needs, timestep)
        return Torques(*torques, state["_implicit_damping"])

    def _sense(self, position: Tensor, velocity: Tensor) -> dict[str, Tensor]:
        state, lag = dict(self._state), self.values["sensor_delay"]
        if self._has_resets:
            is_new, start = self.is_new, self._start(position, velocity)
            state |= {key: own.where(is_new, state[key]) for key, own in start.items()}
        position, velocity = wiring.at_encoder(position, velocity, state, self.needs)
        if self.needs.sensor_delay:
            sensed = self._sensed.pass_through(torch.stack([position, velocity], -1), self._age)
            position, velocity = sensed.unbind(-1)
            position = position - velocity * (lag - self._age * self.timestep).clamp_min(0)
        wiring.read(position, velocity, state, self.needs)
        return state

    def _receive(self, command: Commands, state: dict[str, Tensor]) -> Commands:
        sent = torch.stack([getattr(command, name) for name in _SENT], -1).double()
        late = self._commands.pass_through(clipped(sent, *self._ends), self._age).unbind(-1)
        command = command._replace(**dict(zip(_SENT, late, strict=True)))
        if self.needs.target_shaping:
            for key in ("_slewed", "_filtered", "_lagged") * self._has_resets:
                state[key] = torch.where(self.is_new, command.target, state[key])
            command = command._replace(target=wiring.shape_target(command.target, state))
        return wiring.with_real_gains(command, state, self.needs)

    def _start(self, position: Tensor, velocity: Tensor) -> dict[str, Tensor]:
        values = self.values
        reading = position + values["encoder_offset"] - velocity * values["sensor_delay"]
        state = resting_state(values, reading, velocity)
        if STATICS:
            share = values["integral_preload"] * (1 - values["gravity_compensation"])
            preload = share * (values["integral_gain"] > 0) * self._holding_torque(position)
            limit = values["integral_limit"]
            state["_integral"] = clipped(preload, -limit, limit)
        return state | dict.fromkeys(network.MEMORY if NETWORKS else (), self._zero)

    def _holding_torque(self, position: Tensor) -> Tensor:
        """What holds the model's own links up against its gravity, which is all firmware knows."""
        twists, weights, up, slides = (
            self._statics[k] for k in ("twists", "weights", "up", "slides")
        )
        travel, each = (position - self.values["reference"]).T[..., None, None], twists[:, None]
        along = torch.where(slides[:, None, None, None] > 0, travel, travel.sin())
        moves = along * each + (1 - travel.cos()) * (each @ each) + torch.eye(4, device=up.device)
        parents = STATICS["parents"]
        lifts, moments = {-1: up[None]}, list(weights[:, None, :, None])
        for joint, parent in enumerate(parents):  # Which way is up, to each body.
            lifts[joint] = lifts[parent] @ moves[joint]
        for joint, parent in reversed(list(enumerate(parents))):
            if parent >= 0:
                moments[parent] = moments[parent] + moves[joint] @ moments[joint]
        torques = [lifts[joint] @ twists[joint] @ own for joint, own in enumerate(moments)]
        return torch.cat(torques, 1)[..., 0]


# The commands that a task sends at each step.
_SENT = ("target", "target_velocity", "feedforward")
