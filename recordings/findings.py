"""Something wrong with a log, and what to do about it."""

from dataclasses import dataclass

KINDS = (
    "uncommanded",
    "command",
    "swapped",
    "sign",
    "offset",
    "units",
    "delay",
    "clock",
    "dropout",
    "stuck",
    "swing",
    "saturated",
    "unexcited",
)


@dataclass(frozen=True)
class Finding:
    """`stops` marks one that makes a gap meaningless. `runs` names those that show it."""

    kind: str
    channels: tuple[str, ...]
    message: str
    cure: str
    stops: bool = False
    runs: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.message}. {self.cure}"
