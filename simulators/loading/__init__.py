"""From a URDF or MJCF file to a Mechanism."""
