"""What each specialist is trained on: where it starts, what it is told, and what it earns."""

import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tomli_w
from scipy.spatial.transform import Rotation

import gapmeter

import yard

HERE = Path(__file__).parent
LEGS = ("FR", "FL", "RR", "RL")
FEET, KNEES = ([f"{leg}_{part}" for leg in LEGS] for part in ("foot", "knee"))
FOOT_RADIUS, STANCE_HEIGHT = 0.023, 0.3
# It keeps the returns near 1, where the critic starts.
REWARD_SCALE = 0.03


def robot_in(write_scene: Callable[[Path], None]) -> gapmeter.Robot:
    """The robot of robot.toml, in another scene."""
    settings = tomllib.loads((HERE / "robot.toml").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        write_scene(Path(scratch, "scene.xml"))
        settings |= {"model": str(HERE.resolve() / settings["model"]), "scene": "scene.xml"}
        Path(scratch, "robot.toml").write_text(tomli_w.dumps(settings))
        return gapmeter.load_robot(Path(scratch, "robot.toml"))


def heading_of(pose: np.ndarray) -> np.ndarray:
    forward = Rotation.from_quat(pose[:, 3:], scalar_first=True).apply([1, 0, 0])
    return np.arctan2(forward[:, 1], forward[:, 0])


def along_line(pose: np.ndarray, speed, start, direction: float = 0.0) -> np.ndarray:
    """The command that follows a line from `start`, x + iy, much as the navigator would."""
    heading = np.angle(np.exp(1j * (heading_of(pose) - direction)))
    beside = ((pose[:, :2] @ [1, 1j] - start) * np.exp(-1j * direction)).imag
    bearing = np.arctan2(-beside, 0.3) - heading
    sideways = np.clip(speed * np.sin(bearing), -0.6, 0.6)
    return np.column_stack([speed * np.cos(bearing), sideways, np.clip(-4 * heading, -1.2, 1.2)])


class Locomotion(gapmeter.LearningTask):
    """Track a command across the obstacle of a station, smoothly and on the feet alone."""

    seconds = 4.0
    # How much of the reward for speed needs the very speed that was asked for.
    precision = 0.7

    def __init__(self, lanes: int, **options) -> None:
        # The network is the learner's, so the file's own is not needed.
        policy = gapmeter.load_policy(HERE / f"{self.name}.toml", network=np.zeros_like)
        robot = robot_in(lambda path: yard.write_yard(path, self.scene()))
        environment = gapmeter.VectorEnvironment(robot, policy, lanes, **options)
        self.station, self.speed = np.zeros(lanes, int), np.zeros(lanes)
        self.previous, self.outcomes = np.zeros((lanes, 12)), []
        super().__init__(environment, 12, self.seconds)

    def place(self, lanes: np.ndarray, x: np.ndarray, speed: np.ndarray | float = 0.0) -> None:
        """Stand the robots at their stations, tilted as the ground under their hips is."""
        random, count = self.random, len(lanes)
        y = yard.SPACING * self.station[lanes] + random.uniform(-0.15, 0.15, count)
        under = np.stack([np.column_stack([x + ahead, y]) for ahead in (-0.19, 0, 0.19)])
        rear, middle, front = self.environment.terrain.heights(under)
        pitch, yaw = np.arctan2(rear - front, 0.38), random.uniform(-0.3, 0.3, count)
        turn = Rotation.from_euler("zy", np.column_stack([yaw, pitch]))
        z = np.maximum(middle, (front + rear) / 2) + STANCE_HEIGHT / np.cos(pitch)
        pose = np.column_stack([x, y, z, turn.as_quat(scalar_first=True)])
        twist = np.zeros((count, 6))
        twist[:, 0] = speed
        position = self.environment.policy.default_pose + random.uniform(-0.1, 0.1, (count, 12))
        state = gapmeter.State(position, 0 * position, pose[:, None], twist[:, None])
        self.environment.restart(lanes, state)
        self.previous[lanes] = 0

    def steer(self) -> np.ndarray:
        pose = self.environment.state.pose[:, 0]
        return along_line(pose, self.speed, 1j * yard.SPACING * self.station)

    def observe(self) -> np.ndarray:
        self.environment.command[:] = self.steer()
        return self.environment.observation()

    def act(self, action: np.ndarray):
        env = self.environment
        env.step(env.command_for(action))
        pose, twist, command = env.state.pose[:, 0], env.state.twist[:, 0], env.command
        down = Rotation.from_quat(pose[:, 3:], scalar_first=True).inv().apply([0, 0, -1])
        velocity = (twist[:, :2] @ [1, 1j]) * np.exp(-1j * heading_of(pose))
        wanted = command[:, :2] @ [1, 1j]
        error = abs(velocity - wanted)
        points = np.concatenate([env.sites(*KNEES), pose[:, None, :3]], axis=1)
        clearance = points[..., 2] - env.terrain.heights(points[..., :2])
        reward = (
            self.precision * np.exp(-(error**2) / 0.2)
            + 0.6 * np.clip(1 - error / (abs(wanted) + 0.5), 0, 1)
            + 0.5 * np.exp(-((twist[:, 5] - command[:, 2]) ** 2) / 0.3)
            - 0.01 * (twist[:, 3:5] ** 2).sum(axis=1)
            - 2.0 * down[:, 1] ** 2
            - 0.02 * ((action - self.previous) ** 2).sum(axis=1)
            - 1e-4 * (env.effort**2).sum(axis=1)
            - 0.3 * ((env.state.position - env.policy.default_pose)[:, ::3] ** 2).sum(axis=1)
            - 0.3 * (clearance[:, :4] < 0.03).sum(axis=1)
        )
        self.previous = action.copy()
        fell = (down[:, 2] > -0.4) | (clearance[:, 4] < 0.1)
        more, is_past = self.judge(pose, fell)
        return REWARD_SCALE * (np.maximum(reward + 0.3, 0) + more), fell, is_past

    def judge(self, pose: np.ndarray, fell: np.ndarray):
        """A further reward, and who is past the obstacle."""
        is_past = pose[:, 0] > self.end
        self.outcomes += is_past[is_past | fell].tolist()
        return 0.0, is_past

    def level(self, lanes: np.ndarray, levels: int) -> np.ndarray:
        """Stations near one that rises to the hardest in the first half of the training."""
        top = min(1 + 2 * self.progress * (levels - 1), levels - 1)
        return np.rint(top - self.random.exponential(1.0, len(lanes))).clip(0).astype(int)


class Walk(Locomotion):
    """Any command among poles, and straight on over a table."""

    name, scene, end = "walk", staticmethod(yard.tables_and_poles), 1.0

    def __init__(self, lanes: int, **options) -> None:
        self.asked, self.roams = np.zeros((lanes, 3)), np.zeros(lanes, bool)
        super().__init__(lanes, **options)

    def start(self, lanes: np.ndarray) -> None:
        random, count, tables = self.random, len(lanes), len(yard.TABLE_HEIGHTS)
        roams = self.roams[lanes] = random.random(count) < 0.55
        self.station[lanes] = self.level(lanes, tables)
        self.station[lanes[roams & (random.random(count) < 0.6)]] = tables
        self.speed[lanes] = random.uniform(0.5, 1.5, count)
        x = np.where(roams, 0.0, random.uniform(-1.6, -0.85, count))
        x[self.station[lanes] == tables] = -1.9
        self.place(lanes, x)
        self.ask(lanes)

    def ask(self, lanes: np.ndarray) -> None:
        asked = self.random.uniform([-0.5, -0.7, -1.4], [1.7, 0.7, 1.4], (len(lanes), 3))
        # Half are the slow, tight turns of the weave, and a few are to stand.
        share = self.random.random((len(lanes), 1))
        turn = asked * [0.4, 0.7, 0] + [0, 0, 1.2] * np.sign(asked[:, 2:])
        self.asked[lanes] = np.where(share < 0.5, turn, asked) * (share < 0.9)

    def steer(self) -> np.ndarray:
        self.ask(np.flatnonzero(self.random.random(len(self.age)) < 0.015))
        return np.where(self.roams[:, None], self.asked, super().steer())

    def judge(self, pose: np.ndarray, fell: np.ndarray):
        return super().judge(np.where(self.roams[:, None], 0, pose), fell)


class Slope(Locomotion):
    """Up and down an A-frame, from anywhere on it."""

    name, scene, end = "slope", staticmethod(yard.a_frames), yard.RAMP_RUN + 0.6
    seconds, precision = 3.0, 0.4

    def start(self, lanes: np.ndarray) -> None:
        random, count = self.random, len(lanes)
        self.station[lanes] = self.level(lanes, len(yard.SLOPES))
        self.speed[lanes] = random.uniform(0.7, 1.3, count)
        on_floor = -yard.RAMP_RUN - random.uniform(0.4, 0.8, count)
        anywhere = random.uniform(-yard.RAMP_RUN, yard.RAMP_RUN - 0.5, count)
        # It is most tempted to stop for good just past the ridge.
        at_ridge, share = random.uniform(0, 0.6, count), random.random(count)
        self.place(lanes, np.select([share < 0.3, share < 0.6], [on_floor, at_ridge], anywhere))

    def judge(self, pose: np.ndarray, fell: np.ndarray):
        is_stalled = self.environment.state.twist[:, 0, 0] < 0.25
        return -0.7 * is_stalled, super().judge(pose, fell)[1]


class Jump(Locomotion):
    """At a run over a board, with no shape on it."""

    name, scene, end = "jump", staticmethod(yard.boards), 0.85
    seconds, precision = 2.5, 0.1
    # In metres, beside and above the board. A point that near counts as touching.
    margin = 0.012

    def __init__(self, lanes: int, **options) -> None:
        self.touched = np.zeros(lanes, bool)
        super().__init__(lanes, **options)

    def start(self, lanes: np.ndarray) -> None:
        random, count = self.random, len(lanes)
        self.station[lanes] = self.level(lanes, len(yard.BOARD_LENGTHS))
        self.speed[lanes], self.touched[lanes] = random.uniform(1.7, 1.9, count), False
        self.place(lanes, random.uniform(-1.6, -1.1, count), random.uniform(0.2, 1.2, count))

    def judge(self, pose: np.ndarray, fell: np.ndarray):
        points = self.environment.sites(*FEET, *KNEES)
        half = np.take(yard.BOARD_LENGTHS, self.station)[:, None] / 2 + self.margin
        inside = half - abs(points[..., 0])
        touches = (inside > 0) & (points[..., 2] < FOOT_RADIUS + self.margin)
        self.touched |= touches.any(axis=1)
        is_past = pose[:, 0] > self.end
        self.outcomes += (is_past & ~self.touched)[is_past | fell].tolist()
        # The cost grows towards the middle, which shows a foot the way out.
        return -(touches * (0.6 + 6 * inside)).sum(axis=1), is_past


TASKS = {task.name: task for task in (Walk, Slope, Jump)}
