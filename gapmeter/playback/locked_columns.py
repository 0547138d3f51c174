"""A log's columns for locked joints, which are left out unless they contradict the lock."""

from dataclasses import replace

import numpy as np

from gapmeter.recordings.recording import JOINT_QUANTITIES, Recording, split_channel
from gapmeter.simulators.model.mechanism import Mechanism

# By unit: a joint that stays this near to its lock changes no load by much.
_NEAR = {"rad": 0.05, "m": 0.005}


def without_locked(recording: Recording, mechanism: Mechanism) -> Recording:
    locked = mechanism.locked
    if not locked.positions:
        return recording
    owners = {name.casefold() for name in (*locked.positions, *locked.actuators)}
    owners -= {name.casefold() for name in mechanism.joint_names}
    kept = {
        name: channel
        for name, channel in recording.channels.items()
        for owner, quantity in [split_channel(name)]
        if not (owner.casefold() in owners and quantity in JOINT_QUANTITIES)
    }
    return replace(recording, channels=kept)


def lock_notes(recording: Recording, mechanism: Mechanism, first: float, last: float) -> list[str]:
    """On what the joints do between those stamps."""
    notes, channels = [], {name.casefold(): own for name, own in recording.channels.items()}
    for joint, locked_at in mechanism.locked.positions.items():
        if (logged := channels.get(f"{joint}.position".casefold())) is None:
            continue
        unit = "m" if joint in mechanism.locked.sliders else "rad"
        low, middle, high = np.quantile(logged.between(first, last).values, [0.01, 0.5, 0.99])
        start = f"{joint} is locked at {locked_at:.3g} {unit}, but in the log it"
        if high - low > 2 * _NEAR[unit]:
            notes.append(
                f"{start} moves from {low:.3g} to {high:.3g}; if that matters, move it from `lock` "
                "to `follow` in robot.toml"
            )
        elif abs(middle - locked_at) > _NEAR[unit]:
            notes.append(f"{start} stands at {middle:.3g}; state that under `lock` in robot.toml")
    return notes
