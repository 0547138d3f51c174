"""Turns the channels of a log that is in motor coordinates into the joints'."""

from dataclasses import replace

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.recording import (
    ANGLES,
    GAINS,
    MEASURED,
    SIGNED,
    Channel,
    is_stop_value,
)
from gapmeter.recordings.transmissions import Transmission

_TORQUES = ("effort", "feedforward")


def to_joint_side(channels: dict[str, Channel], mapping: LogMapping, where: object) -> None:
    """In place. Until now, each motor's channels have had the name of the joint in its slot."""
    for transmission in mapping.transmissions:
        for quantity in SIGNED:
            channels |= _of_joints(channels, transmission, quantity, mapping, where)
        for place, joint in enumerate(transmission.joints):
            for name in channels.keys() & {f"{joint}.{gain}" for gain in GAINS}:
                scaled = channels[name].values * transmission.ratios[place][place] ** 2
                channels[name] = replace(channels[name], values=scaled)


def _of_joints(
    channels: dict[str, Channel],
    transmission: Transmission,
    quantity: str,
    mapping: LogMapping,
    where: object,
) -> dict[str, Channel]:
    ratios = np.array(transmission.ratios)
    matrix = ratios.T if quantity in _TORQUES else np.linalg.inv(ratios)
    logged = [channels.get(f"{joint}.{quantity}") for joint in transmission.joints]
    converted = {}
    for joint, own, row in zip(transmission.joints, logged, matrix, strict=True):
        if own is None:
            continue
        terms = []
        for place in np.flatnonzero(np.abs(row) > 1e-12 * np.abs(row).max()):
            if (channel := logged[place]) is None:
                raise InputError(
                    where,
                    f"{joint}.{quantity} needs that of motor {transmission.motors[place]} too",
                    "Map that column under [log] in robot.toml, or leave out the other motor's",
                )
            terms.append((float(row[place]), channel))
        offset = mapping.offset(joint) if quantity in ANGLES else 0.0
        converted[f"{joint}.{quantity}"] = _sum(terms, own, quantity, offset)
    return converted


def _sum(terms: list[tuple[float, Channel]], own: Channel, quantity: str, offset: float) -> Channel:
    """A measurement keeps its own stamps, and a command changes whenever one of its terms does."""
    time, is_measured = own.time, quantity in MEASURED
    for _, channel in () if is_measured else terms:
        time = time if np.array_equal(time, channel.time) else np.union1d(time, channel.time)
    parts = [channel.at(time) if is_measured else channel.held(time) for _, channel in terms]
    total = np.array([factor for factor, _ in terms]) @ parts + offset
    for part in () if is_measured else parts:  # A stop value is no angle on either side.
        total = np.where(is_stop_value(part, quantity), part, total)
    return Channel(time, total, own.unit if quantity == "effort" else "")
