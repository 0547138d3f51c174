"""`actuators.network.outputs` as loops over one joint's numbers."""

from gapmeter.simulators.actuators import network
from gapmeter.simulators.actuators.network import LIMIT, MIDDLE, SCALES, WEIGHTS, WIDTH, squashed
from gapmeter.simulators.engines.compiled.functions import inlined
from gapmeter.simulators.engines.compiled.simd import Lanes
from gapmeter.simulators.engines.compiled.tables import Rows

for _function in (network.hidden_units, network.signals, squashed):
    inlined(_function)


@inlined
def outputs(
    numbers: Rows, first: int, length: int, inputs: tuple[Lanes, ...], seen: Rows
) -> tuple[Lanes, Lanes]:
    """The joint's row starts at `numbers[first]`. `seen` is room for the inputs and the units."""
    seen[0].value = inputs[0] - numbers[first + MIDDLE].value
    for place in range(1, WIDTH):
        seen[place].value = inputs[place]
    for place in range(WIDTH):
        seen[place].value = squashed(seen[place].value / numbers[first + SCALES + place].value)
    start, count = first + WEIGHTS, WIDTH + network.hidden_units(length)
    for place in range(WIDTH, count):
        seen[place].value = _unit(numbers, start, seen, WIDTH)
        start += 1 + WIDTH
    limit, torque = numbers[first + LIMIT].value, _unit(numbers, start, seen, count)
    return limit * torque, limit * _unit(numbers, start + 1 + count, seen, count)


@inlined
def _unit(numbers: Rows, start: int, seen: Rows, count: int) -> Lanes:
    total = numbers[start].value
    for place in range(count):
        total += numbers[start + 1 + place].value * seen[place].value
    return squashed(total)
