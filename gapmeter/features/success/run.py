"""`success`: real success rates beside simulated ones."""

from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.core.spelling import option
from gapmeter.features.inputs import load_robot, mapping_of, on_share
from gapmeter.features.success.grouping import group_outcomes
from gapmeter.features.success.outcomes import collect_outcomes
from gapmeter.features.success.rates import (
    RateOptions,
    design_notes,
    differences_from_real,
    more_trials,
    rank_simulators,
    source_rate,
)
from gapmeter.features.success.result import (
    REAL,
    SuccessRates,
)
from gapmeter.features.success.rows import as_text
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.recorded_runs import Judge
from gapmeter.tasks.task import read_task


def success(
    outcomes: object,
    *,
    robot: PathLike | Robot | None = None,
    task: PathLike | None = None,
    policy: str | None = None,
    interval: str = "wilson",
    confidence: float = 0.95,
    precision: float = 0.1,
    progress: OnProgress | None = None,
) -> SuccessRates:
    """Success rates with intervals, and how well each simulator predicts the real ones.

    Args:
        outcomes: One or a list of: a CSV file, DataFrame or dicts with `policy`, `source`,
            `success` and optionally `condition`; recordings, logs or folders of them; Trials.
        task: A task file that judges recordings and logs. None takes their stored outcomes.
        policy: The policy of runs that do not name their own.
        interval: "wilson" or "clopper-pearson", for each rate.
        precision: The half-width of a real rate's interval for which to count further trials.
    """
    options = RateOptions(str(interval).replace("_", "-"), confidence, precision)
    mapping, loaded = mapping_of(robot)
    judge = None
    if task is not None:
        if robot is None:
            raise InputError(option("task"), "needs the robot's model", f"Add {option('robot')}")
        judge = Judge(read_task(Path(task)), loaded or load_robot(robot))
    collected = collect_outcomes(
        outcomes, mapping, judge, as_text(policy) or None, on_share(progress, "judge")
    )

    groups, naming_notes = group_outcomes(collected.outcomes)
    rates = {
        (policy, source): source_rate(policy, source, rows, options)
        for policy, sources in groups.items()
        for source, rows in sources.items()
    }
    differences, powered, pairing_notes = differences_from_real(groups, rates, options.confidence)
    real = [rate for rate in rates.values() if rate.source == REAL]
    return SuccessRates(
        interval=options.interval,
        confidence=float(options.confidence),
        precision=float(options.precision),
        rates=tuple(rates.values()),
        differences=tuple(differences),
        prediction_powered=tuple(powered),
        ranking=rank_simulators(rates),
        more_trials=tuple(more_trials(rate, options) for rate in real),
        task=judge.task.name if judge else None,
        runs=tuple(collected.runs),
        notes=(*collected.notes, *naming_notes, *pairing_notes, *design_notes(groups)),
    )
