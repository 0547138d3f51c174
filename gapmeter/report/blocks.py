"""What a report is made of. All text is plain text: no renderer reads it as markup."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from gapmeter.core.spelling import Step

# A notebook shows what a page does.
Medium = Literal["terminal", "page"]


@dataclass(frozen=True)
class Block:
    """`only` keeps a block to one medium. An empty block is left out of both."""

    only: Medium | None = field(default=None, kw_only=True)

    @property
    def is_empty(self) -> bool:
        return False


@dataclass(frozen=True)
class Text(Block):
    """A paragraph. Code keeps its lines and spaces."""

    text: str
    is_code: bool = False


@dataclass(frozen=True)
class Bullets(Block):
    points: Sequence[str]

    @property
    def is_empty(self) -> bool:
        return not self.points


@dataclass(frozen=True)
class Alert(Block):
    """A warning or an error that stands out, with a few lines under its heading."""

    heading: str
    lines: Sequence[str]
    is_error: bool


@dataclass(frozen=True)
class Table(Block):
    """`numeric` lists the columns that align to the right."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: range = range(0)

    @property
    def is_empty(self) -> bool:
        return not self.rows


@dataclass(frozen=True)
class Plot(Block):
    """Only a page calls `draw`, so the terminal never waits for Matplotlib.

    A folded plot opens on a click.
    """

    caption: str
    draw: Callable[[], bytes]
    folded: bool = False
    only: Medium | None = field(default="page", kw_only=True)


@dataclass(frozen=True)
class View(Plot):
    """What `viewer/` draws from `data`. In a notebook or without scripts, it is a plain plot."""

    data: Callable[[], Mapping[str, object]] = field(kw_only=True)


@dataclass(frozen=True)
class Section(Block):
    """A page shows the heading and the explanation. The terminal shows only the blocks."""

    heading: str
    blocks: Sequence[Block | None]
    explanation: str = ""

    @property
    def is_empty(self) -> bool:
        return not self.blocks


@dataclass(frozen=True)
class Report:
    """A result as people read it.

    Attributes:
        title: The kind of result, for a page's title.
        verdict: The answer, in a sentence or two. `facts` are the sentences behind it.
        blocks: The details. None stands for a block that does not apply.
        notes: What was assumed or found on the way.
        synthetic: Whether a page is marked as resting on data from a simulator.
        settings: What a page lists to reproduce the result, with the versions of `packages`.
        answers: Sentences by the question that they answer. With the `steps` to take next, they
            come straight after the verdict, and must fit on the first screen.
    """

    title: str
    verdict: str
    facts: Sequence[str] = ()
    blocks: Sequence[Block | None] = ()
    notes: Sequence[str] = ()
    synthetic: bool = False
    settings: Mapping[str, object] = field(default_factory=dict)
    packages: Sequence[str] = ()
    answers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    steps: Sequence[Step] = ()


def shown_in(medium: Medium, blocks: Iterable[Block | None]) -> list[Block]:
    """Leaves out what is for the other medium, and then whatever is empty."""
    own = (block for block in blocks if block and block.only in (None, medium))
    pruned = (
        replace(block, blocks=shown_in(medium, block.blocks))
        if isinstance(block, Section)
        else block
        for block in own
    )
    return [block for block in pruned if not block.is_empty]
