"""The report of a Barkour score, or of a policy's runs round the course."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from gapmeter.core.names import count, listing
from gapmeter.core.spelling import in_a_shell, option
from gapmeter.features.barkour.plots import course_plot
from gapmeter.features.barkour.result import BarkourRuns, BarkourTrial
from gapmeter.features.trials.view import trial_take
from gapmeter.report.blocks import Plot, Report, Section, Table, View
from gapmeter.report.viewer.block import view
from gapmeter.report.viewer.takes import Take
from gapmeter.report.wording import engine_name
from gapmeter.tasks.barkour import BarkourScore
from gapmeter.tasks.barkour_course import JUMP, OBSTACLES

_MAX_ROWS = 60
_RULES = (
    "A score starts at 1. It loses 0.1 for each obstacle not done, and 0.01 for each second beyond "
    "the time allotted to those that were. A run that does not stay 5 s on the end table loses a "
    "flat 0.5 for its time."
)


def report(result: BarkourScore | BarkourRuns) -> Report:
    return _score_report(result) if isinstance(result, BarkourScore) else _runs_report(result)


def _score_report(result: BarkourScore) -> Report:
    ending = f"in {result.run_seconds:.2f} s" if result.finished else "and does not finish"
    verdict = (
        f"The {'simulated ' * result.simulated}run {result.name} scores {result.score:.3f} on "
        f"the Barkour course: it does {result.obstacles_done} of {len(OBSTACLES)} obstacles "
        f"{ending}.{_if_cleared(result)}"
    )
    plot = Plot("The base's path", partial(course_plot, result))
    return Report(
        "Barkour report",
        verdict,
        _score_facts(result),
        [_obstacle_table(result), Section("The course", [plot], _RULES)],
        result.notes,
        synthetic=result.simulated,
        settings={"run": result.name},
    )


def _runs_report(result: BarkourRuns) -> Report:
    scores = ", ".join(
        f"{case.score:.2f} in {engine_name(case.simulator)}" for case in result.cases
    )
    runs = result.cases[0].runs
    means = f", as the mean of {count(runs, 'run')}" if runs > 1 else ""
    caption = "Gates and obstacles are coloured for each engine's median run"
    details = [Plot(caption, partial(course_plot, result)), _trial_table(result)]
    return Report(
        "Barkour report",
        f"On the simulated Barkour course, {result.policy} scores {scores}{means}.",
        _run_facts(result),
        [
            _engine_table(result),
            Section("The course", details, _RULES),
            Section("Watch a run", [_view(result)]),
        ],
        result.notes,
        synthetic=True,
        settings={"model": result.model, "seed": result.seed},
    )


def _view(result: BarkourRuns) -> View | None:
    """Each engine's worst run and its best. One opens where the navigator first gave up."""
    if (mechanism := result.mechanism) is None:
        return None
    shown: dict[str, BarkourTrial] = {}
    for case, pick in product(result.cases, (min, max)):
        trial = pick(case.trials, key=lambda own: own.result.score)
        outcome = f"scores {trial.result.score:.3f}, {trial.ending}"
        shown[f"{engine_name(case.simulator)}, run {trial.number}: {outcome}"] = trial

    def takes() -> Iterator[Take]:
        for name, trial in shown.items():
            stuck = None if trial.fell else min(trial.gave_up.values(), default=None)
            event = "fall" if trial.fell else "end" if stuck is None else "stuck"
            yield trial_take(mechanism, trial.recording, name, stuck, event)

    return view(next(iter(shown)), mechanism, takes)


def _if_cleared(result: BarkourScore) -> str:
    if result.score_if_cleared is None:
        return ""
    untouched = option("untouched") if in_a_shell() else option("touched", False)
    return (
        f" If it never touched the jump board, it scores {result.score_if_cleared:.3f}: "
        f"say so with {untouched}, or in a column `touched`."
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


def _obstacle_table(result: BarkourScore) -> Table:
    rows = [
        (
            OBSTACLES[name].title,
            f"{len(own.passed_at)} of {own.gates}",
            f"{own.passed_at[-1]:.2f} s" if own.passed_at else "–",
            "done" if own.done else f"not done: {own.failure}",
        )
        for name, own in result.obstacles.items()
    ]
    return Table("", ("obstacle", "gates", "last at", "outcome"), rows, range(1, 3))


def _engine_table(result: BarkourRuns) -> Table:
    titles = [own.title for own in OBSTACLES.values()]
    header = "engine", "mean score", "worst", "best", *titles, "falls"
    rows = [
        (
            engine_name(case.simulator),
            *(f"{score:.3f}" for score in (case.score, case.worst, case.best)),
            *(f"{number} of {case.runs}" for number in (*case.done.values(), case.falls)),
        )
        for case in result.cases
    ]
    return Table("", header, rows, range(1, len(header)))


def _trial_table(result: BarkourRuns) -> Table:
    limit = max(_MAX_ROWS // len(result.cases), 1)
    rows = [
        (
            engine_name(case.simulator),
            str(trial.number),
            f"{trial.result.score:.3f}",
            f"{trial.result.ended_at:.1f} s",
            trial.ending,
            _not_done(trial, result.skipped),
        )
        for case in result.cases
        for trial in case.trials[:limit]
    ]
    title = "By run" if result.cases[0].runs <= limit else f"The first {limit} runs"
    header = "engine", "run", "score", "lasted", "ending", "not done"
    return Table(title, header, rows, range(1, 4))


def _not_done(trial: BarkourTrial, skipped: tuple[str, ...]) -> str:
    reasons = {JUMP: " (touched)"} if trial.result.touched else {}
    reasons |= dict.fromkeys(trial.gave_up, " (stuck)") | dict.fromkeys(skipped, " (skipped)")
    return ", ".join(
        OBSTACLES[name].title + reasons.get(name, "")
        for name, own in trial.result.obstacles.items()
        if own.failure
    )
