"""Files for the names that the manual's commands take for granted. The small ones are synthetic."""

import shutil
from pathlib import Path

import numpy as np

import gapmeter

import rigs
import seven_joint_arm
import synthetic_dog
from laikago_model import write_robot
from lerobot_sets import write_lerobot

ROOT = Path(__file__).parents[2]
SO101 = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
_COPIES = {
    "go2": "go2-chirps",
    "go1": "go1-policy",
    "go2.xml": "go2-chirps/model/go2.xml",
    "go1.xml": "go1-walk/model/go1.xml",
}
_TEXTS = {
    "robot.urdf": rigs.pendulum(),
    "arm.urdf": rigs.pendulum(),
    "robot.toml": 'model = "model.urdf"',
    "fit/params.toml": 'format_version = 1\n[parameters]\n"joint.j1.damping" = 0.2',
    "task.toml": "min_duration = 1",
    "mine.py": "import gapmeter\npolicy = gapmeter.Policy(lambda s: s.position, kp=25, kd=1)",
    "path.csv": "time,x,y\n0,0.5,-0.5\n1,1.5,-0.3",
    "outcomes.csv": "policy,source,success\n" + "a,real,1\na,real,0\na,mujoco,1\n" * 5,
}
_LOGS = ["run.csv", "other.csv", "third.csv", "log.csv", "train/a.csv", "holdout/b.csv"]


def provide(word, folder, sets):
    """Does nothing for a word that names no stand-in, or one that a command has made."""
    word = word.partition(":")[0]
    top = word.partition("/")[0]
    path = folder / top
    if not top or path.exists():
        return
    if top in _COPIES:
        source = sets / _COPIES[top]
        (shutil.copytree if source.is_dir() else shutil.copy)(source, path)
    elif top == "examples":
        shutil.copytree(ROOT / top, path)
    elif word in _TEXTS:
        rigs.write(folder, word, _TEXTS[word])
        rigs.write(folder, "model.urdf", rigs.pendulum())
    elif top in _MADE:
        _MADE[top](path, sets)
    for number, name in enumerate(_LOGS):
        if name.partition("/")[0] == top:
            rigs.write_csv(
                folder, name, rigs.plain_log(rigs.pendulum(), top=2 + number, damping=0.2)
            )


def _real_walk(path, sets):
    (run,) = gapmeter.load_runs(sets / "go1-walk/train")
    start = min(channel.time[0] for channel in run.channels.values())
    channels = {name: own.between(start, start + 5) for name, own in run.channels.items()}
    gapmeter.save_run(gapmeter.Recording("walk", channels), path)


def _simulated_walk(path, sets):
    go1 = sets / "go1-policy"
    task = rigs.write(
        path.parent, "slow.toml", "min_duration = 2\n[conditions]\ncommand.forward = 0.5"
    )
    made = gapmeter.trials(go1 / "robot.toml", go1 / "policy.toml", task=task, trials=1, keep=True)
    gapmeter.save_run(made.cases[0].trials[0].recording, path)


def _lerobot_set(path, sets):
    (run,) = gapmeter.load_runs(sets / "so101/train/random_waypoints.h5")
    episode = [
        np.degrees([run.channels[f"{joint}.{quantity}"].values[:600] for joint in SO101]).T
        for quantity in ("position", "target")
    ]
    write_lerobot(path, "v3.0", [episode], [f"{joint}.pos" for joint in SO101], 50)


def _arm_with_a_payload(path, sets):
    arm = seven_joint_arm.Arm()
    rigs.write(path, "arm.urdf", seven_joint_arm.urdf())
    gapmeter.save_run(arm.run("loaded", seven_joint_arm.PAYLOAD), path / "loaded.csv")
    gapmeter.save_run(arm.run("bare"), path / "bare.csv")


_MADE = {
    "walk.csv": _real_walk,
    "short.csv": _simulated_walk,
    "my-data-set": _lerobot_set,
    "laikago": lambda path, _: write_robot(path),
    "dog.bvh": lambda path, _: path.write_text(synthetic_dog.bvh()),
    "cell": _arm_with_a_payload,
}
