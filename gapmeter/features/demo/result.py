"""What the demo returns."""

from dataclasses import dataclass

from gapmeter.sysid.results import BeforeAfter, Fit


@dataclass(frozen=True)
class Demonstration:
    """`engines` has the holdout gap in each engine, under the parameters fitted in MuJoCo."""

    engines: dict[str, BeforeAfter]
    fit: Fit
    hidden: dict[str, float]
    synthetic: bool = True
