"""What a fit returns."""

import math
from dataclasses import dataclass, field

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.spelling import Step
from gapmeter.metrics.results import Gap
from gapmeter.recordings.findings import Finding
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.intervals import Intervals


@dataclass(frozen=True)
class FittedParameter:
    """One parameter's value, and what the search found out about it.

    Attributes:
        low: With `high`, its 95% interval. The range searched if it is not identifiable, and None
            if there was too little data or budget to tell.
        identifiable: Whether the runs determine it.
        start: Its value before the fit.
        bounds: The range searched.
        on_bound: "low" or "high" if it ended there, so that the data did not place it.
        no_effect: It changes nothing in these runs, and keeps its start value. None if untested.
        tied_as: The glob under which it shares one value with others.
    """

    value: float
    low: float | None
    high: float | None
    identifiable: bool | None
    start: float
    unit: str
    bounds: tuple[float, float]
    on_bound: str | None
    no_effect: bool | None
    tied_as: str | None


@dataclass(frozen=True)
class TermTrial:
    """The validation loss without and with a term.

    All else is as in the final model. `after` is None if the term did not help, or if it was
    `unstable`: it needs values that no time step can carry.
    """

    term: str
    parameters: tuple[str, ...]
    before: float
    after: float | None
    kept: bool
    unstable: bool = False


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """For the dimensions of a search space that are in `free`, in that order.

    Attributes:
        half_width: Of the 95% interval, in each dimension's own unit. NaN if unknown.
        covariance: Each dimension may be on a scale of its own.
        inseparable: Groups of dimensions that trade off with no change in the replay.
        spreads: Matrices whose largest quadratic form is the squared half width of a weighted sum.
    """

    free: list[int]
    half_width: Floats
    covariance: Floats
    inseparable: list[list[int]]
    spreads: Floats | None = None
    degrees_of_freedom: float = math.inf

    @property
    def correlation(self) -> Floats:
        deviation = np.sqrt(np.maximum(self.covariance.diagonal(), 1e-300))
        correlation: Floats = self.covariance / np.outer(deviation, deviation)
        return correlation

    def is_separable(self, dimension: int) -> bool:
        return not any(dimension in group for group in self.inseparable)


@dataclass(frozen=True)
class Correlation:
    first: str
    second: str
    value: float


@dataclass(frozen=True)
class Inseparable:
    """Parameters of which the runs determine only a combination."""

    parameters: tuple[str, ...]
    advice: str


@dataclass(frozen=True)
class BaseParameter:
    """A sum of parameters that moves the torques, as none of them does alone.

    Attributes:
        name: That of the first of them. `combination` has the factor of each.
        half_width: Of the 95% interval that the runs alone give it, with no prior. None if it
            changes no torque of theirs.
        excited: Whether that uncertainty would change the torques of other motions by less than the
            error that the fit left.
    """

    name: str
    combination: dict[str, float]
    unit: str
    start: float
    value: float
    half_width: float | None
    excited: bool


@dataclass(frozen=True)
class BaseParameters:
    """All that any motion could show of this robot.

    Attributes:
        inertial: How many of the `count` are led by a link's mass or inertia.
        excited: How many the runs excited well.
        condition: The condition number of the runs' regressor, with its columns scaled alike. None
            if it is singular.
    """

    count: int
    inertial: int
    excited: int
    condition: float | None
    parameters: tuple[BaseParameter, ...] = field(repr=False)


@dataclass(frozen=True)
class Band:
    """The RMS error between two frequencies in Hz, or between two joint speeds."""

    low: float
    high: float
    rms: float


@dataclass(frozen=True)
class JointResidual:
    """`noise` is the part of the error that changes from row to row; `motion` the RMS travel."""

    rmse: float
    noise: float
    motion: float
    by_frequency: tuple[Band, ...]


@dataclass(frozen=True)
class Residuals:
    """The error left on the train runs. `structured` if far above noise and not negligible."""

    joints: dict[str, JointResidual]
    by_frequency: tuple[Band, ...]
    by_speed: tuple[Band, ...]
    noise: float
    motion: float
    structured: bool


@dataclass(frozen=True)
class Change:
    """A way in which the robot differs from the start, and the parameters that clearly moved.

    The validation losses are the evidence. They are None if the fit did not select its terms.
    """

    term: str
    parameters: tuple[str, ...]
    loss_without: float | None
    loss_with: float | None


@dataclass(frozen=True)
class Outlier:
    """A parameter that is unlike those of like parts, whose median is `usual`."""

    parameter: str
    value: float
    mates: tuple[str, ...]
    usual: float


@dataclass(frozen=True)
class NextMotion:
    """What to record next.

    Attributes:
        reason: The joints stood "still" or got "worse", the parameters are "vague", or the base
            parameters were "unexcited".
        command: The `excite` command that plans it, for a shell or for Python.
    """

    reason: str
    parameters: tuple[str, ...]
    joints: tuple[str, ...]
    command: str | None = None


@dataclass(frozen=True)
class Verdict:
    """What a fit says of the robot.

    Attributes:
        changes: With the best evidence first. Empty if the runs show no difference.
        worse_joints: Those whose RMSE rose, on the holdout if there is one.
        missing_physics: What the error that is left looks like, if it is far above the noise.
        is_provisional: Whether the budget ran out, so that the changes may be the wrong ones.
    """

    changes: tuple[Change, ...] = ()
    outliers: tuple[Outlier, ...] = ()
    worse_joints: tuple[str, ...] = ()
    missing_physics: str | None = None
    next_motion: NextMotion | None = None
    is_provisional: bool = False


@dataclass(frozen=True)
class FittedGain:
    """In SI. `low` and `high` are its 95% interval, or None if the runs do not determine it."""

    value: float
    low: float | None
    high: float | None
    unit: str


@dataclass(frozen=True)
class JointGains:
    """`kp` or `kd` is None if it was given. `total_damping` is kd plus the joint's damping."""

    kp: FittedGain | None
    kd: FittedGain | None
    total_damping: FittedGain


@dataclass(frozen=True)
class TargetBaseline:
    """The RMSE of "position equals target", and the model's on the same rows and joints."""

    rmse: float
    before: float | None
    after: float | None
    unit: str


@dataclass(frozen=True)
class BeforeAfter:
    """`baseline` is there if the gains were unknown."""

    before: Gap
    after: Gap
    baseline: TargetBaseline | None = None


@dataclass(frozen=True)
class LearnedJoint:
    """The bound of one joint's network, and RMS torques in a sample of the train runs.

    Attributes:
        torque: What the network adds. `friction` is its change of the dry friction.
        motor_torque: The motor's own, to compare those with.
    """

    unit: str
    limit: float
    torque: float
    friction: float
    motor_torque: float


@dataclass(frozen=True)
class LearnedResidual:
    """Whether networks on top of the physical fit were kept, and what they gain.

    Attributes:
        reason: Why they were not: too little "gain", an "uneven" one that some fold lost by, none
            in the named "engine", too "short" a run, no "budget" left, or "nothing" to learn from.
        validation_without: The RMSE of the physical fit on the train runs, and `validation_with`
            that of networks which were each trained on other runs than they replay.
        train: The gap without them (`before`) and with them (`after`).
        holdout: Likewise, if they were kept and a holdout was given. It decides nothing.
    """

    kept: bool
    reason: str | None
    validation_without: float | None = None
    validation_with: float | None = None
    joints: dict[str, LearnedJoint] = field(default_factory=dict, repr=False)
    train: BeforeAfter | None = field(default=None, repr=False)
    holdout: BeforeAfter | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Fit:
    """Fitted parameters, and the gap before and after on the train and holdout runs.

    Attributes:
        set_aside: What the fit held out by itself, if no holdout was given. The holdout figures are
            then those of the fit on the rest, before the refit on everything.
        params: What `params.toml` holds, ready to pass to `gap`.
        terms: The further terms that model selection tried.
        correlations: The strongest between fitted parameters.
        improved: False if nothing beat the start, which is then what is returned. A start outside
            the user's bounds or ties is never returned.
        searched_in: The engines that the search ran in. The last gave the intervals.
        evaluations: Candidates scored during the search.
        learned_residual: Only if one was asked for. If it was kept, `params` holds it. All the
            other fields, the gaps too, are those of the physical fit alone.
        gains: By joint, the gains that nothing stated, as the fit found them.
        base_parameters: Only if torques were fitted.
        next_steps: What `fit` advises, with the most urgent first.
        intervals: What `intervals.toml` holds, for `diff`. Its own attributes are not public.
    """

    train: BeforeAfter = field(repr=False)
    holdout: BeforeAfter | None = field(repr=False)
    set_aside: str | None
    parameters: dict[str, FittedParameter] = field(repr=False)
    params: Parameters = field(metadata={"json": False})
    terms: tuple[TermTrial, ...] = field(repr=False)
    correlations: tuple[Correlation, ...] = field(repr=False)
    inseparable: tuple[Inseparable, ...]
    residuals: Residuals | None = field(repr=False)
    improved: bool
    loss: str
    seed: int
    searched_in: tuple[str, ...]
    evaluations: int
    elapsed: float
    notes: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    verdict: Verdict = field(default_factory=Verdict)
    learned_residual: LearnedResidual | None = None
    gains: dict[str, JointGains] = field(default_factory=dict, repr=False)
    base_parameters: BaseParameters | None = None
    next_steps: tuple[Step, ...] = field(default=(), repr=False, compare=False)
    intervals: Intervals | None = field(default=None, repr=False, metadata={"json": False})
