"""Collects outcomes from tables, recordings, folders and rows, and counts each trial once."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.names import count, listing
from gapmeter.core.spelling import option
from gapmeter.features.success import outcome_table
from gapmeter.features.success.result import REAL, JudgedRun
from gapmeter.features.success.rows import (
    MAX_OUTCOMES,
    Outcome,
    as_condition,
    as_text,
    parse_outcome,
)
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

Group = tuple[str, str]


@dataclass
class Collected:
    outcomes: list[Outcome] = field(default_factory=list)
    runs: list[JudgedRun] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def collect_outcomes(
    given: object, mapping: LogMapping, judge: Judge | None, policy: str | None, progress: OnShare
) -> Collected:
    collected = Collected()
    tables, runs = _tables_and_runs(given, mapping, judge is not None, collected)
    indexes = {
        item.path.resolve().parent: _FolderTable(item)
        for item in tables
        if item.path.name.casefold() == OUTCOMES
    }
    recordings = each_run(runs, mapping, progress) if runs else iter(())
    _add_runs(collected, recordings, indexes, judge, policy)
    for item in tables:
        index = indexes.get(item.path.resolve().parent)
        outcomes, notes = item.outcomes, item.notes
        if index is not None and index.table is item and index.found:
            outcomes, notes = index.rest(judge is not None), [*notes, index.note(judge is not None)]
        collected.outcomes += outcomes
        collected.notes += notes
    if not collected.outcomes:
        raise InputError("outcomes", "none was given", "Name a CSV file, recordings or a folder")
    if judge is not None and not collected.runs:
        collected.notes.append(f"{option('task')} judges recordings and logs, and none was given")
    if policy is not None and not any(run.policy == policy for run in collected.runs):
        collected.notes.append(f"{option('policy')} names runs with no policy, and there are none")
    return collected


def _tables_and_runs(
    given: object, mapping: LogMapping, has_task: bool, collected: Collected
) -> tuple[list[outcome_table.OutcomeTable], list[Path | Recording]]:
    """The tables and the runs. Loose rows and notes are added to `collected`."""
    rows = collected.outcomes
    tables: dict[Path, Path] = {}
    runs: list[Path | Recording] = []
    for item in _items(given, _MAX_NESTING):
        if isinstance(item, Recording):
            runs.append(item)
        elif isinstance(item, Path):
            folder = find_logs(item, mapping, with_outcomes=True)
            files = folder.logs
            collected.notes += folder.notes
            found = [file for file in files if _is_table(file, has_task)]
            tables |= {file.resolve(): file for file in found}
            # A whole folder is read by the robot's file patterns, which skip what does not fit.
            runs += [file for file in files if file not in found] if found else [item]
        elif len(rows) < MAX_OUTCOMES:
            cells = {as_text(key).casefold(): value for key, value in item.items()}
            rows.append(parse_outcome(cells, f"outcomes, row {len(rows) + 1}"))
        else:
            raise InputError("outcomes", f"over {MAX_OUTCOMES:,} rows", "Split them by policy")
    return [outcome_table.read_table(path) for path in tables.values()], runs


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
    return not has_task or outcome_table.is_table(file)


class _FolderTable:
    """A folder's outcomes.csv. Its rows and the recordings beside it are the same trials."""

    def __init__(self, source: outcome_table.OutcomeTable) -> None:
        self.table = source
        self.found: Counter[Group] = Counter()
        self._policies: dict[str, dict[str, str]] = defaultdict(dict)
        for row in source.outcomes:
            self._policies[row.source.casefold()][row.policy.casefold()] = row.policy

    def claim(self, policy: str | None, source: str) -> str | None:
        """Return the policy under which the table lists such a run, if it does."""
        known = self._policies[source.casefold()]
        key = next(iter(known)) if policy is None and len(known) == 1 else (policy or "").casefold()
        if key in known:
            self.found[key, source.casefold()] += 1
        return known.get(key)

    def rest(self, is_judged: bool) -> list[Outcome]:
        """The rows that count."""
        return [row for row in self.table.outcomes if not (is_judged and self._is_recorded(row))]

    def note(self, is_judged: bool) -> str:
        rows = count(sum(map(self._is_recorded, self.table.outcomes)), "row")
        runs, path = count(self.found.total(), "recording"), self.table.path
        if is_judged:
            return f"{path}: the task judged the {runs} beside it, in place of {rows}"
        return f"{path}: counted {rows}, in place of the {runs} beside it"

    def _is_recorded(self, row: Outcome) -> bool:
        return (row.policy.casefold(), row.source.casefold()) in self.found


def _add_runs(
    collected: Collected,
    recordings: Iterable[Recording],
    indexes: Mapping[Path, _FolderTable],
    judge: Judge | None,
    default_policy: str | None,
) -> None:
    judged: list[JudgedRun] = []
    outcomes: list[Outcome] = []
    files, overruled, copies = [], [], []
    originals = DuplicateIndex[int]()
    for run in recordings:
        policy = as_text(run.conditions.get("policy")) or default_policy
        source = REAL
        if run.simulated:
            source = as_text(run.conditions.get("simulator")) or "simulated"
        index = indexes.get(Path(run.file).resolve().parent) if run.file else None
        listed = index.claim(policy, source) if index else None
        if listed and judge is None:
            continue
        success, failure = _outcome(run, judge)
        if run.outcome not in (None, success):
            overruled.append(run.name)
        first = originals.setdefault(run, len(judged), True) if run.channels else len(judged)
        if first < len(judged):
            copies.append(run.file or run.name)
            if not success:  # The first may have lost what made it fail.
                outcomes[first] = outcomes[first]._replace(success=False)
                judged[first] = replace(judged[first], success=False, failure=failure)
            continue
        policy = listed or policy or "policy"
        condition = as_condition(run.conditions.get("condition"))
        outcomes.append(Outcome(policy, source, success, condition))
        judged.append(JudgedRun(run.name, policy, source, condition or None, success, failure))
        files.append((run.name, run.file))
    collected.outcomes += outcomes
    names = names_apart(files)
    collected.runs += [replace(run, name=name) for run, name in zip(judged, names, strict=True)]
    if overruled:
        collected.notes.append(f"the task overrules the stored outcome of {listing(overruled)}")
    if copies:
        collected.notes.append(f"copies of other runs are not counted: {listing(copies)}")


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
