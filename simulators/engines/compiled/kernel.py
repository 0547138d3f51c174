"""The loop that steps blocks of lanes: commands, the actuator law, dynamics, and the sensor."""

from collections.abc import Callable
from inspect import isfunction
from typing import Any, NamedTuple

import numpy as np

from gapmeter.core.arrays import Ints
from gapmeter.simulators.actuators import law, wiring
from gapmeter.simulators.actuators.drive_state import Needs
from gapmeter.simulators.actuators.law import Commands
from gapmeter.simulators.actuators.network import signals
from gapmeter.simulators.engine import DIVERGED_SPEED
from gapmeter.simulators.engines.compiled import dynamics, network, solver
from gapmeter.simulators.engines.compiled.functions import inlined
from gapmeter.simulators.engines.compiled.simd import Lanes
from gapmeter.simulators.engines.compiled.tables import Row, Rows, Table, gather, rows

FIELDS = len(Commands._fields)

for _module in (law, wiring):
    for _function in filter(isfunction, vars(_module).values()):
        if _function.__module__ == _module.__name__:
            inlined(_function)


class Tables(NamedTuple):
    """All the state of a batch. Each table is (blocks, rows), and links give the joints' order.

    Attributes:
        drives: By link: its `DriveState`, and the whole and fractional steps of its delays.
        commands: By link and field: the `late` command, and the `older` step that it blends.
        sensed: By link, a ring of the encoder's past `position` and `velocity`.
        networks: By link, the numbers of its learned residual, if there is one. `memories` has
            what each remembers, and `seen` is room for one network's inputs and units.
        groups: `Tree.groups`.
        status: By group: whether a lane `is_sound`, and for how many `steps` of this call it was.
    """

    links: Table
    entries: Table
    drives: Table
    commands: Table
    sensed: Table
    status: Table
    networks: Table
    memories: Table
    seen: Table
    groups: Ints


class Streams(NamedTuple):
    """Streams of commands, which lanes may share.

    Attributes:
        values: All the fields, flattened. Each is (steps, streams, joints).
        starts: By field, where its step 0 is. The earlier steps come before that.
        strides: By field, the numbers in a step; 0 if it is one step that holds throughout.
        places: (2, blocks, links, lanes): a lane's place in a step, then that less its delay.
    """

    values: np.ndarray
    starts: np.ndarray
    strides: np.ndarray
    places: np.ndarray


class Span(NamedTuple):
    """`steps` to take after those `done`, after `ramp` steps that only shape the target."""

    done: int
    ramp: int
    steps: int
    timestep: float


def make_step_kernel(motor_torque: Callable[..., Any], sources: str) -> Callable[..., None]:
    """The function to compile. It holds `sources` only so that its cache is keyed on them."""

    def advance(
        tables: Tables, streams: Streams, span: Span, needs: Needs, positions: Table, rates: Table
    ) -> None:
        """Fills step 1 onwards of `positions`, and `rates` unless empty: (blocks, steps, links)."""
        assert sources
        count, timestep = tables.drives.shape[1], span.timestep
        ring = tables.sensed.shape[1] // count
        for block, group in np.ndindex(tables.status.shape):
            links, entries = rows(tables.links[block]), rows(tables.entries[block])
            drives, commands = rows(tables.drives[block]), rows(tables.commands[block])
            sensed, status = rows(tables.sensed[block]), rows(tables.status[block])[group]
            outputs, output_rates = rows(positions[block]), rows(rates[block])
            first, last = int(tables.groups[group]), int(tables.groups[group + 1])
            _receive(commands, drives, first, last, streams, block, -span.ramp - 1, True)
            for step in range(-span.ramp, span.steps):
                _receive(commands, drives, first, last, streams, block, step, False)
                if needs.target_shaping:
                    _shape_targets(commands, drives, first, last, step == -span.ramp < 0)
                if step < 0:
                    continue
                dynamics.update(links, entries, first, last)
                if needs.gravity:
                    dynamics.update_holding(links, first, last)
                for index in range(first, last):
                    link, drive = links[index], drives[index]
                    command = _late(commands, index, drive, needs)
                    if needs.firmware:
                        command = wiring.past_deadband(command, drive)
                    demand = motor_torque(command, drive._reading, drive._read_velocity, drive)
                    if needs.following:
                        demand = wiring.following_demand(demand, command, drive)
                    if needs.firmware:
                        demand = wiring.firmware_demand(
                            demand, command, link.holding, drive, timestep
                        )
                    if needs.network:
                        _run_network(tables, block, index, link, drive, command, demand, timestep)
                    # As in the other engines, the law feels the load of the step before.
                    external = link.external if span.done + step else -link.bias
                    link.external, state = -link.bias, (link.position, link.velocity, external)
                    link.effort, torque, friction = wiring.act(
                        demand, command, *state, drive, needs, timestep
                    )
                    solver.set_forces(link, entries[link.entry], torque, friction, timestep)
                    if needs.implicit_kd:
                        entries[link.entry].mass += timestep * drive._implicit_damping
                solver.solve(links, entries, first, last)
                is_sound = status.is_sound > 0
                for index in range(first, last):
                    link, drive, place = links[index], drives[index], step * count + index
                    link.velocity += link.change
                    link.position += timestep * link.velocity
                    _sense(link, drive, sensed, index, ring, span.done + step + 1, needs)
                    is_sound = is_sound & (abs(drive._read_velocity) < DIVERGED_SPEED)
                    outputs[place + count].position = drive._reading
                    if rates.shape[1]:
                        output_rates[place].velocity = drive._read_velocity
                        output_rates[place].effort = link.effort
                status.is_sound, status.steps = is_sound, status.steps + is_sound

    return advance


@inlined
def _receive(
    commands: Rows,
    drives: Rows,
    first: int,
    last: int,
    streams: Streams,
    block: int,
    step: int,
    begins: bool,
) -> None:
    """Read the command fields that change, or all of them where a call `begins`."""
    _, blocks, count, lanes = streams.places.shape
    for field in range(FIELDS):
        stride = streams.strides[field]
        if not (stride or begins):
            continue
        start, row = streams.starts[field] + step * stride, (block + blocks * (stride > 0)) * count
        for index in range(first, last):
            command = commands[index * FIELDS + field]
            newer = gather(streams.values, start, streams.places, (row + index) * lanes)
            older = newer if begins else command.older
            command.late = law.delayed(newer, older, drives[index]._delay_fraction)
            command.older = newer


@inlined
def _shape_targets(commands: Rows, drives: Rows, first: int, last: int, begins: bool) -> None:
    for index in range(first, last):
        if begins:
            drives[index]._slewed = drives[index]._filtered = commands[index * FIELDS].late
            drives[index]._lagged = commands[index * FIELDS].late
        wiring.shape_target(commands[index * FIELDS].late, drives[index])


@inlined
def _late(commands: Rows, index: int, drive: Row, needs: Needs) -> Commands:
    first = index * FIELDS
    command = Commands(
        drive._target if needs.target_shaping else commands[first].late,
        commands[first + 1].late,
        commands[first + 2].late,
        commands[first + 3].late,
        commands[first + 4].late,
        commands[first + 5].late,
    )
    return wiring.with_real_gains(command, drive, needs)


@inlined
def _run_network(
    tables: Tables,
    block: int,
    index: int,
    link: Row,
    drive: Row,
    command: Commands,
    demand: Lanes,
    timestep: float,
) -> None:
    count = tables.drives.shape[1]
    joint, length = block * count + index, tables.networks.shape[1] // count
    torque, memory = wiring.motor_torque(demand, command, drive), rows(tables.memories)[joint]
    inputs = signals(command, drive._reading, link.velocity, torque, memory, timestep)
    numbers, seen = rows(tables.networks), rows(tables.seen)
    added = network.outputs(numbers, joint * length, length, inputs, seen)
    drive._added_torque, drive._added_friction = added


@inlined
def _sense(
    link: Row, drive: Row, sensed: Rows, index: int, ring: int, now: int, needs: Needs
) -> None:
    position, velocity = wiring.at_encoder(link.position, link.velocity, drive, needs)
    if needs.sensor_delay:
        newest = sensed[index * ring + now % ring]
        newest.position, newest.velocity = position, velocity
        for age in range(drive._min_age, drive._max_age + 1):
            newer = sensed[index * ring + (now + ring - age) % ring]
            older = sensed[index * ring + (now + ring - age - 1) % ring]
            is_due, fraction = drive._sensor_steps == age, drive._sensor_fraction
            late: Lanes = law.delayed(newer.position, older.position, fraction)
            position = np.where(is_due, late, position)
            late = law.delayed(newer.velocity, older.velocity, fraction)
            velocity = np.where(is_due, late, velocity)
    wiring.read(position, velocity, drive, needs)
