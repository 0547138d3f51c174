"""PyBullet's Laikago (Erwin Coumans, after Unitree), on its toes, and its legs' kinematics.

As a program, it writes the model and its robot.toml to the folder that it is given.
"""

import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import mujoco
import numpy as np
import pybullet_data
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LEGS = ("FR", "FL", "RR", "RL")
_PARTS = ("hip_motor_2_chassis", "upper_leg_2_hip_motor", "lower_leg_2_upper_leg")
JOINTS = [f"{leg}_{part}_joint" for leg in LEGS for part in _PARTS]
TOE_RADIUS, TIMESTEP = 0.03, 0.005
_ROBOT = """model = "laikago.urdf"
base = "free"
scene = "floor"

# The URDF states none, so this is a guess at a motor of this size.
[parameters]
"joint.*.armature" = 0.01
"""


def _urdf() -> str:
    """Without meshes, which are slow to collide and are not ours to copy, and with joint limits."""
    folder = Path(pybullet_data.getDataPath(), "laikago")
    root, limited = (
        ElementTree.parse(folder / f"laikago_toes_{n}.urdf") for n in ("zup", "limits")
    )
    for name in JOINTS:
        joint, other = (own.find(f"joint[@name='{name}']") for own in (root, limited))
        joint.set("type", "revolute")
        joint.find("limit").attrib = other.find("limit").attrib
    for link in root.iter("link"):
        for part in [*link.findall("visual"), *link.findall("collision")]:
            if part.find("geometry/mesh") is not None:
                link.remove(part)
    return ElementTree.tostring(root.getroot(), encoding="unicode")


def write_robot(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "laikago.urdf").write_text(_urdf())
    (folder / "robot.toml").write_text(_ROBOT)
    return folder / "robot.toml"


class Legs:
    """Toes are (4, 3) in the chassis' frame, and angles (12,) in the order of JOINTS."""

    def __init__(self) -> None:
        spec = mujoco.MjSpec.from_string(_urdf())
        spec.compiler.fusestatic = False
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        self._dofs = np.array([self._model.joint(name).dofadr[0] for name in JOINTS])
        self.mass = float(self._model.body_mass.sum())

    def toes(self, angles: Floats) -> tuple[Floats, Floats]:
        """With each leg's Jacobian, (4, 3, 3)."""
        model, data = self._model, self._data
        data.qpos[self._dofs] = angles
        mujoco.mj_fwdPosition(model, data)
        bodies, whole = [data.body(f"toe{leg}") for leg in LEGS], np.empty((4, 3, model.nv))
        for body, jacobian in zip(bodies, whole, strict=True):
            mujoco.mj_jacBody(model, data, jacobian, None, body.id)
        own = [j[:, dofs] for j, dofs in zip(whole, self._dofs.reshape(4, 3), strict=True)]
        return np.array([body.xpos for body in bodies]), np.array(own)

    def skeleton(self, angles: Floats) -> Floats:
        """Each leg's three joints and its toe, (4, 4, 3)."""
        toes = self.toes(angles)[0]
        return np.hstack([self._data.xanchor[self._dofs].reshape(4, 3, 3), toes[:, None]])

    def angles(self, toes: Floats) -> Floats:
        angles = np.tile([0, 0.5, -1.0], 4)
        for _ in range(20):
            reached, jacobians = self.toes(angles)
            angles += 0.7 * np.linalg.solve(jacobians, (toes - reached)[..., None]).ravel()
        return angles


if __name__ == "__main__":
    print(f"Wrote {write_robot(Path(sys.argv[1] if sys.argv[1:] else 'laikago'))}")
