"""Gives an export back the joints that robot.toml locks, as the model file has them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gapmeter.features.export.actuation import with_own_actuators
from gapmeter.simulators.actuators.controllers import OF_THE_BASE
from gapmeter.simulators.actuators.network import hidden_units, idle_rows
from gapmeter.simulators.export.exported_model import ExportedModel
from gapmeter.simulators.loading.locks import Locks
from gapmeter.simulators.loading.motors import without_motors
from gapmeter.simulators.model.robot import Robot, read_robot
from gapmeter.simulators.parameters.layout import ParameterLayout


def unlocked(exported: ExportedModel, robot: Robot) -> ExportedModel:
    """`robot` is the one that the export began with."""
    part = exported.mechanism
    if not part.locked.positions:
        return exported
    whole = read_robot(Path(robot.source), base=robot.base, locks=Locks())
    mechanism = whole.mechanism if part.motors else without_motors(whole.mechanism)
    layout, stock = (
        ParameterLayout(mechanism, exported.motor),
        ParameterLayout(part, exported.motor),
    )
    # What a fit leaves alone keeps the whole model's own figure, to the last digit.
    vector = np.where(np.isnan(layout.stock), 1, layout.stock)  # No motor model drives those.
    for kind, places in stock.of_kind.items():
        for place, value in zip(places, exported.values[kind][0], strict=True):
            if value != stock.stock[place]:
                vector[layout.index[stock.parameters[place].name]] = value
    gains, controllers = with_own_actuators(replace(whole, layout=layout), {}, None)
    values = dict(layout.unpack(vector[None], controllers))
    moves = np.isin(mechanism.joint_names, part.joint_names)
    if (rows := exported.values["network"]).size:
        values["network"] = idle_rows(len(moves), hidden_units(rows.shape[-1]))[None]
        values["network"][:, moves] = rows
    natives = np.array([moves[[*own.joints]].any() for own in mechanism.native_actuators], bool)
    for kind in controllers.keys() - OF_THE_BASE:
        values[kind][:, natives if kind == "native_on" else moves] = exported.values[kind]
    gains = {
        name: own for name, own in gains.items() if name in part.locked.positions
    } | exported.gains
    gains = {name: gains[name] for name in mechanism.joint_names if name in gains}
    return replace(exported, mechanism=mechanism, values=values, gains=gains)
