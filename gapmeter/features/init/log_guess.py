"""Everything that a draft decides about a log: columns, joints, clocks and units."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from gapmeter.core.errors import InputError
from gapmeter.core.names import listing
from gapmeter.features.init.candidates import (
    ColumnGroup,
    best_groups,
    find_groups,
    narrowed_to_targets,
    shares_joints,
)
from gapmeter.features.init.joint_guess import match_labels
from gapmeter.features.init.samples import Sample, refuse_split_quantities
from gapmeter.features.init.scale_guess import (
    Angles,
    Scaling,
    UnitGuess,
    guess_angles,
    speed_unit,
)
from gapmeter.playback.options import ReplayOptions
from gapmeter.recordings.recording import (
    ANGLES,
    COMMANDED,
    DRIVING,
    MEASURED,
    Recording,
    is_stop_value,
)
from gapmeter.recordings.units import factor_to_si
from gapmeter.simulators.model.mechanism import Mechanism
from gapmeter.validation.speeds import could_be_normalised, speed_ratio
from gapmeter.validation.views import RunView

_TORQUES = ("effort", "torque", "current")
_SPEEDS = ("velocity", "target_velocity")


class LogGuess:
    """The decisions, with their reasons.

    Attributes:
        groups: The columns chosen for each quantity, and `rejected` those passed over.
        ambiguous: Columns that only the user can decide on, each with the reason.
        torques: The columns that may be the measured torque. `groups` has the one chosen, if any.
        evidence: What each of those is like, once that has been weighed.
        commands: Those that are left out for the torques' sake, and `unfit` is why.
        labels: The log's joints, for which `match` has the model's.
        units: For each quantity whose unit was guessed.
    """

    def __init__(self, sample: Sample, mechanism: Mechanism | None) -> None:
        self.sample, self._mechanism = sample, mechanism
        model = mechanism.joint_names if mechanism else None
        found = [
            group
            for table in sample.first
            for group in find_groups(table, sample.side(table), model or ())
        ]
        self.groups, self.rejected = best_groups(found)
        if self.groups.keys() >= {*ANGLES}:
            pair = self.groups["position"], self.groups["target"]
            self.groups["position"] = narrowed_to_targets(*pair, sample.tables)
        self.torques = self._take_torques(found)
        self.evidence: dict[ColumnGroup, str] = {}
        self.commands: list[ColumnGroup] = []
        self.unfit, self.is_torque_named = "", False
        self.ambiguous = [
            (self.groups.pop(quantity), reason)
            for quantity, group in list(self.groups.items())
            if (reason := self._ambiguity(group))
        ]
        if not self.groups:
            names = listing((name for table in sample.first for name in table.columns), 8)
            raise InputError(
                sample.paths[0],
                f"no column's name says what it holds (found {names})",
                "Name columns like knee.position and knee.target, or write [log] yourself",
            )
        if [own.is_bare for own in found] == [True]:
            refuse_split_quantities(sample)
        self.labels = _labels(self.groups)
        self.match = match_labels(self.labels, model)
        self.units: dict[str, UnitGuess] = {}
        for quantity in (*ANGLES, *_SPEEDS):
            if quantity in self.groups and not self.groups[quantity].stated_unit:
                self._guess_unit(quantity)

    def learn_speeds(self, runs: Sequence[Recording]) -> None:
        """From runs read with the draft so far: the velocities' unit, and any share of travel."""
        ratios = defaultdict(list)
        for joint in (j for run in runs for j in RunView(run, None, ReplayOptions()).joints):
            if ratio := speed_ratio(joint):
                ratios[joint.name].append(abs(ratio))
        if not ratios:
            return
        medians = {name: float(np.median(values)) for name, values in ratios.items()}
        unit = speed_unit(float(np.median(list(medians.values()))))
        for quantity in self.groups.keys() & _SPEEDS - self.units.keys():
            if not self.groups[quantity].stated_unit:
                self._all_in(quantity, unit, "by how fast the positions change")
        for quantity in () if unit else self.units.keys() & ANGLES:
            guess = self.units[quantity]
            for item in self._angles(quantity):
                is_share = item.limits and could_be_normalised(
                    item.values, medians.get(item.name, 0)
                )
                if is_share and guess.scalings.get(item.name, Scaling()) == Scaling():
                    guess.scalings[item.name] = item.spanning(0, 1)
                    guess.reasons.append(
                        f"{item.name} is 0 to 1 over its limits, as its velocity shows"
                    )

    @property
    def has_commands(self) -> bool:
        return bool(self.groups.keys() & DRIVING)

    def with_effort(self, torque: ColumnGroup) -> "LogGuess":
        """A copy that maps only the motion and that torque."""
        trial = copy(self)
        trial.groups = {name: own for name, own in self.groups.items() if name in MEASURED}
        trial.groups["effort"] = torque
        trial.commands = [own for name, own in self.groups.items() if name in COMMANDED]
        return trial

    def leave_commands_out(self, reason: str) -> None:
        self.commands = [self.groups.pop(name) for name in COMMANDED if name in self.groups]
        self.unfit = reason

    def _take_torques(self, found: list[ColumnGroup]) -> list[ColumnGroup]:
        """One is chosen if the format says so, or if it alone is named as a measured torque."""
        best = [self.groups.pop(name) for name in _TORQUES if name in self.groups]
        lead = self.groups.get("position") or self.groups.get("target")
        torques = [own for own in found if own.quantity in _TORQUES]
        torques = [own for own in torques if own in best or own in self.rejected]
        torques = [own for own in torques if own.is_stated or (lead and shares_joints(own, lead))]
        most = max((len(own.columns) for own in torques), default=0)
        torques = [own for own in torques if own.is_stated or 2 * len(own.columns) > most]
        known = [own for own in torques if own.is_readable_effort]
        measured = [own for own in known if own.quantity == "effort" and not own.is_current]
        if len(chosen := [own for own in known if own.is_stated] or measured) == 1:
            self.groups["effort"] = chosen[0]
        return torques

    def _ambiguity(self, group: ColumnGroup) -> str:
        if group.reading.is_plain_torque and "target" in self.groups:
            return "beside a target it may be the PD law's own output"
        if group not in self.torques and factor_to_si(group.quantity, group.stated_unit) is None:
            return f"its unit, {group.stated_unit}, needs a `scale` to SI"
        return ""

    def _guess_unit(self, quantity: str) -> None:
        word = self.groups[quantity].reading.unit
        named = f"{word}/s" if quantity in _SPEEDS and word != "rpm" else word
        is_lerobot = any("fps" in table.conditions for table in self.sample.first)
        if word and factor_to_si(quantity, named):
            self._all_in(quantity, named, "as its name says")
        elif is_lerobot and quantity == "target" and (own := self.units.get("position")):
            reason = "in the unit of the position, as LeRobot logs them"
            self.units[quantity] = replace(own, scalings=dict(own.scalings), reasons=[reason])
        elif quantity in ANGLES and (angles := self._angles(quantity)):
            self.units[quantity] = guess_angles(angles, is_lerobot)

    def _all_in(self, quantity: str, unit: str, reason: str) -> None:
        scalings = dict.fromkeys(self.match.joints, Scaling(unit))
        self.units[quantity] = UnitGuess(scalings, [f"in {unit or 'SI'}, {reason}"])

    def _angles(self, quantity: str) -> list[Angles]:
        group = self.groups[quantity]
        joints = {j.name: j for j in self._mechanism.joints} if self._mechanism else {}
        tables = [group.table] if self.sample.sides else self.sample.tables
        angles = []
        for label, name in zip(self.labels, self.match.joints, strict=True):
            values = group.values(label, tables)
            if quantity == "target":  # One that is switched off may hold anything.
                gain = self.groups["kp"].values(label, tables) if "kp" in self.groups else ()
                acts = np.not_equal(gain, 0) if len(gain) == len(values) else True
                values = values[acts & ~is_stop_value(values, quantity)]
            if name and values.size:
                angles.append(Angles(name, joints.get(name), values))
        return angles


def _labels(groups: dict[str, ColumnGroup]) -> list[str]:
    leading = [groups[name] for name in ANGLES if name in groups] or list(groups.values())
    labels = list(dict.fromkeys(label for group in leading for label in group.columns))
    return sorted(labels, key=int) if all(label.isdigit() for label in labels) else labels
