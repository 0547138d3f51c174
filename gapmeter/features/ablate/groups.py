"""The six groups of parameters.

A parameter goes with its physical effect, wherever it sits in the robot, so that parameters that
can stand in for each other mostly leave a fit together.
"""

from gapmeter.simulators.parameters.kinds import Parameter

CONTACT, FRICTION, ACTUATOR = "contact", "friction", "actuator dynamics"
LATENCY, INERTIA, SENSING = "latency", "inertia", "sensing"
GROUPS = (CONTACT, FRICTION, ACTUATOR, LATENCY, INERTIA, SENSING)

# The first word of a name decides, but for the kinds below. Solver settings shape the contacts.
_BY_OWNER = {
    "contact": CONTACT,
    "engine": CONTACT,
    "joint": FRICTION,
    "actuator": ACTUATOR,
    "link": INERTIA,
}
_BY_KIND = {
    "armature": INERTIA,
    "delay": LATENCY,
    "sensor_delay": LATENCY,
    "encoder_offset": SENSING,
    "velocity_filter": SENSING,
    "output_encoder": SENSING,
}


def group_of(parameter: Parameter) -> str:
    return _BY_KIND.get(parameter.kind) or _BY_OWNER[parameter.name.partition(".")[0]]
