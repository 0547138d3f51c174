"""`success`: real success rates beside simulated ones."""

import numbers
from pathlib import Path

from gapmeter.core.arguments import bad_value
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import PathLike
from gapmeter.core.progress import OnProgress
from gapmeter.core.spelling import option
from gapmeter.features.inputs import load_robot, mapping_of, on_share
from gapmeter.features.success.outcome_table import as_text
from gapmeter.features.success.outcomes import CollectedOutcomes, group_outcomes
from gapmeter.features.success.rates import (
    compare_with_real,
    design_notes,
    more_trials,
    rank_simulators,
    source_rates,
)
from gapmeter.features.success.result import (
    REAL,
    SuccessRates,
)
from gapmeter.simulators.model.robot import Robot
from gapmeter.tasks.intervals import SHARE_INTERVALS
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
    interval = str(interval).replace("_", "-")
    if interval not in SHARE_INTERVALS:
        cure = suggest(interval, SHARE_INTERVALS)
        raise InputError(option("interval"), f"{interval!r} is not known", cure)
    confidence = _checked_share("confidence", confidence, 0.5, 0.9999, "0.95 for 95%")
    precision = _checked_share("precision", precision, 0.001, 0.5, "0.05 for ±5 points")
    mapping, loaded = mapping_of(robot)
    judge = None
    if task is not None:
        if robot is None:
            raise InputError(option("task"), "needs the robot's model", f"Add {option('robot')}")
        judge = Judge(read_task(Path(task)), loaded or load_robot(robot))
    collected = CollectedOutcomes(judge, as_text(policy) or None)
    collected.add(outcomes, mapping, on_share(progress, "judge"))
    groups, naming_notes = group_outcomes(collected.outcomes)
    method = SHARE_INTERVALS[interval]
    rates = source_rates(groups, method, confidence)
    differences, powered, pairing_notes = compare_with_real(groups, rates, confidence)
    real = [rate for rate in rates.values() if rate.source == REAL]
    return SuccessRates(
        interval=interval,
        confidence=confidence,
        precision=precision,
        rates=tuple(rates.values()),
        differences=tuple(differences),
        prediction_powered=tuple(powered),
        ranking=rank_simulators(rates),
        more_trials=tuple(more_trials(rate, precision, method, confidence) for rate in real),
        task=judge.task.name if judge else None,
        runs=tuple(collected.runs),
        notes=(*collected.notes, *naming_notes, *pairing_notes, *design_notes(groups)),
    )


def _checked_share(name: str, value: float, low: float, high: float, example: str) -> float:
    if not (isinstance(value, numbers.Real) and low <= value <= high):
        raise bad_value(name, value, f"Give a share from {low} to {high}, such as {example}")
    return float(value)
