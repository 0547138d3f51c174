"""Every row of the table of parameter kinds is complete, and agrees with what reads it."""

import math

import numpy as np
import pytest

import gapmeter
from gapmeter.simulators.actuators.drive_state import Needs, needs_of
from gapmeter.simulators.export.targets import TARGETS
from gapmeter.simulators.parameters.kinds import GROUPS, KINDS, Scale

import rigs


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_row_names_only_what_exists_and_searches_a_physical_range(kind):
    assert kind.group in GROUPS
    assert set(kind.exports) <= set(TARGETS)
    assert set(kind.stages) <= set(Needs._fields)
    assert kind.limits[0] <= kind.default <= kind.limits[1]
    value = kind.default if 0 < kind.default < math.inf else 0.5
    scale = Scale(value, *[0.5] * (len(Scale._fields) - 1))
    low, high = kind.search(scale) if callable(kind.search) else kind.search
    assert -math.inf < low < high < math.inf
    assert kind.limits[0] <= low
    if kind.start:
        assert low <= kind.start(scale, (low, high)) <= high


def test_a_kind_switches_on_its_own_stages_of_the_law_and_no_others(two_links):
    text = f'model = "{two_links.name}"\n[[transmission]]\njoints = "j2"\nratios = 5'
    text += '\n[contact_pairs]\nall = ["*", "*"]'
    layout = gapmeter.load_robot(rigs.write(two_links.parent, "robot.toml", text)).layout
    for key, kind in KINDS.items():
        vector = layout.stock.copy()
        vector[layout.of_kind[key][-1]] = 0.5
        needs = needs_of(layout.unpack(np.array([layout.stock, vector])))
        assert {stage for stage, is_on in needs._asdict().items() if is_on} == set(kind.stages)
