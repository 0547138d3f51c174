"""Collects outcomes from tables, recordings and rows, counts each trial once, and groups them."""

import difflib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.names import count, listing
from gapmeter.core.spelling import option
from gapmeter.features.success.outcome_table import (
    MAX_OUTCOMES,
    Outcome,
    as_condition,
    as_text,
    is_table,
    parse_outcome,
    read_table,
)
from gapmeter.features.success.result import REAL, JudgedRun, natural_order, source_order
from gapmeter.playback.joint_channels import where
from gapmeter.recordings.duplicates import DuplicateIndex
from gapmeter.recordings.mapping import LogMapping
from gapmeter.recordings.readers.csv.reader import SUFFIXES, has_column
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import OUTCOMES, OnShare, each_run, find_logs, names_apart
from gapmeter.recordings.tabular import OUTCOME
from gapmeter.tasks.recorded_runs import Judge

_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_MAX_NESTING = 3
MAX_POLICIES, MAX_SOURCES = 500, 50
_REAL = re.compile(
    r"(?:(?:real|physical)[ _-]?)?(?:robot|hardware|hw)|real(?:[ _-]?world)?|physical"
)
_HARDWARE = re.compile(r"\breal|hardware|\brobot$|physical|^hw$")

# Each trial's success, under its condition or "".
ByCondition = dict[str, list[bool]]
# By policy and source, with "real" first.
Groups = dict[tuple[str, str], ByCondition]


class _Table:
    """A CSV file. A folder's outcomes.csv lists the same trials as the recordings beside it."""

    def __init__(self, path: Path) -> None:
        self.path, (self.outcomes, self.notes) = path, read_table(path)
        self.recorded: Counter[tuple[str, str]] = Counter()
        self._policies: dict[str, dict[str, str]] = defaultdict(dict)
        for row in self.outcomes:
            self._policies[row.source.casefold()][row.policy.casefold()] = row.policy

    def claim(self, policy: str | None, source: str) -> str | None:
        """Return the policy under which the table lists such a run, if it does."""
        known = self._policies[source.casefold()]
        key = next(iter(known)) if policy is None and len(known) == 1 else (policy or "").casefold()
        if key in known:
            self.recorded[key, source.casefold()] += 1
        return known.get(key)

    def is_recorded(self, row: Outcome) -> bool:
        return (row.policy.casefold(), row.source.casefold()) in self.recorded


class CollectedOutcomes:
    """The trials in what was given. `runs` are those among the `outcomes` that have a recording."""

    def __init__(self, judge: Judge | None, default_policy: str | None) -> None:
        self._judge, self._default_policy = judge, default_policy
        self.outcomes: list[Outcome] = []
        self.runs: list[JudgedRun] = []
        self.notes: list[str] = []

    def add(self, given: object, mapping: LogMapping, progress: OnShare) -> None:
        tables, runs = self._sort_out(given, mapping)
        indexes = {t.path.resolve().parent: t for t in tables if t.path.name.casefold() == OUTCOMES}
        self._add_runs(each_run(runs, mapping, progress) if runs else (), indexes)
        for table in tables:
            self._add_table(table)
        if not self.outcomes:
            raise InputError(
                "outcomes", "none was given", "Name a CSV file, recordings or a folder"
            )
        if self._judge and not self.runs:
            self.notes.append(f"{option('task')} judges recordings and logs, and none was given")
        if self._default_policy and all(run.policy != self._default_policy for run in self.runs):
            self.notes.append(f"{option('policy')} names runs with no policy, and there are none")

    def _sort_out(
        self, given: object, mapping: LogMapping
    ) -> tuple[list[_Table], list[Path | Recording]]:
        """Add the loose rows, and return the tables and the runs."""
        tables: dict[Path, Path] = {}
        runs: list[Path | Recording] = []
        for item in _items(given, _MAX_NESTING):
            if isinstance(item, Recording):
                runs.append(item)
            elif isinstance(item, Path):
                folder = find_logs(item, mapping, with_outcomes=True)
                self.notes += folder.notes
                found = [file for file in folder.logs if _is_table(file, self._judge is not None)]
                tables |= {file.resolve(): file for file in found}
                # A whole folder is read by the robot's file patterns, which skip what does not fit.
                runs += [file for file in folder.logs if file not in found] if found else [item]
            elif (number := len(self.outcomes) + 1) <= MAX_OUTCOMES:
                cells = {as_text(key).casefold(): value for key, value in item.items()}
                self.outcomes.append(parse_outcome(cells, f"outcomes, row {number}"))
            else:
                raise InputError("outcomes", f"over {MAX_OUTCOMES:,} rows", "Split them by policy")
        return [_Table(path) for path in tables.values()], runs

    def _add_runs(self, recordings: Iterable[Recording], indexes: Mapping[Path, _Table]) -> None:
        judged: list[JudgedRun] = []
        files, overruled, copies = [], [], []
        originals = DuplicateIndex[int]()
        for run in recordings:
            policy = as_text(run.conditions.get("policy")) or self._default_policy
            simulator = as_text(run.conditions.get("simulator")) or "simulated"
            source = simulator if run.simulated else REAL
            index = indexes.get(Path(run.file).resolve().parent) if run.file else None
            listed = index.claim(policy, source) if index else None
            if listed and self._judge is None:
                continue
            success, failure = _outcome(run, self._judge)
            if run.outcome not in (None, success):
                overruled.append(run.name)
            first = originals.setdefault(run, len(judged), True) if run.channels else len(judged)
            if first < len(judged):
                copies.append(run.file or run.name)
                if not success:  # The first may have lost what made it fail.
                    judged[first] = replace(judged[first], success=False, failure=failure)
                continue
            policy = listed or policy or "policy"
            condition = as_condition(run.conditions.get("condition")) or None
            judged.append(JudgedRun(run.name, policy, source, condition, success, failure))
            files.append((run.name, run.file))
        for own, name in zip(judged, names_apart(files), strict=True):
            self.runs.append(replace(own, name=name))
            self.outcomes.append(Outcome(own.policy, own.source, own.success, own.condition or ""))
        if overruled:
            self.notes.append(f"the task overrules the stored outcome of {listing(overruled)}")
        if copies:
            self.notes.append(f"copies of other runs are not counted: {listing(copies)}")

    def _add_table(self, table: _Table) -> None:
        """A trial that is also recorded counts by its row, unless a task judges the recording."""
        rest = [row for row in table.outcomes if not table.is_recorded(row)]
        self.outcomes += rest if self._judge else table.outcomes
        self.notes += table.notes
        rows = count(len(table.outcomes) - len(rest), "row")
        runs = f"the {count(table.recorded.total(), 'recording')} beside it"
        if table.recorded and self._judge:
            self.notes.append(f"{table.path}: the task judged {runs}, in place of {rows}")
        elif table.recorded:
            self.notes.append(f"{table.path}: counted {rows}, in place of {runs}")


def _items(given: object, depth: int) -> Iterator[Path | Recording | Mapping[object, object]]:
    if isinstance(given, str | os.PathLike):
        yield Path(given)
    elif isinstance(given, Recording | Mapping):
        yield given
    elif callable(outcomes := getattr(given, "outcomes", None)):
        yield from _items(outcomes(), depth - 1)
    elif hasattr(given, "columns") and hasattr(given, "to_dict"):  # A DataFrame.
        yield from given.to_dict("records")
    elif isinstance(given, Iterable) and depth > 0:
        for item in given:
            yield from _items(item, depth - 1)
    else:
        cure = "Pass paths, Recordings, Trials, a DataFrame, or dicts of policy, source and success"
        raise InputError("outcomes", f"got a {type(given).__name__}", cure)


def _is_table(file: Path, has_task: bool) -> bool:
    if file.suffix.lower() in _SPREADSHEETS:
        raise InputError(file, "is a spreadsheet", "Save it as CSV")
    if file.suffix.lower() not in SUFFIXES or has_column(file, OUTCOME):
        return False
    # Without a task, text that stores no run's outcome can only have been meant as a table.
    return not has_task or is_table(file)


def _outcome(run: Recording, judge: Judge | None) -> tuple[bool, str | None]:
    if judge is not None:
        failure = judge.failure(run)
        return failure is None, failure
    if run.outcome is None:
        cure = (
            f"Judge it with {option('robot')} and {option('task')}, or list the outcomes in a CSV"
        )
        raise InputError(where(run), "stores no outcome", cure)
    reason = run.aborted or as_text(run.conditions.get("failure")) or None
    return bool(run.outcome), None if run.outcome else reason


def group_outcomes(outcomes: Sequence[Outcome]) -> tuple[Groups, list[str]]:
    policies, notes = _spellings((row.policy for row in outcomes), "policy", MAX_POLICIES)
    sources = _spellings((row.source for row in outcomes), "source", MAX_SOURCES)[0]
    sources |= {name: REAL for name in sources if _REAL.fullmatch(name.casefold())}
    groups: Groups = defaultdict(lambda: defaultdict(list))
    for row in outcomes:
        groups[policies[row.policy], sources[row.source]][row.condition].append(row.success)
    for name in sorted(set(sources.values()) - {REAL}):
        folded = name.casefold()
        if _HARDWARE.search(folded) or difflib.get_close_matches(folded, [REAL], cutoff=0.75):
            cure = "Call it 'real' if it is the robot, and otherwise by its simulator's name"
            raise InputError("outcomes", f"source {name!r} could be a robot or a simulator", cure)
    order = sorted(groups, key=lambda key: (natural_order(key[0]), source_order(key[1])))
    return {key: dict(groups[key]) for key in order}, notes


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
