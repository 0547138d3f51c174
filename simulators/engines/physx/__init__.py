"""The PhysX engine, through SAPIEN."""

import warnings

from gapmeter.core.extras import require
from gapmeter.core.spelling import option

with warnings.catch_warnings(action="ignore"):  # It warns of a missing Vulkan, which only draws.
    sapien = require("sapien", "physx", option("sim", "physx"))
physx = sapien.physx
