"""Several policies for one robot, of which `Senses.skill` chooses one for each trial."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.rollout.policy import Policy, Senses

# The key in `Senses.memory` of the command that was last sent, if another policy may have sent it.
SENT = "sent"
_SHARED = ("rate", "joints", "default_pose", "kp", "kd", "action", "imu")


@dataclass(frozen=True, eq=False)
class Skills:
    """Each one runs at every step, so that its history is whole when its turn comes."""

    policies: Mapping[str, Policy]

    def __call__(self, senses: Senses) -> Floats:
        names, memory = list(self.policies), senses.memory
        for name in set(senses.skill).difference(names, [""]):
            raise InputError("the skills", f"include no {name!r}", suggest(name, names))
        memories = memory.setdefault("skills", {name: {} for name in names})
        commands = [
            policy.act(replace(senses, memory=memories[name]))
            for name, policy in self.policies.items()
        ]
        chosen = [names.index(name) if name else 0 for name in senses.skill] or 0
        sent: Floats = np.array(commands)[chosen, np.arange(len(senses.trial))]
        for own in memories.values():
            own[SENT] = sent
        return sent


def combine_skills(policies: Mapping[str, Policy], name: str = "skills") -> Policy:
    """One policy that acts as the skill that a waypoint names, and otherwise as the first."""
    if not policies:
        raise InputError(f"policy {name}", "has no skills", "Name a policy for each")
    (leader, first), *others = policies.items()
    for skill, policy in others:
        for key in _SHARED:
            if not np.array_equal(getattr(policy, key), getattr(first, key)):
                problem = f"the skills {leader} and {skill} differ in `{key}`"
                raise InputError(f"policy {name}", problem, "Give all skills the same")
    return replace(first, act=Skills(dict(policies)), name=name, route=None)
