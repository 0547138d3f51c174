"""The command's search leaves the slow packages unloaded, and Nevergrad whole."""

import subprocess
import sys

import pytest

SCRIPT = """
import sys
import numpy as np
from gapmeter.core.spelling import spell_for_a_shell
from gapmeter.sysid.optimizers.cma import CMA

spell_for_a_shell()

search = CMA(np.zeros(2), 0.1, 8, seed=0)
search.tell(point @ point for point in search.ask())
print({"matplotlib.pyplot", "scipy.signal", "scipy.stats", "sklearn"} & set(sys.modules))

from nevergrad.parametrization.transforms import CumulativeDensity
print(CumulativeDensity().forward(np.array([1.96])).round(3))
from scipy.stats.qmc import Sobol
"""


@pytest.mark.slow
def test_the_deferred_packages_load_at_their_first_use():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["set()", "[0.975]"]), done.stderr
