"""The trained policy, for the command line: `policy.py:assemble`."""

import motion

assemble = motion.trained()
