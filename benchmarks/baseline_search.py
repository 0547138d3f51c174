"""gapmeter's search for the 49 parameters that `peer_sysid.py` fits, timed by itself.

The clock runs from the screening to the end of the check against MuJoCo. A fit on a second of
data goes first, so that imports and compiled code are already loaded.
"""

import json
import sys
import time
from pathlib import Path

import gapmeter
from gapmeter.sysid.objective import Objective

FREE = [
    *(f"joint.*.{kind}" for kind in ("armature", "damping", "friction")),
    *(f"actuator.*.{kind}" for kind in ("torque_bias", "delay")),
]


def main() -> None:
    folder = Path(sys.argv[1])
    robot = gapmeter.load_robot(folder / "robot.toml")
    train, holdout = (gapmeter.load_runs(folder / part) for part in ("train", "holdout"))
    gapmeter.fit(robot, train, holdout=holdout, free=FREE, end=2)

    began, iterates, values = {}, [], Objective.values

    def noting_the_best(objective, points):
        result = values(objective, points)
        iterates.append((time.process_time(), objective.space.vector(points[result.argmin()])))
        return result

    def note_stage(progress):
        began.setdefault(progress.stage, time.process_time())

    Objective.values = noting_the_best
    fit = gapmeter.fit(robot, train, holdout=holdout, free=FREE, progress=note_stage)
    start, end = began["sensitivity"], began["intervals"]

    def holdout_rmse(vector) -> float | None:
        params = {name: float(vector[robot.layout.index[name]]) for name in fit.parameters}
        return gapmeter.gap(robot, holdout, params=params).rmse

    searched = [item for item in iterates if item[0] < began["polish"]]
    shown = [searched[0], *iterates[len(searched) - 1 :]]
    history = [[when - start, holdout_rmse(vector)] for when, vector in shown]
    result = {
        "parameters": len({item.tied_as or name for name, item in fit.parameters.items()}),
        "search_cpu_seconds": end - start,
        "train_rmse": fit.train.after.rmse,
        "holdout_rmse": fit.holdout.after.rmse,
        "history": [[0, fit.holdout.before.rmse], *history],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
