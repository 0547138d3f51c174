"""The names of an export's numbers. `writing` puts their values and remarks in its head."""

from typing import Any

# The step in seconds at which the values were fitted.
PHYSICS_STEP: float
# The motor model: "pd", or "voltage" for a servo whose gains are its firmware's register values.
MOTOR: str
# Each joint's values in SI, where they differ from DEFAULTS. kp and kd are the commanded gains.
JOINTS: dict[str, dict[str, float]]
# The links that the fit changes and those welded to them, as in the model at its reference pose.
LINKS: dict[str, dict[str, Any]]
# The contact: its friction and restitution, and for MuJoCo the settings of each link's shapes.
CONTACT: dict[str, Any]
# What each environment draws at startup: uniform, or with a std normal, from low to high.
RANGES: dict[str, dict[str, Any]]
# These vary too, but cannot be drawn here.
NOT_CARRIED: dict[str, tuple[float, float]]
# MuJoCo's settings in the fit.
MUJOCO: dict[str, Any]
# For gravity compensation: each joint's parent, twist, and mass × (x, y, z, 1) in the model.
STATICS: dict[str, Any]
# Each joint's row of the learned residual.
NETWORKS: list[list[float]]
# Each kind of value: its default, its physical range, and the stages of the law that it needs.
DEFAULTS: dict[str, tuple[float, float, float, tuple[str, ...]]]
