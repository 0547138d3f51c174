"""Success rates of real runs and of their replays."""

from dataclasses import dataclass

from gapmeter.core.arrays import Floats
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.simulated_runs import named_channels, simulate_runs
from gapmeter.tasks.intervals import Rate, wilson_rate
from gapmeter.tasks.judge import first_failure
from gapmeter.tasks.signals import Signals
from gapmeter.tasks.task import Task


@dataclass(frozen=True)
class RunOutcome:
    name: str
    real: bool
    simulated: bool
    real_failure: str | None
    simulated_failure: str | None


@dataclass(frozen=True)
class Success:
    """`agreement` counts the runs whose replay has the real run's outcome."""

    task: str
    real: Rate
    simulated: Rate
    agreement: Rate
    runs: tuple[RunOutcome, ...]


def judge_runs(task: Task, replayer: Replayer, vector: Floats, timestep: float) -> Success:
    """Replays are judged whole: a restart from a measured state would do the task for them."""
    mechanism, runs = replayer.mechanism, replayer.runs
    recorded = [
        Signals(
            task, mechanism, named_channels(mechanism, run.channels, run.bodies), run.recording.name
        )
        for run in runs
    ]
    # The real runs go first, so that a mistake in the task shows before any simulation.
    real_failures = [
        run.recording.aborted or first_failure(task, real, real, run.stamps)
        for real, run in zip(recorded, runs, strict=True)
    ]
    outcomes = []
    for index, (replay, diverged_after) in enumerate(simulate_runs(replayer, vector, timestep)):
        failure: str | None
        if diverged_after is not None:
            failure = f"diverged at {diverged_after:.4g} s"
        elif replay.aborted:
            failure = "only the part before the real run was aborted can be replayed"
        else:
            signals = Signals(task, mechanism, replay.channels, replay.name)
            failure = first_failure(task, signals, recorded[index], runs[index].stamps)
        real_failure = real_failures[index]
        outcomes.append(
            RunOutcome(replay.name, real_failure is None, failure is None, real_failure, failure)
        )
    return Success(
        task=task.name,
        real=wilson_rate([outcome.real for outcome in outcomes]),
        simulated=wilson_rate([outcome.simulated for outcome in outcomes]),
        agreement=wilson_rate([outcome.real == outcome.simulated for outcome in outcomes]),
        runs=tuple(outcomes),
    )
