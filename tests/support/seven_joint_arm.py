"""A synthetic arm with seven joints, whose logged torques come from Pinocchio.

The URDF is the CAD model. The true arm differs from it by a seed's errors.
"""

import numpy as np
import pinocchio

import gapmeter

JOINTS = [f"joint{number}" for number in range(1, 8)]
# For each link: its joint's height and axis, then its mass, centre and moments of inertia.
_LINKS = [
    (0.16, "0 0 1", 4.0, (0, -0.03, 0.12), (0.1, 0.09, 0.02)),
    (0.2, "0 1 0", 4.0, (0.003, 0.04, 0.06), (0.05, 0.044, 0.018)),
    (0.2, "0 0 1", 3.0, (0, 0.03, 0.13), (0.08, 0.075, 0.01)),
    (0.22, "0 -1 0", 2.7, (0, -0.03, 0.07), (0.03, 0.029, 0.01)),
    (0.18, "0 0 1", 1.7, (0.001, 0.02, 0.08), (0.02, 0.018, 0.005)),
    (0.22, "0 1 0", 1.8, (0, 0.001, 0.004), (0.005, 0.0047, 0.0036)),
    (0.08, "0 0 1", 0.3, (0, 0, 0.02), (0.001, 0.001, 0.001)),
]
_ARMATURE = np.array([0.8, 0.8, 0.4, 0.4, 0.1, 0.05, 0.05])
_DAMPING = np.array([4.0, 4, 2, 2, 0.8, 0.5, 0.3])
_FRICTION = np.array([3.0, 3, 1.5, 1.5, 0.8, 0.5, 0.4])
# In N·m in each row, and in rad.
NOISE, ENCODER_STEP = np.array([1.0, 1, 0.5, 0.5, 0.2, 0.1, 0.1]), 2 * np.pi / 2**19
# In the frame `tool`: the mass, the centre, and the inertia about that centre.
PAYLOAD = (
    2.0,
    np.array([0.03, -0.02, 0.08]),
    np.array([[0.012, 0.001, -0.002], [0.001, 0.01, 0.0015], [-0.002, 0.0015, 0.006]]),
)


def urdf():
    """The last link bears the massless frame `tool`, which is turned about its axis."""
    text = '<robot name="synthetic_arm"><link name="link0"/>'
    for number, (height, axis, mass, (x, y, z), (xx, yy, zz)) in enumerate(_LINKS, 1):
        text += f"""
  <link name="link{number}"><inertial><origin xyz="{x} {y} {z}"/><mass value="{mass}"/>
    <inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="joint{number}" type="revolute"><parent link="link{number - 1}"/>
    <child link="link{number}"/><origin xyz="0 0 {height}"/><axis xyz="{axis}"/>
    <limit lower="-2.9" upper="2.9" effort="300" velocity="3"/></joint>"""
    return f"""{text}
  <link name="tool"/>
  <joint name="flange" type="fixed"><parent link="link7"/><child link="tool"/>
    <origin xyz="0 0 0.045" rpy="0 0 0.5"/></joint>
</robot>
"""


class Arm:
    """The true arm: each link's mass, centre and inertia are off by 10 to 30%, times `errors`."""

    def __init__(self, seed=0, errors=1.0):
        random = self._random = np.random.default_rng(seed)

        def off(*shape):
            return errors * random.uniform(0.1, 0.3, shape) * random.choice([-1, 1], shape)

        self.model = pinocchio.buildModelFromXML(urdf())
        for joint in range(1, 8):
            link = self.model.inertias[joint]
            center = link.lever + off(3) * np.linalg.norm(link.lever) / np.sqrt(3)
            inertia = link.inertia * (1 + off())
            self.model.inertias[joint] = pinocchio.Inertia(link.mass * (1 + off()), center, inertia)
        self.armature, self.damping, self.friction = (
            usual * random.uniform(0.7, 1.3, 7) for usual in (_ARMATURE, _DAMPING, _FRICTION)
        )

    def run(self, name, payload=None, seconds=20.0, rate=1000, speed=1.0, constants=1.0, **more):
        """Each call makes another motion. The efforts are the torques over `constants`.

        `more` are the run's conditions.
        """
        random, model = self._random, self.model.copy()
        if payload is not None:
            tool = model.frames[model.getFrameId("tool")].placement
            model.inertias[7] = model.inertias[7] + tool.act(pinocchio.Inertia(*payload))
        time = np.arange(round(seconds * rate)) / rate
        rates = 2 * np.pi * speed * np.array([0.1, 0.23, 0.5]) * random.uniform(0.8, 1.2, (7, 3))
        phase = time[:, None, None] * rates + random.uniform(0, 2 * np.pi, (7, 3))
        size = np.array([0.9, 0.4, 0.15])
        position = (size * np.sin(phase)).sum(axis=2) + random.uniform(-0.4, 0.4, 7)
        velocity = (size * rates * np.cos(phase)).sum(axis=2)
        acceleration = -(size * rates**2 * np.sin(phase)).sum(axis=2)
        data, states = model.createData(), zip(position, velocity, acceleration, strict=True)
        torque = np.array([pinocchio.rnea(model, data, *state).copy() for state in states])
        torque += self.armature * acceleration + self.damping * velocity
        torque += self.friction * np.sign(velocity) + NOISE * random.normal(size=torque.shape)
        logged = {
            "position": np.round(position / ENCODER_STEP) * ENCODER_STEP,
            "effort": torque / constants,
        }
        channels = {
            f"{joint}.{quantity}": gapmeter.Channel(time, values[:, place])
            for quantity, values in logged.items()
            for place, joint in enumerate(JOINTS)
        }
        return gapmeter.Recording(name, channels, more, simulated=True)
