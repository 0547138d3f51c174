"""An ask-and-tell search over a policy's settings, whose whole state is its history."""

import numbers
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import tomli_w

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import PathLike, check_suffix, read_text, write_text
from gapmeter.core.settings import FORMAT_VERSION, MAX_BYTES, Section, read_settings
from gapmeter.core.spelling import option
from gapmeter.features.adapt.methods import METHODS
from gapmeter.features.adapt.result import Adaptation, ScoredTrial
from gapmeter.rollout.box import Box, Ranges, as_box, read_box

MAX_SETTINGS, MAX_TRIALS = 50, 1000
_LARGEST = 1e100
_KEYS = ("method", "trials", "seed", "simulated", "ranges", "pending", "trial")


class Adapter:
    """`ask` for settings, run one trial with them, and `tell` its score; higher is better.

    With a `file`, each call is saved at once, and a search that is already there goes on.
    """

    _simulates = False

    def __init__(
        self,
        ranges: Ranges,
        *,
        method: str = "awr",
        trials: int = 50,
        seed: int = 0,
        file: PathLike | None = None,
    ) -> None:
        self._where = str(file or "adapt")
        self._box = as_box(ranges, self._where, MAX_SETTINGS)
        if method not in METHODS:
            raise InputError(self._where, f"no method {method!r}", suggest(method, METHODS))
        if trials not in range(1, MAX_TRIALS + 1):
            raise InputError(self._where, f"{trials} trials", f"Give 1 to {MAX_TRIALS}")
        self._method, self._budget, self._seed = method, int(trials), int(seed) % 2**32
        self._search = METHODS[method](len(ranges), self._seed)
        self._trials: list[ScoredTrial] = []
        self._pending: dict[str, float] | None = None
        self._is_simulated = False
        self._file = None if file is None else check_suffix(Path(file), (".toml",))
        self._saved_text = self._on_disk()
        if self._file is None or self._saved_text is None:
            self._save()
            return
        stored = read_settings(self._file).allowing(*_KEYS)
        self._load(stored)
        # Merely reading leaves the file and its comments alone.
        if stored.optional_number("trials") != self._budget:
            self._save()

    @classmethod
    def resume(cls, file: PathLike) -> Self:
        stored = read_settings(Path(file)).allowing(*_KEYS)
        trials, seed = (int(stored.number(key)) for key in ("trials", "seed"))
        ranges = read_box(stored, MAX_SETTINGS).ranges
        return cls(ranges, method=stored.text("method"), trials=trials, seed=seed, file=file)

    @property
    def is_done(self) -> bool:
        return len(self._trials) >= self._budget

    def ask(self) -> dict[str, float]:
        """Return the same settings until a score is told, so a spoilt trial can be repeated."""
        if len(self._trials) >= MAX_TRIALS:
            raise InputError(self._where, f"holds {MAX_TRIALS} trials", "Start a new search")
        if self._pending is None:
            self._pending = self._as_settings(self._search.proposal)
            self._save()
        return dict(self._pending)

    def tell(self, score: float) -> None:
        if self._pending is None:
            raise InputError(self._where, "is waiting for no score", "Ask for settings first")
        if not (isinstance(score, numbers.Real | np.bool_) and abs(float(score)) < _LARGEST):
            cure = "Give a finite number, and a low one for a failure"
            raise InputError(self._where, f"the score {score} cannot be used", cure)
        self._learn_from(ScoredTrial(self._pending, float(score)))
        self._pending, self._is_simulated = None, self._simulates
        self._save()

    def result(self) -> Adaptation:
        best, trials = self._as_settings(self._search.center), tuple(self._trials)
        return Adaptation(self._method, best, self._box.ranges, self._budget, trials, self._pending)

    def _learn_from(self, trial: ScoredTrial) -> None:
        tried = np.array([trial.settings[name] for name in self._box.names])
        self._search.tell(2 * self._box.points_of(tried) - 1, trial.score)
        self._trials.append(trial)

    def _as_settings(self, point: Floats) -> dict[str, float]:
        values = self._box.values_at((point + 1) / 2)
        return dict(zip(self._box.names, values.tolist(), strict=True))

    def _load(self, stored: Section) -> None:
        box = read_box(stored, MAX_SETTINGS)
        saved = box.ranges, stored.text("method"), stored.number("seed")
        if saved != (self._box.ranges, self._method, self._seed):
            cure = "Give the same ranges, method and seed to go on, or name another file"
            raise InputError(self._where, "holds another search", cure)
        self._box = box  # In the file's order.
        self._is_simulated = stored.flag("simulated", False)
        trials = [trial.allowing("settings", "score") for trial in stored.sections("trial")]
        if len(trials) > MAX_TRIALS:
            raise stored.error("trial", f"over {MAX_TRIALS} trials", "Start a new search")
        for trial in trials:
            if abs(score := trial.number("score")) >= _LARGEST:
                raise trial.error("score", "is too large", "Give a low one for a failure")
            self._learn_from(ScoredTrial(_read_values(trial.section("settings"), box), score))
        if "pending" in stored:
            self._pending = _read_values(stored.section("pending"), box)
        if self._simulates and trials and not self._is_simulated:
            cure = f"Name another {option('file')}, or put simulated = true in it if it was"
            raise InputError(self._where, "holds a search that is not marked as simulated", cure)

    def _on_disk(self) -> str | None:
        return read_text(self._file, MAX_BYTES) if self._file and self._file.exists() else None

    def _save(self) -> None:
        if self._file is None:
            return
        if self._on_disk() not in (self._saved_text, None):
            problem = "was changed by something else, whose trials would be lost"
            raise InputError(self._where, problem, "Go on with Adapter.resume(file)")
        document = {
            "format_version": FORMAT_VERSION,
            "method": self._method,
            "trials": self._budget,
            "seed": self._seed,
            **({"simulated": True} if self._is_simulated else {}),
            "ranges": self._box.ranges,
            **({"pending": self._pending} if self._pending else {}),
            "trial": [{"score": trial.score, "settings": trial.settings} for trial in self._trials],
        }
        # The user's comments go to the top. One that ends a line takes that line along.
        noted = (line.strip() for line in (self._saved_text or "").splitlines() if "#" in line)
        comments = dict.fromkeys(line if line[0] == "#" else f"# {line}" for line in noted)
        write_text(self._file, "\n".join([*comments, tomli_w.dumps(document)]))
        self._saved_text = self._on_disk()


class SimulatedAdapter(Adapter):
    """A search on simulated trials, which never adds to one that was told real scores."""

    _simulates = True

    def tell_measure(self, score: float | None) -> None:
        """A score of None marks a trial that stopped early, which ranks below all others."""
        floor = self._floor()
        if score is not None and 2 * score < floor:
            earlier, self._trials = self._trials, []
            self._search = METHODS[self._method](len(self._box.names), self._seed)
            for trial in earlier:
                self._learn_from(replace(trial, score=2 * score) if trial.score == floor else trial)
        self.tell(floor if score is None else score)

    def _floor(self) -> float:
        """Zero, or twice the lowest score that was measured if that is less."""
        lowest, *rest = sorted({0.0, *(trial.score for trial in self._trials)})
        return lowest if lowest / 2 in rest[:1] else 2 * lowest


def _read_values(table: Section, box: Box) -> dict[str, float]:
    values = {name: table.number(name) for name in box.names}
    for name, (low, high) in box.ranges.items():
        slack = 1e-9 * (high - low) + 2 * np.spacing(abs(values[name]))
        if not low - slack <= values[name] <= high + slack:
            problem = f"{values[name]:g} is outside its range, {low:g} to {high:g}"
            raise table.error(name, problem, "Correct it, or widen the range")
    return values
