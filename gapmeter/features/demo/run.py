"""The demo: measure a synthetic robot's gap in both engines, fit, and compare with the truth."""

from pathlib import Path

from gapmeter.core.files import Output
from gapmeter.core.progress import OnProgress, Progress
from gapmeter.features.demo.result import Demonstration
from gapmeter.features.demo.synthetic_robot import make_synthetic_robot
from gapmeter.metrics.measure import measure_gap
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.recordings.sources import read_runs
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.options import FitOptions
from gapmeter.sysid.pipeline import fit_parameters
from gapmeter.sysid.results import BeforeAfter

_MAX_EVALUATIONS = 400


def demonstrate(out: Path, output: Output, report: OnProgress) -> Demonstration:
    report(Progress("synthesise", 0.0))
    synthetic = make_synthetic_robot(out, output)
    robot, stock = synthetic.robot, Parameters()
    train_runs = read_runs(synthetic.train, robot.mapping)
    holdout_runs = read_runs(synthetic.holdout, robot.mapping)
    with (
        Replayer(robot, train_runs, ReplayOptions()) as train,
        Replayer(robot, holdout_runs, ReplayOptions()) as holdout,
    ):
        options = FitOptions(choose_model=False, max_evaluations=_MAX_EVALUATIONS)
        fit = fit_parameters(train, holdout, stock, options, report)
    with Replayer(robot, holdout_runs, ReplayOptions(sim="pybullet")) as other:
        in_pybullet = BeforeAfter(measure_gap(other, stock), measure_gap(other, fit.params))
    assert fit.holdout is not None
    engines = {"mujoco": fit.holdout, "pybullet": in_pybullet}
    return Demonstration(engines, fit, dict(synthetic.hidden.values))
