"""What the user can choose about a fit."""

from dataclasses import dataclass
from pathlib import Path

from gapmeter.core.arguments import check_positive
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.spelling import option
from gapmeter.playback.losses import LOSSES
from gapmeter.playback.options import BOTH, TORQUE
from gapmeter.sysid.budget import Budget
from gapmeter.sysid.choices import Choice


@dataclass(frozen=True)
class FitOptions:
    """Choices that free anything replace the default space, and switch term selection off."""

    choices: tuple[Choice, ...] = ()
    seed: int = 0
    search: bool = True
    polish: bool = True
    choose_model: bool = True
    loss: str | None = None
    norm: str = "l2"
    max_evaluations: int | None = None
    max_seconds: float | None = None
    checkpoint: Path | None = None
    resume: bool = False
    compiled: bool = True
    learn_residual: bool = False

    def __post_init__(self) -> None:
        check_positive("max_evaluations", self.max_evaluations)
        check_positive("max_seconds", self.max_seconds)
        if not (self.search or self.polish):
            both = f"{option('search', False)} and {option('polish', False)}"
            raise InputError(both, "leave nothing to do", "Drop one")
        if self.loss is not None and self.loss not in LOSSES:
            raise InputError(
                option("loss"), f"{self.loss!r} is not known", suggest(self.loss, LOSSES)
            )
        if self.resume and self.checkpoint is None:
            cure = f"Give the same {option('out')} as before"
            raise InputError(option("resume"), "has no checkpoint to read", cure)

    def check_signal(self, signal: str | None) -> None:
        asked = {
            option("loss", "delta"): self.loss == "delta",
            option("learn_residual"): self.learn_residual,
        }
        for name in (name for name in asked if asked[name] and signal in (TORQUE, BOTH)):
            raise InputError(
                name, "works on positions alone, and this fit is on torques", "Drop it"
            )

    def new_budget(self) -> Budget:
        return Budget(self.max_evaluations, self.max_seconds)

    @property
    def chooses_model(self) -> bool:
        return self.choose_model and self.polish and all(choice.fixed for choice in self.choices)
