"""The parameters of the whole arm under a payload that has been found."""

from dataclasses import replace

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.features.checked_runs import CheckedRuns
from gapmeter.metrics.effort import effort_gap
from gapmeter.metrics.results import EffortGap
from gapmeter.playback.fit_provenance import with_context
from gapmeter.playback.replayer import Replayer
from gapmeter.simulators.link_inertia import with_payload
from gapmeter.simulators.model.inertial import Inertial
from gapmeter.simulators.model.robot import ConditionRule
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import Choice
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import define_problem, estimate_parameters

_CONDITION = "mass with the payload"


def loaded_arm(
    checked: CheckedRuns, bare: Parameters, loads: Floats, link: int, payload: Inertial
) -> tuple[Parameters, EffortGap]:
    """With runs of both kinds, the arm is fitted. `payload` is in the frame of `link`."""
    robot, layout = checked.robot, checked.robot.layout
    own, fits_arm = robot.mechanism.links[link], not loads.all()
    mass = f"link.{own.name}.mass"

    def loaded(arm: Parameters) -> Parameters:
        values = layout.unpack(layout.resolve(arm)[None])
        if fits_arm:  # The runs without it then have the model's mass, and all the rest is it.
            values["mass"][0, link] = own.inertial.mass
        added = with_payload(robot.mechanism, values, link, payload)
        named = {f"link.{own.name}.{kind}": value for kind, value in added.items()}
        return replace(arm, values={**arm.values, **named})

    params = loaded(bare)
    masses = np.where(loads, params.values[mass], own.inertial.mass).tolist()
    runs = [
        replace(run, conditions={**run.conditions, _CONDITION: value})
        for run, value in zip(checked.train, masses, strict=True)
    ]
    robot = replace(robot, conditions=(*robot.conditions, ConditionRule(_CONDITION, mass)))
    with Replayer(robot, runs, checked.options) as replayer:
        if fits_arm:
            options = FitOptions((Choice("actuator.*.effort_scale", fixed=True),))
            problem = define_problem(replayer, params, options, lambda _: None)
            # The fit may move the link's centre, from which the payload's place counts.
            params = loaded(problem.parameters(estimate_parameters(problem)))
        gap = effort_gap(replayer, layout.resolve(params))
        assert gap is not None
        return with_context(params, replayer, checked.parameters), gap
