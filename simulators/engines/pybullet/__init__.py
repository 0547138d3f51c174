"""The PyBullet engine."""

from gapmeter.simulators.engines.quiet import silenced

with silenced():  # Its first import prints a banner.
    import pybullet  # noqa: F401
