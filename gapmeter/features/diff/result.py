"""What `diff` returns."""

from dataclasses import dataclass, field

UNCHANGED, CHANGED, UNCLEAR = "unchanged", "changed", "unclear"
EXIT_CODES = {UNCHANGED: 0, CHANGED: 1, UNCLEAR: 3}
# The chance that any value is flagged on a robot that did not change.
FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Reading:
    """One fit's value and 95% interval. An end that its runs do not place is None."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class ValueDiff:
    """One parameter in both fits. `old` or `new` is None if that fit says nothing of it.

    Attributes:
        margin: The difference that chance and the choice of terms could explain. None if the
            intervals set no limit to that, so that the value was not compared.
        unseen: A true change of this size is flagged nine times in ten. A smaller one may not be.
        moved: Whether the values differ by more than the margin.
    """

    old: Reading | None
    new: Reading | None
    unit: str
    margin: float | None
    unseen: float | None
    moved: bool


@dataclass(frozen=True)
class Side:
    """One of the two fits. What its files do not say is None.

    Attributes:
        own_terms: Those that it has and the other fit lacks.
        lacks_physics: Whether its own report says so.
    """

    name: str
    simulator: str | None
    timestep: float | None
    runs: int | None
    synthetic: bool
    own_terms: tuple[str, ...]
    lacks_physics: bool = False


@dataclass(frozen=True)
class FitDiff:
    """Two fits of one robot, side by side.

    Attributes:
        verdict: "changed", "unchanged" as far as the runs can show, or "unclear".
        moved: The names of the values that differ by more than their margins, the clearest first.
        obstacles: Why the values may differ even if the robot does not. Any makes it "unclear".
        unjudged: The terms that only one fit has, and that the other has no interval for or may
            have replaced by one of its own. They make it "unclear" too.
        parameters: By name, or by glob if several share a value in both fits.
    """

    verdict: str
    moved: tuple[str, ...]
    obstacles: tuple[str, ...]
    unjudged: tuple[str, ...]
    old: Side
    new: Side
    parameters: dict[str, ValueDiff] = field(repr=False)
