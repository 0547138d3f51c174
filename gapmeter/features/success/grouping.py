"""Outcomes by policy and source, under one spelling of each name and in a fixed order."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.features.success.result import REAL, _natural, source_order
from gapmeter.features.success.rows import Outcome

MAX_POLICIES, MAX_SOURCES = 500, 50
_REAL = re.compile(
    r"(?:(?:real|physical)[ _-]?)?(?:robot|hardware|hw)|real(?:[ _-]?world)?|physical"
)
_HARDWARE = re.compile(r"\breal|hardware|\brobot$|physical|^hw$")

# By policy, then by source with "real" first.
Groups = dict[str, dict[str, list[Outcome]]]


def group_outcomes(outcomes: Sequence[Outcome]) -> tuple[Groups, list[str]]:
    policies, notes = _spellings((row.policy for row in outcomes), "policy", MAX_POLICIES)
    sources = _spellings((row.source for row in outcomes), "source", MAX_SOURCES)[0]
    sources |= {name: REAL for name in sources if _REAL.fullmatch(name.casefold())}
    groups: Groups = defaultdict(lambda: defaultdict(list))
    for row in outcomes:
        groups[policies[row.policy]][sources[row.source]].append(row)
    for name in sorted(set(sources.values()) - {REAL}):
        folded = name.casefold()
        if _HARDWARE.search(folded) or difflib.get_close_matches(folded, [REAL], cutoff=0.75):
            cure = "Call it 'real' if it is the robot, and otherwise by its simulator's name"
            raise InputError("outcomes", f"source {name!r} could be a robot or a simulator", cure)
    return {
        policy: {name: groups[policy][name] for name in sorted(groups[policy], key=source_order)}
        for policy in sorted(groups, key=_natural)
    }, notes


def _spellings(names: Iterable[str], kind: str, most: int) -> tuple[dict[str, str], list[str]]:
    """Names that differ only in letter case all take the commonest of them."""
    counts = Counter(names)
    alike = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        alike[name.casefold()].append(name)
    if len(alike) > most:
        problem = f"{len(alike):,} names under {kind} are over the limit of {most}"
        raise InputError("outcomes", problem, f"Check that the column names a {kind}, not a trial")
    notes = [f"{listing(same)} are taken as one {kind}" for same in alike.values() if len(same) > 1]
    return {name: alike[name.casefold()][0] for name in counts}, notes
