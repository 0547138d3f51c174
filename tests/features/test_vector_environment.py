"""The vector environment against trials and closed forms, and a training that resumes."""

import numpy as np
import pytest

import gapmeter
from gapmeter import InputError

import rigs

WHEEL = rigs.pendulum(rigs.inertial(z=0))
BALL = """<mujoco><worldbody><body pos="0 0 1"><freejoint/><geom size="0.05"/>
<site name="top" pos="0 0 0.05"/><body><joint name="j1"/><geom size="0.02"/></body>
</body></worldbody></mujoco>"""
DESCRIBED = """rate = 50\njoints = ["j1"]\ndefault_pose = 0.0\nkp = 2\nkd = 0.1\nhistory = 2
observation = [{ kind = "position" }, { kind = "previous_action" }]\n[action]\nscale = 0.5"""
# Each of these keeps a state, which a restart must not carry over.
STATEFUL = {
    "actuator.j1.delay": 0.031,
    "actuator.j1.sensor_delay": 0.007,
    "actuator.j1.target_filter": 0.02,
    "actuator.j1.integral_gain": 3,
    "actuator.j1.backlash": 0.02,
    "joint.j1.armature": 0.01,
}


def sine(senses):
    return np.sin(5 * senses.time + senses.position)


def state(position, velocity=0.0):
    none = np.zeros((1, 0, 7)), np.zeros((1, 0, 6))
    return gapmeter.State(np.array([[position]]), np.array([[velocity]]), *none)


def test_lanes_move_as_the_trials_of_the_same_numbers(tmp_path, pendulum):
    policy, task = (
        gapmeter.Policy(sine, kp=8, kd=0.3),
        rigs.write(tmp_path, "t.toml", "min_duration = 1"),
    )
    conditions = {"link.arm.mass*=": [0.5, 2], "latency": [0, 0.03], "noise.position": 0.1}
    options = {"conditions": conditions, "seed": 3, "timestep": 0.002}
    [case] = gapmeter.trials(pendulum, policy, task=task, trials=4, keep=True, **options).cases
    env = gapmeter.VectorEnvironment(pendulum, policy, 2, **options)
    env.redraw()
    for _ in range(50):
        env.step(sine(env.senses))
    ends = [trial.recording.channels["j1.position"].values[-1] for trial in case.trials[2:]]
    assert env.state.position[:, 0] == pytest.approx(ends, abs=1e-9)
    assert env.conditions["latency"].tolist() == [x.conditions["latency"] for x in case.trials[2:]]


@pytest.mark.parametrize("params", [{}, STATEFUL], ids=["plain", "stateful"])
def test_a_restart_forgets_its_lane_and_leaves_the_others_alone(pendulum, params):
    def path(steps_before, restarted):
        policy = gapmeter.Policy(sine, kp=8, kd=0.3)
        env = gapmeter.VectorEnvironment(pendulum, policy, 2, params=params)
        for step in range(steps_before):
            env.step(np.full((2, 1), np.cos(step)))
        if restarted:
            env.restart(np.array([1]), state(0.3, -1))
        for _ in range(10):
            env.step(np.full((2, 1), 0.5))
        return env.state.position[:, 0]

    after_a_history = path(7, True)
    assert after_a_history[1] == pytest.approx(path(0, True)[1], abs=1e-9)
    assert after_a_history[0] == path(7, False)[0] != after_a_history[1]


def test_a_lane_that_blew_up_runs_again_after_a_restart(tmp_path):
    wheel = rigs.write(tmp_path, "w.urdf", WHEEL)
    env = gapmeter.VectorEnvironment(wheel, gapmeter.Policy(sine, action="feedforward"), 2)
    env.step(np.array([[0.01], [1e12]]))
    assert env.diverged.tolist() == [False, True]
    env.restart(np.array([1]))
    env.step(np.full((2, 1), 0.01))
    assert env.state.velocity[:, 0] == pytest.approx([0.04, 0.02])
    assert not env.diverged.any()


def test_a_thrown_base_and_its_site_fly_on_a_parabola(tmp_path):
    ball = rigs.write(tmp_path, "b.xml", BALL)
    env = gapmeter.VectorEnvironment(ball, gapmeter.Policy(sine, kp=0, kd=0), 1, timestep=0.001)
    thrown = {
        "pose": np.array([[[0, 0, 2, 1, 0, 0, 0]]]),
        "twist": np.array([[[3, 0, 0, 0, 0, 0]]]),
    }
    env.restart(np.array([0]), state(0)._replace(**thrown))
    for _ in range(10):
        env.step(np.zeros((1, 1)))
    assert env.sites("top")[0, 0] == pytest.approx([0.6, 0, 2.05 - 9.81 * 0.2**2 / 2], abs=4e-3)
    with pytest.raises(InputError, match="no site 'tip'"):
        env.sites("tip")


def test_a_base_that_blew_up_still_has_an_orientation(tmp_path):
    ball = rigs.write(tmp_path, "b.xml", BALL)
    env = gapmeter.VectorEnvironment(ball, gapmeter.Policy(sine, action="feedforward"), 1)
    env.step(np.array([[1e12]]))
    assert env.diverged.all()
    assert env.senses.pose.tolist() == [[0, 0, 0, 1, 0, 0, 0]]


def test_a_restart_empties_the_observations_history(tmp_path, pendulum):
    policy = gapmeter.load_policy(rigs.write(tmp_path, "p.toml", DESCRIBED), network=np.zeros_like)
    env = gapmeter.VectorEnvironment(pendulum, policy, 2)
    env.observation()
    assert env.command_for(np.full((2, 1), 0.8)) == pytest.approx(0.4)
    env.restart(np.array([1]), state(0.3))
    assert env.observation() == pytest.approx(np.array([[0, 0, 0, 0.8], [0.3, 0, 0.3, 0]]))


def learner_on(model):
    from stable_baselines3 import PPO

    class Reach(gapmeter.LearningTask):
        def start(self, lanes):
            self.environment.restart(lanes)

        def observe(self):
            return self.environment.senses.position

        def act(self, action):
            self.environment.step(action)
            never = np.zeros(len(action), bool)
            return -abs(self.environment.state.position[:, 0] - 0.7), never, never

    env = gapmeter.VectorEnvironment(
        model, gapmeter.Policy(sine, kp=5, kd=0.3), 16, conditions="latency=0:0.01"
    )
    options = {"n_steps": 8, "n_epochs": 2, "gamma": 0.8, "policy_kwargs": {"net_arch": [8]}}
    return PPO("MlpPolicy", Reach(env, 1, 0.4), 0.02, seed=0, device="cpu", **options)


@pytest.mark.slow
def test_a_training_learns_and_ends_alike_when_it_is_resumed(tmp_path):
    wheel, round_ = rigs.write(tmp_path, "w.urdf", WHEEL), 20 * 8 * 16

    def trained(name, steps, seed=0):
        learner = learner_on(wheel)
        gapmeter.learn(learner, steps, tmp_path / name, seed=seed)
        return learner.predict(np.array([0.7]), deterministic=True)[0].item()

    unbroken = trained("whole.pt", 3 * round_)
    assert unbroken == pytest.approx(0.7, abs=0.15)
    assert trained("broken.pt", round_) != unbroken == trained("broken.pt", 3 * round_)
    rigs.write(tmp_path, "notes.pt", "mine")
    for name, seed in (("whole.pt", 1), ("notes.pt", 0)):
        with pytest.raises(InputError, match="from another training"):
            trained(name, round_, seed)
    assert (tmp_path / "notes.pt").read_text() == "mine"
