"""What `excite` returns."""

from dataclasses import dataclass, field

from gapmeter.features.excite.dry_run import DryRun
from gapmeter.recordings.recording import Recording


@dataclass(frozen=True)
class Excitation:
    """A plan, ready for `record`, and how it fared in simulation.

    Attributes:
        errors: If optimised: each parameter's predicted error, as a share of a chirp's.
    """

    kind: str
    dry_run: DryRun
    errors: dict[str, float]
    plan: Recording = field(metadata={"json": False}, repr=False)
