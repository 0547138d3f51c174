"""The further terms that a fit tries, simplest first. A new one is a line in the list."""

from dataclasses import dataclass

import numpy as np

from gapmeter.core.arrays import Flags
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.actuators.motors import PD
from gapmeter.sysid.choices import Choice, Selection, joint_selection


@dataclass(frozen=True)
class Term:
    """`requires` names a term without which this one is not tried."""

    name: str
    selections: list[Selection]
    requires: str | None = None


def candidate_terms(replayer: Replayer, scored: Flags) -> list[Term]:
    driven = scored & (replayer.highest("enabled") > 0)
    servoed = driven & (replayer.highest("kp") > 0)
    is_pd = replayer.layout.motor == PD

    def each(joints: Flags, *patterns: str) -> list[Selection]:
        return [joint_selection(replayer, Choice(pattern), joints) for pattern in patterns]

    def shared(joints: Flags, *patterns: str) -> list[Selection]:
        return [joint_selection(replayer, Choice(p, tied=True), joints) for p in patterns]

    def links(*kinds: str) -> list[Selection]:
        return [_heaviest_links(replayer, scored, kind) for kind in kinds]

    return [
        Term("link masses and inertias", links("mass", "inertia_scale")),
        Term(
            "centres of mass", links("com_x", "com_y", "com_z"), requires="link masses and inertias"
        ),
        Term("encoder offsets", each(scored, "actuator.*.encoder_offset")),
        Term("load-dependent friction", shared(scored, "joint.*.load_friction")),
        Term(
            "Stribeck friction",
            shared(scored, "joint.*.stribeck_friction", "joint.*.stribeck_speed"),
        ),
        Term(
            "load-dependent Stribeck friction",
            shared(
                scored,
                "joint.*.load_stribeck",
                "joint.*.stribeck_speed",
                "joint.*.stribeck_exponent",
            ),
        ),
        Term(
            "directional friction",
            shared(driven, "joint.*.motor_load_friction", "joint.*.external_load_friction"),
            requires="load-dependent friction",
        ),
        Term(
            "directional Stribeck friction",
            shared(driven, "joint.*.motor_load_stribeck", "joint.*.external_load_stribeck"),
            requires="load-dependent Stribeck friction",
        ),
        Term(
            "quadratic friction",
            shared(driven, "joint.*.motor_quadratic", "joint.*.external_quadratic"),
            requires="load-dependent Stribeck friction",
        ),
        Term("motor strength", each(driven & ~servoed, "actuator.*.strength")),
        Term("gain scales", each(servoed & is_pd, "actuator.*.kp_scale")),
        Term("torque limit", shared(driven & is_pd, "actuator.*.torque_limit")),
        Term(
            "torque-speed saturation",
            shared(driven & is_pd, "actuator.*.stall_torque", "actuator.*.no_load_speed"),
        ),
        Term("target rate limit", shared(servoed, "actuator.*.target_rate_limit")),
        Term(
            "velocity filter",
            shared(driven & (replayer.highest("kd") > 0), "actuator.*.velocity_filter"),
        ),
        Term("sensor delay", shared(servoed, "actuator.*.sensor_delay")),
        Term("backlash", shared(driven, "actuator.*.backlash")),
    ]


def _heaviest_links(replayer: Replayer, scored: Flags, kind: str) -> Selection:
    """One link for each scored joint: links welded together could not be told apart."""
    mechanism, of_kind = replayer.mechanism, replayer.layout.of_kind
    masses, carriers = replayer.layout.stock[of_kind["mass"]], np.array(mechanism.carriers)
    links = {
        int(np.where(carriers == joint, masses, -1).argmax())
        for joint in np.flatnonzero(scored)
        if (carriers == joint).any()
    }
    return Choice(f"link.*.{kind}"), [of_kind[kind][link] for link in sorted(links)]
