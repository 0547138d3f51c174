"""What a fit says of the payloads that it has placed."""

from collections.abc import Iterator, Mapping

from gapmeter.core.spelling import command
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.link_inertia import CENTER, PAYLOAD_PLACE
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.results import FittedParameter


def payload_notes(
    replayer: Replayer, params: Parameters, fitted: Mapping[str, FittedParameter]
) -> Iterator[str]:
    """The parameters count from the link's own mass and centre, and a user wants the payload's."""
    values = replayer.layout.unpack(replayer.layout.resolve(params)[None])
    for index, link in enumerate(replayer.mechanism.links):
        if f"link.{link.name}.{PAYLOAD_PLACE[0]}" in fitted:
            pairs = zip(CENTER, PAYLOAD_PLACE, strict=True)
            center = ", ".join(f"{values[a][0, index] + values[b][0, index]:.4f}" for a, b in pairs)
            place = f"has its centre at ({center}) m in the frame of {link.name}"
            if (mass := fitted.get(f"link.{link.name}.mass")) is None:
                yield f"the payload {place}"
            elif mass.value > link.inertial.mass:
                yield (
                    f"a payload of {mass.value - link.inertial.mass:.3g} kg {place}. With runs "
                    f"without it, {command('payload')} tells it from the errors of the links"
                )
