"""Runs that are read, kept apart from the holdout and checked, ready to be replayed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self, TypeVar

from gapmeter.features.inputs import Globs, as_globs, load_runs
from gapmeter.playback.aligned_run import require_measurements
from gapmeter.playback.fit_transfer import given_gains, restore
from gapmeter.playback.following import of_interest
from gapmeter.playback.hanging import marked_as_hung
from gapmeter.playback.joint_channels import where
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.playback.torque.drive import WINDOW_SECONDS, is_torque_driven
from gapmeter.recordings.findings import Finding
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import Runs
from gapmeter.simulators.kinematics import robot_shapes
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.choices import Choice
from gapmeter.sysid.gain_guess import with_guessed_gains
from gapmeter.sysid.payload.constants import weighed_link
from gapmeter.sysid.splits import keep_apart, split_holdout
from gapmeter.sysid.windows import SHORT_WINDOW
from gapmeter.validation.efforts import Given
from gapmeter.validation.gate import as_notes, require_valid_runs
from gapmeter.validation.signal import with_signal
from gapmeter.validation.stamps import even_stamp_notes


class _HasNotes(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def notes(self) -> tuple[str, ...]: ...


Result = TypeVar("Result", bound=_HasNotes)


@dataclass(frozen=True)
class CheckedRuns:
    """The robot has its base as the runs need it, and the gains that `parameters` were fitted with.

    Attributes:
        set_aside: In words, the holdout that `split` took from the training runs.
    """

    robot: Robot
    parameters: Parameters
    train: list[Recording]
    holdout: list[Recording]
    options: ReplayOptions
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    set_aside: str | None = None

    def split(self, sim: str) -> Self | None:
        """Take a holdout from the training runs. None if they are too few and too short."""
        with Replayer(self.robot, self.train, replace(self.options, sim=sim)) as whole:
            split = split_holdout(whole)
        if split is None:
            return None
        parts = replace(self, train=split.train, holdout=split.holdout, options=split.options)
        return replace(parts, set_aside=split.description)

    def for_fit(self) -> Self:
        """With a first guess at the gains that nothing gives, and without a learned residual.

        That belongs to the very values that it was trained on.
        """
        parameters, notes = replace(self.parameters, learned_residual={}), self.notes
        if self.parameters.learned_residual:
            notes += (f"the learned residual of {parameters.source} is left out of a new fit",)
        robot = with_guessed_gains(
            self.robot, parameters, self.train, self.options, not self.holdout
        )
        return replace(self, robot=robot, parameters=parameters, notes=notes).before_it_falls()

    def before_it_falls(self) -> Self:
        """In windows, if it walks. With no policy to balance it, any model of it soon falls."""
        options, mechanism = self.options, self.robot.mechanism
        is_cut = options.window or options.horizon or self.robot.starts_at_impact
        if is_cut or not (robot_shapes(mechanism) and mechanism.joints):
            return self
        return replace(self, options=replace(options, window=SHORT_WINDOW))

    @contextmanager
    def replayers(self) -> Iterator[tuple[Replayer, Replayer | None]]:
        """Replayers of the training runs, and of the holdout if there is one."""
        with ExitStack() as stack:

            def opened(runs: list[Recording]) -> Replayer:
                return stack.enter_context(Replayer(self.robot, runs, self.options))

            yield opened(self.train), opened(self.holdout) if self.holdout else None

    def annotated(self, result: Result) -> Result:
        """The result, with the notes and findings on the runs."""
        return replace(result, notes=(*result.notes, *self.notes), findings=self.findings)


def load_checked_runs(
    robot: Robot,
    parameters: Parameters,
    runs: Runs,
    holdout: Runs | None,
    options: ReplayOptions,
    allow: Globs,
    choices: Sequence[Choice] | None = None,
) -> CheckedRuns:
    held_out = load_runs(holdout, robot=robot) if holdout else []
    train = load_runs(runs, robot=robot)
    return checked_runs(robot, parameters, train, held_out, options, allow, choices)


def checked_runs(
    robot: Robot,
    parameters: Parameters,
    train: list[Recording],
    held_out: list[Recording],
    options: ReplayOptions,
    allow: Globs,
    choices: Sequence[Choice] | None = None,
) -> CheckedRuns:
    """Either list may be empty, as for an export. `choices` are those of a fit that follows."""
    marked = marked_as_hung([*train, *held_out], robot, options.hung)
    train, held_out = marked[: len(train)], marked[len(train) :]
    if robot.base == "free" and marked and all(map(robot.is_hung, marked)):
        robot = robot.with_base("fixed")  # As every engine can run it, and faster.
    train, split_notes = keep_apart(train, held_out) if train else ([], [])
    every_run = [*train, *held_out]
    robot = robot.for_runs(every_run) if every_run else robot
    for run in every_run:
        require_measurements(run, robot.mechanism)  # A finding would hide this plainer fault.
    options = with_signal(every_run, robot, options)
    if any(is_torque_driven(of_interest(run, robot), options) for run in every_run):
        options = replace(options, window=options.window or options.horizon or WINDOW_SECONDS)
    told = given_gains(robot, every_run, options.kp, options.kd)
    robot, parameters, fit_notes = restore(robot, parameters, told)
    given = Given(parameters, frozenset() if choices is None else _freed(robot, choices, train))
    findings, usable = require_valid_runs(every_run, robot, options, as_globs(allow), given)
    train, held_out = usable[: len(train)], usable[len(train) :]
    notes = (*fit_notes, *split_notes, *as_notes(findings, len(every_run)))
    if robot.hung and robot.base == "free" and not any(map(robot.is_hung, marked)):
        notes += ("no run matches `hung` of robot.toml, so all are replayed on the ground",)
    if not robot.mapping.rate:
        notes += tuple(dict.fromkeys(note for run in every_run for note in even_stamp_notes(run)))
    return CheckedRuns(robot, parameters, train, held_out, options, findings, notes)


def _freed(robot: Robot, choices: Sequence[Choice], train: list[Recording]) -> frozenset[int]:
    places: dict[bool, set[int]] = {True: set(), False: set()}
    for choice in choices:
        places[choice.fixed].update(robot.layout.matching(choice.pattern, choice.where))
    conditioned = [robot.conditioned_values(run.conditions, where(run)) for run in train]
    if not places[False] and weighed_link(robot.layout, conditioned) is not None:
        places[False].update(robot.layout.of_kind["effort_scale"])  # A default fit finds these.
    return frozenset(places[False] - places[True])
