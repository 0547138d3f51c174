"""The trees of a mechanism that move, for engines that build each as a body of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmeter.core.arrays import Ints
from gapmeter.simulators.model.mechanism import Mechanism

FREE_DOFS = 6


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree that moves. `body` is its place among the floating bodies, or -1 if it is held.

    The coordinates of a lane are the joints', then six for each floating body.
    """

    root: int
    body: int
    joints: tuple[int, ...]
    first_free_dof: int

    @cached_property
    def dofs(self) -> Ints:
        """Where its coordinates are among the lane's."""
        free = range(self.first_free_dof, self.first_free_dof + FREE_DOFS * (self.body >= 0))
        return np.array([*free, *self.joints])


def moving_trees(mechanism: Mechanism) -> list[Tree]:
    roots = [mechanism.roots[joint.link] for joint in mechanism.joints]
    return [
        Tree(
            root,
            mechanism.floaters[root],
            tuple(index for index, own in enumerate(roots) if own == root),
            len(roots) + FREE_DOFS * mechanism.floaters[root],
        )
        for root in dict.fromkeys([*mechanism.bodies.values(), *roots])
    ]
