"""Barkour scores as sentences and tables."""

from gapmeter.core.names import count, listing
from gapmeter.features.barkour.result import BarkourRuns, BarkourTrial
from gapmeter.features.gap.report import engine_name
from gapmeter.report.tables import TextTable
from gapmeter.tasks.barkour import BarkourScore
from gapmeter.tasks.barkour_course import OBSTACLES

_MAX_ROWS = 60


def verdict(result: BarkourScore | BarkourRuns) -> str:
    if isinstance(result, BarkourScore):
        ending = f"in {result.run_seconds:.2f} s" if result.finished else "and does not finish"
        return (
            f"The {'simulated ' * result.simulated}run {result.name} scores {result.score:.3f} on "
            f"the Barkour course: it does {result.obstacles_done} of {len(OBSTACLES)} obstacles "
            f"{ending}.{_if_cleared(result)}"
        )
    scores = ", ".join(
        f"{case.score:.2f} in {engine_name(case.simulator)}" for case in result.cases
    )
    runs = result.cases[0].runs
    means = f", as the mean of {count(runs, 'run')}" * (runs > 1)
    return f"On the simulated Barkour course, {result.policy} scores {scores}{means}."


def facts(result: BarkourScore | BarkourRuns) -> list[str]:
    return _score_facts(result) if isinstance(result, BarkourScore) else _run_facts(result)


def tables(result: BarkourScore | BarkourRuns) -> list[TextTable]:
    if isinstance(result, BarkourScore):
        return [_obstacle_table(result)]
    return [_engine_table(result), _trial_table(result)]


def _if_cleared(result: BarkourScore) -> str:
    if result.score_if_cleared is None:
        return ""
    return (
        f" If it never touched the jump board, it scores {result.score_if_cleared:.3f}: "
        "say so with --untouched, or in a column `touched`."
    )


def _score_facts(result: BarkourScore) -> list[str]:
    if result.finished:
        time = f"{result.excess_seconds:.2f} s over the {result.allotted_seconds:.2f} s allotted"
    else:
        time = f"the flat {result.excess_seconds:g} s of an unfinished run"
    missed = count(len(OBSTACLES) - result.obstacles_done, "obstacle")
    return [
        f"From 1, it loses {result.time_penalty:.3f} for {time}, and "
        f"{result.obstacle_penalty:.1f} for {missed} not done.",
        f"It passes {result.gates_passed} of {result.gates} gates.",
    ]


def _run_facts(result: BarkourRuns) -> list[str]:
    lines = [f"A navigator that knows the true pose asks it for up to {result.speed:g} m/s."]
    never = [
        own.title
        for name, own in OBSTACLES.items()
        if name not in result.skipped and not any(case.done[name] for case in result.cases)
    ]
    if never:
        lines.append(f"Done in no run: {listing(never, 5)}.")
    if result.skipped:
        lines.append(f"Skipped: {listing(OBSTACLES[name].title for name in result.skipped)}.")
    return lines


def _obstacle_table(result: BarkourScore) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            OBSTACLES[name].title,
            f"{len(own.passed_at)} of {own.gates}",
            f"{own.passed_at[-1]:.2f} s" if own.passed_at else "–",
            "done" if own.done else f"not done: {own.failure}",
        )
        for name, own in result.obstacles.items()
    ]
    return TextTable("", ("obstacle", "gates", "last at", "outcome"), rows, range(1, 3))


def _engine_table(result: BarkourRuns) -> TextTable:
    titles = [own.title for own in OBSTACLES.values()]
    header = "engine", "mean score", "worst", "best", *titles, "falls"
    rows: list[tuple[str, ...]] = [
        (
            engine_name(case.simulator),
            *(f"{score:.3f}" for score in (case.score, case.worst, case.best)),
            *(f"{number} of {case.runs}" for number in (*case.done.values(), case.falls)),
        )
        for case in result.cases
    ]
    return TextTable("", header, rows, range(1, len(header)))


def _trial_table(result: BarkourRuns) -> TextTable:
    most = max(_MAX_ROWS // len(result.cases), 1)
    rows: list[tuple[str, ...]] = [
        (
            engine_name(case.simulator),
            str(trial.number),
            f"{trial.result.score:.3f}",
            f"{trial.result.ended_at:.1f} s",
            trial.ending,
            _not_done(trial, result.skipped),
        )
        for case in result.cases
        for trial in case.trials[:most]
    ]
    title = "By run" if result.cases[0].runs <= most else f"The first {most} runs"
    header = "engine", "run", "score", "lasted", "ending", "not done"
    return TextTable(title, header, rows, range(1, 4))


def _not_done(trial: BarkourTrial, skipped: tuple[str, ...]) -> str:
    reasons = dict.fromkeys(trial.gave_up, " (stuck)") | dict.fromkeys(skipped, " (skipped)")
    return ", ".join(
        OBSTACLES[name].title + reasons.get(name, " (touched)" * ("touched" in own.failure))
        for name, own in trial.result.obstacles.items()
        if own.failure
    )
