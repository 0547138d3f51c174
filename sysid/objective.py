"""The error that a fit minimises, and how it responds to each parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmeter.arrays import Flags, Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.segments import Segment
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.space import Space

# Responses are kept at evenly thinned rows once they would pass this many numbers.
MAX_RESPONSE_VALUES = 20_000_000


@dataclass(frozen=True, eq=False)
class Response:
    """Errors at a point, (rows, joints), and each dimension's change in them when it is moved.

    A change counts only at the joints in that dimension's `reach`, and is NaN if it diverged.
    """

    errors: Floats
    changes: dict[int, Floats]
    reach: dict[int, Flags]


@dataclass(frozen=True, eq=False)
class Objective:
    """The RMSE of joint positions over some segments, at one time step."""

    replayer: Replayer
    space: Space
    segments: Sequence[Segment]
    timestep: float
    budget: Budget

    def rmse(self, points: Floats) -> Floats:
        """Infinite for a candidate that diverges."""
        self.budget.evaluations += len(points)
        vectors = self.space.vectors(points)
        sums = self.replayer.squared_errors(vectors, self.segments, self.timestep)
        return np.sqrt(sums / self._samples)

    def response_cost(self, dimensions: Sequence[int]) -> int:
        return 1 + len(self._groups(dimensions))

    def response(self, point: Floats, moved: Floats, dimensions: Sequence[int]) -> Response:
        """What moving each of these dimensions alone, from `point` to `moved`, does."""
        groups = self._groups(dimensions)
        points = np.tile(point, (1 + len(groups), 1))
        for candidate, group in zip(points[1:], groups, strict=True):
            candidate[group] = moved[group]
        self.budget.evaluations += len(points)
        values = len(points) * len(self.replayer.weights) * sum(len(s.rows) for s in self.segments)
        stride = math.ceil(values / MAX_RESPONSE_VALUES)
        traces = self.replayer.traces(
            self.space.vectors(points), self.segments, self.timestep, stride
        )
        measured = np.concatenate([self._measured(segment)[::stride] for segment in self.segments])

        def errors(candidate: int) -> Floats:
            simulated = np.concatenate([trace.position for trace in traces[candidate]])
            traces[candidate].clear()
            return np.where(np.isnan(measured), 0, (simulated - measured) * self.replayer.weights)

        base = errors(0)
        changes: dict[int, Floats] = {}
        for candidate, group in enumerate(groups, 1):
            changes |= dict.fromkeys(group, errors(candidate) - base)
        return Response(base, changes, {index: self._reach[index] for index in dimensions})

    def _measured(self, segment: Segment) -> Floats:
        position = self.replayer.runs[segment.run].track.position
        return position[segment.rows.start : segment.rows.stop]

    @cached_property
    def _samples(self) -> int:
        return max(1, sum(int((~np.isnan(self._measured(part))).sum()) for part in self.segments))

    @cached_property
    def _reach(self) -> list[Flags]:
        """For each dimension, the joints that it can move."""
        limbs, parameters = np.array(self.replayer.mechanism.limbs), self.replayer.layout.parameters
        reach = []
        for dimension in self.space.dimensions:
            joints = [parameters[index].joint for index in dimension.indices]
            reach.append(np.isin(limbs, limbs[joints] if min(joints) >= 0 else limbs))
        return reach

    def _groups(self, dimensions: Sequence[int]) -> list[list[int]]:
        """Limbs on a held base cannot feel each other, so one replay serves one change in each."""
        groups: list[tuple[list[int], Flags]] = []
        for index in dimensions:
            reach = self._reach[index]
            for members, taken in groups:
                if not (taken & reach).any():
                    members.append(index)
                    taken |= reach
                    break
            else:
                groups.append(([index], reach.copy()))
        return [members for members, _ in groups]
