"""One batch of lanes, laid out in the kernel's tables and read back from them.

A block is as many lanes as fill a SIMD register, and the kernel steps one block at a time.
"""

from collections.abc import Callable, Mapping

import numpy as np

from gapmeter.core.arrays import Floats, Ints
from gapmeter.simulators.actuators.delay_line import past_states, shaping_steps
from gapmeter.simulators.actuators.drive_state import needs_of, starting_drive
from gapmeter.simulators.actuators.law import Commands, LaneValues
from gapmeter.simulators.actuators.motors import MotorModel
from gapmeter.simulators.actuators.network import MEMORY
from gapmeter.simulators.actuators.transmission import link_side
from gapmeter.simulators.engines.compiled.compiling import error_kernel, kernel_for
from gapmeter.simulators.engines.compiled.kernel import FIELDS, Span, Streams, Tables
from gapmeter.simulators.engines.compiled.sampling import Samples
from gapmeter.simulators.engines.compiled.simd import lanes_of
from gapmeter.simulators.engines.compiled.tables import Field, Table, new_table, row_type
from gapmeter.simulators.engines.compiled.tree import ENTRY_FIELDS, LINK_FIELDS, LINK_INTEGERS, Tree
from gapmeter.simulators.link_inertia import link_inertials
from gapmeter.simulators.parameters.kinds import joint_kinds
from gapmeter.simulators.parameters.sticking import creep


class SimdBatch:
    """Starts from a sensed state, (lanes, joints). The last lane fills up the last block.

    Attributes:
        diverged_at: Seconds from the start to each lane's divergence; NaN while it is sound.
    """

    def __init__(
        self,
        tree: Tree,
        motor: MotorModel,
        precision: str,
        values: LaneValues,
        state: tuple[Floats, Floats],
        timestep: float,
    ) -> None:
        self._tree, self._precision, self._timestep = tree, precision, timestep
        self._kernel: Callable[..., None] = kernel_for(motor.torque)
        self._needs, self._ramp = needs_of(values), shaping_steps(values, timestep)
        (count, self._joints), width = state[0].shape, lanes_of(precision)
        self._lanes = np.minimum(np.arange(count + -count % width), count - 1).reshape(-1, width)
        self.diverged_at, self._done = np.full(count, np.nan), 0

        kinds = *joint_kinds(motor), "own_servo", "implicit_kd", "filters_late", "following"
        whole_state = starting_drive(tree.mechanism, values, *state, timestep).items()
        drive = {key: value for key, value in whole_state if key in kinds or key[0] == "_"}
        drive["_delay_fraction"], whole = np.modf(values["delay"] / timestep)
        self._delay_steps = self._in_blocks(whole).astype(np.int32)
        lag = values["sensor_delay"]
        drive["_sensor_fraction"], drive["_sensor_steps"] = np.modf(lag / timestep)
        position = drive["_rotor_position"]
        with np.errstate(over="ignore"):
            self._tables = Tables(
                self._links(values, position, state[1]),
                self._table(tree.entries, *ENTRY_FIELDS),
                self._drives(drive),
                self._table(self._joints * FIELDS, "late", "older"),
                self._sensed(past_states(position, state[1], lag, timestep)),
                self._table(len(tree.groups) - 1, "is_sound", "steps"),
                self._networks(values["network"]),
                self._table(self._joints * self._needs.network, *MEMORY),
                self._table(values["network"].shape[2], "value"),
                tree.groups,
            )
        self._tables.status["is_sound"] = 1

    def advance(
        self, commands: Commands, earlier: int, steps: int, streams: Ints, with_rates: bool
    ) -> tuple[Table, Table]:
        """Returns the `position` before the first step and after each, and `velocity` and `effort`.

        Lane i follows stream `streams[i]`. A field of `commands` is (earlier + steps, streams,
        joints), or has one row if it never changes. Each result is (blocks, steps, links, lanes),
        and NaN from the step at which a lane diverges.
        """
        positions = self._results(steps + 1, "position")
        rates = self._results(steps * with_rates, "velocity", "effort")
        positions["position"][:, 0] = self._tables.drives["_reading"]
        span = Span(self._done, 0 if self._done else self._ramp, steps, float(self._timestep))
        self._tables.status["steps"] = 0
        inputs = self._streams(commands, earlier, streams)
        self._kernel(self._tables, inputs, span, self._needs, positions, rates)
        self._mark_divergence(positions[:, 1:], rates)
        self._done += steps
        return positions, rates

    def errors(self, positions: Table, lanes: slice, samples: Samples, condensed: bool) -> Floats:
        """The weighted errors (lanes, joints, rows) of `advance`'s positions; 0 if unmeasured."""
        shape = lanes.stop - lanes.start, self._joints, 1 if condensed else len(samples.below)
        errors = np.empty(shape, self._precision)
        error_kernel()(positions, lanes.start, self._tree.order, samples, condensed, errors)
        return errors

    def by_lane(self, blocks: np.ndarray) -> Floats:
        """A result of `advance` as (steps, lanes, joints)."""
        flat = blocks.transpose(1, 0, 3, 2).reshape(blocks.shape[1], -1, self._joints)
        return flat[:, : len(self.diverged_at), np.argsort(self._tree.order)].astype(float)

    def _in_blocks(self, by_lane: np.ndarray) -> np.ndarray:
        """(lanes, joints, …) as (blocks, links, …, lanes)."""
        blocks: np.ndarray = np.moveaxis(by_lane[:, self._tree.order][self._lanes], 1, -1)
        return blocks

    def _table(self, rows: int, *fields: Field, integers: tuple[str, ...] = ()) -> Table:
        kind = row_type(self._precision, fields, integers)
        return new_table((len(self._lanes), rows), kind, zeroed=True)

    def _results(self, steps: int, *fields: str) -> Table:
        kind = row_type(self._precision, fields, ())
        return new_table((len(self._lanes), steps, self._joints), kind, zeroed=False)

    def _links(self, values: LaneValues, position: Floats, velocity: Floats) -> Table:
        table = self._table(self._joints + 1, *LINK_FIELDS, integers=LINK_INTEGERS)
        links, world = table[:, :-1], table[:, -1]
        world["acceleration"] = world["lift"] = -np.array(self._tree.mechanism.gravity)[:, None]
        for name, shared in self._tree.shared.items():
            links[name] = shared if name in LINK_INTEGERS else shared[..., None]
        mechanism, rigid = self._tree.mechanism, link_side(values)
        own = self._tree.bodies(*link_inertials(mechanism, values))
        own |= {kind: rigid[kind] for kind in ("armature", "damping", "lower_limit", "upper_limit")}
        own["give"], own["drag"] = creep(mechanism, rigid, self._timestep)
        own |= {"position": position, "velocity": velocity, "slip": np.sign(velocity)}
        for name, by_lane in own.items():
            links[name] = self._in_blocks(by_lane)
        return table

    def _drives(self, drive: Mapping[str, Floats]) -> Table:
        table = self._table(self._joints, *drive, integers=("_min_age", "_max_age"))
        blocks = table.view(self._precision).reshape(*table.shape, -1, self._lanes.shape[1])
        blocks[:, :, : len(drive)] = self._in_blocks(np.stack(list(drive.values()), axis=-1))
        table["_min_age"] = table["_sensor_steps"].min(axis=-1)
        table["_max_age"] = table["_sensor_steps"].max(axis=-1)
        return table

    def _networks(self, numbers: Floats) -> Table:
        table = self._table(numbers[0].size, "value")
        if numbers.size:
            table["value"] = self._in_blocks(numbers).reshape(table["value"].shape)
        return table

    def _sensed(self, past: Floats) -> Table:
        table = self._table(self._joints * len(past), "position", "velocity")
        rings = self._in_blocks(past.transpose(1, 2, 0, 3)).reshape(*table.shape, 2, -1)
        table["position"], table["velocity"] = rings[:, :, 0], rings[:, :, 1]
        return table

    def _streams(self, commands: Commands, earlier: int, streams: Ints) -> Streams:
        stride = commands.target[0].size
        strides = np.array([stride * (len(field) > 1) for field in commands])
        sizes = np.array([field.size for field in commands])
        place = streams[self._lanes][:, None] * self._joints + self._tree.order[:, None]
        with np.errstate(over="ignore"):
            values = np.concatenate(commands, axis=None, dtype=self._precision)
        places = np.ascontiguousarray([place, place - stride * self._delay_steps], np.int32)
        return Streams(values, np.cumsum(sizes) - sizes + earlier * strides, strides, places)

    def _mark_divergence(self, positions: Table, rates: Table) -> None:
        status = self._tables.status
        is_lost = status["is_sound"].min(axis=1).ravel() == 0
        for lane in np.flatnonzero(is_lost[: len(self.diverged_at)]):
            block, place = divmod(lane, self._lanes.shape[1])
            sound = int(status["steps"][block, :, place].min())
            for states in (positions["position"], rates["velocity"], rates["effort"]):
                states[block, sound:, :, place] = np.nan
            if np.isnan(self.diverged_at[lane]):
                self.diverged_at[lane] = (self._done + sound + 1) * self._timestep
