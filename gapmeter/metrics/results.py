"""What a gap measurement returns. A figure that does not exist is None.

Times are in seconds. `time` and `diverged_at` count from a run's first stamp, and T from the
start of a replay or window.
"""

from dataclasses import dataclass, field

from gapmeter.core.arrays import Floats
from gapmeter.core.spelling import Step
from gapmeter.metrics.clip import Clip
from gapmeter.playback.options import POSITION, TORQUE
from gapmeter.recordings.findings import Finding
from gapmeter.tasks.recorded_runs import Success

# With `base.position`, `base.rotation` and so on, the parts that a gap keeps apart.
JOINTS, SLIDERS = "joints", "sliders"
# The torques, where they are listed beside those parts.
EFFORT = "effort"


@dataclass(frozen=True)
class Worst:
    """Where Δ falls. `stale` marks a row that only repeats the one before while the robot moves."""

    run: str
    time: float
    joint: str
    stale: bool


@dataclass(frozen=True)
class Figures:
    """The gap over some joints of one unit.

    Attributes:
        delta: The largest norm of the error over all scored rows.
        p99: The 99th percentile of that norm, which a few bad rows cannot move.
        rmse: Pooled over all samples and joints. Likewise `mae`.
        time_to_tolerance: The least T at which Δ(T) passes the tolerance.
    """

    unit: str
    delta: float | None
    p99: float | None
    rmse: float | None
    mae: float | None
    worst: Worst | None
    time_to_tolerance: float | None
    diverged_at: float | None


@dataclass(frozen=True)
class JointGap:
    unit: str
    rmse: float | None
    max: float | None


@dataclass(frozen=True)
class BodyGap:
    """A floating body's distance (m) and geodesic angle (rad) from its measured pose."""

    position_delta: float | None
    position_rmse: float | None
    position_mae: float | None
    rotation_delta: float | None
    rotation_rmse: float | None
    rotation_mae: float | None


@dataclass(frozen=True)
class FrameGap:
    """A frame's distance and geodesic angle, between its measured and its simulated pose.

    Both poses follow from the joints' positions, and count from the base.
    """

    delta: float | None
    rmse: float | None
    rotation_delta: float | None
    rotation_rmse: float | None
    unit: str = "mm"
    rotation_unit: str = "rad"


@dataclass(frozen=True, eq=False)
class RunTraces:
    """The scored rows of one run: positions are (rows, joints)."""

    joints: tuple[str, ...]
    time: Floats
    measured: Floats
    simulated: Floats


@dataclass(frozen=True)
class RunGap(Figures):
    """`curve` is this run's Δ(T) at the horizons of the whole result's curve.

    `torque_driven` if its measured torque drove the replay, in place of commands.
    """

    name: str
    duration: float
    synthetic: bool
    curve: tuple[float | None, ...] = field(repr=False, metadata={"json": False})
    traces: RunTraces = field(repr=False, compare=False, metadata={"json": False})
    base: BodyGap | None = None
    torque_driven: bool = False

    @property
    def is_scored(self) -> bool:
        """False for a run that does not measure this part."""
        return self.delta is not None or self.diverged_at is not None


@dataclass(frozen=True)
class RunEffort:
    """`cutoff` is the filter's, in Hz. The `simulated` of its traces are the predicted torques."""

    name: str
    rmse: float
    cutoff: float
    traces: RunTraces = field(repr=False, compare=False, metadata={"json": False})


@dataclass(frozen=True)
class EffortGap:
    """The torques that the model needs for the measured motion, less the measured ones.

    Both are under the same `filter`. The figures are pooled over all samples and joints.
    """

    unit: str
    rmse: float
    mae: float
    max: float
    joints: dict[str, JointGap] = field(repr=False)
    runs: tuple[RunEffort, ...] = field(repr=False)
    filter: str = field(repr=False)


@dataclass(frozen=True)
class Curve:
    """Δ(T) at each horizon T: the largest over all runs and windows, and their median."""

    horizon: tuple[float, ...]
    delta: tuple[float | None, ...]
    median: tuple[float | None, ...]


@dataclass(frozen=True)
class Windows:
    """The distribution of Δ over windows, in which a diverged window counts as infinite."""

    length: float
    count: int
    diverged: int
    median: float | None
    p90: float | None
    max: float | None


@dataclass(frozen=True)
class Bound:
    """The next run's Δ is at most `delta`, with probability `coverage` or more.

    Attributes:
        delta: The `rank`-th smallest Δ of `runs` runs. None if they are too few, or if that run is
            among the `diverged`.
        whole_runs: Each run was scored to its own end, of which `horizon` is the latest.
        parts: The same for each of `sliders`, `base.position` and so on.
    """

    coverage: float
    delta: float | None
    unit: str
    horizon: float
    whole_runs: bool
    runs: int
    rank: int
    diverged: int
    more_runs_needed: int
    assumptions: tuple[str, ...] = field(repr=False)
    parts: dict[str, "Bound"] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Source:
    """The gap that one cause would give alone. `curve` is at the horizons of the gap's curve."""

    rmse: float | None
    delta: float | None
    curve: tuple[float | None, ...] = field(repr=False)


@dataclass(frozen=True)
class RepeatPair:
    """RMS differences of two runs: of their measurements, their targets and their replay errors."""

    original: str
    repeat: str
    raw: float
    targets: float
    net: float


@dataclass(frozen=True)
class OddStart:
    """A start state that the rows after it contradict."""

    run: str
    time: float


@dataclass(frozen=True)
class Sources:
    """Where a gap comes from. The sources need not add up to `total`.

    Attributes:
        main: "noise", "repeats", "start", "timestep" or "model".
        total: The gap on the `share` of the replayed time that the sources cover.
        repeats: One run's scatter, from `pairs`. None if no run repeats another.
        short_step_rmse: The gap at `short_step`, with `odd_starts` corrected.
        parts: The same for each of `sliders`, `base.position` and so on.
    """

    main: str
    unit: str
    total: Source
    noise: Source
    repeats: Source | None
    start: Source
    timestep: Source
    model: Source
    short_step: float
    short_step_rmse: float | None
    share: float
    pairs: tuple[RepeatPair, ...] = field(repr=False)
    odd_starts: tuple[OddStart, ...] = field(repr=False)
    parts: dict[str, "Sources"] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Suspect:
    """Kinds of parameter, and the `share` of the squared error that changing just those removed.

    That is measured on a sample of short windows. Each kind needed "more", "less" or "other".
    """

    kinds: dict[str, str]
    share: float


@dataclass(frozen=True)
class Gap(Figures):
    """The gap between some runs and their replays.

    Attributes:
        channels: The channels that the norm spans.
        options: The choices that the user made for the replay, by name.
        sliders: The figures in metres, when hinges and sliders are both scored.
        synthetic: True if any run came from a simulator instead of hardware.
        notes: Every assumption made and every oddity found on the way.
        findings: What the checks of `inspect` found in the runs.
        base: The free base's figures, if it was recorded. `bodies` has those of passive bodies.
        parts: The whole gap again for each of `sliders`, `base.position` and so on.
        bound: Of the `leading` gap. None on runs that a fit was trained on.
        sources: Of the `leading` gap, if asked for.
        start_share: At most this share of the squared error of the joints is due to the part of
            the windows' start states that the log lacks. None if it lacks none.
        signal: What was compared: "position", "torque" or "both". Under "torque", the measured
            torques drive the replay that the positions' figures are of.
        effort: The gap in torque, unless the signal is the position.
        frames: The gap of each link or site that was asked for.
        suspects: With the best first, if asked for and if there are joints to change.
        next_steps: What `gap` advises, with the most urgent first.
    """

    model: str
    simulator: str
    timestep: float
    horizon: float
    norm: str
    channels: tuple[str, ...] = field(repr=False)
    options: dict[str, object] = field(repr=False)
    tolerance: float | None
    joints: dict[str, JointGap] = field(repr=False)
    runs: tuple[RunGap, ...] = field(repr=False)
    curve: Curve = field(repr=False)
    windows: Windows | None
    sliders: Figures | None
    success: Success | None
    synthetic: bool
    notes: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    base: BodyGap | None = None
    bodies: dict[str, BodyGap] = field(default_factory=dict, repr=False)
    parts: dict[str, "Gap"] = field(default_factory=dict, repr=False, metadata={"json": False})
    bound: Bound | None = field(default=None, repr=False)
    sources: Sources | None = field(default=None, repr=False)
    clip: Clip | None = field(default=None, repr=False, compare=False, metadata={"json": False})
    signal: str = POSITION
    effort: EffortGap | None = None
    start_share: float | None = None
    frames: dict[str, FrameGap] = field(default_factory=dict, repr=False)
    suspects: tuple[Suspect, ...] | None = field(default=None, repr=False)
    next_steps: tuple[Step, ...] = field(default=(), repr=False, compare=False)

    @property
    def all_parts(self) -> dict[str, "Gap"]:
        """Everything that was scored, each in its own unit: the joints, and then `parts`."""
        return ({JOINTS: self} if self.channels or not self.parts else {}) | self.parts

    @property
    def leading(self) -> "Gap":
        return next(iter(self.all_parts.values()))

    @property
    def main(self) -> "Gap | EffortGap":
        """The figures of what was compared first of all, and what a fit is judged by."""
        return self.effort if self.effort and self.signal == TORQUE else self.leading
