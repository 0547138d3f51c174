"""Imports Nevergrad, but defers the packages that only its other optimisers use.

They are three quarters of its import, which would otherwise cost as much as a small fit. Only
the command does this: a library must not touch `sys.modules` under its caller.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from gapmeter.core.spelling import in_a_shell

# Each with the names that Nevergrad binds as it loads. Any other name imports the real module.
_DEFERRED = {
    "bayes_opt": ("BayesianOptimization", "UtilityFunction"),
    "matplotlib.pyplot": ("gca", "ion", "savefig"),
    "pytest": (),
    "scipy.signal": (),
    "scipy.stats": ("kendalltau", "norm"),
}


def import_nevergrad() -> Any:
    state = np.random.get_state()  # noqa: NPY002  # The import draws from the global state.
    absent = (name for name in _DEFERRED if name not in sys.modules)
    sys.modules.update({name: _ModuleProxy(name) for name in absent if in_a_shell()})
    with suppress(ImportError):  # Another version may want a submodule, which a proxy lacks.
        try:
            import_module("nevergrad")
            import_module("cma")  # Nevergrad would import it at the first `ask`.
        finally:
            _withdraw_proxies()
    nevergrad = import_module("nevergrad")
    np.random.set_state(state)  # noqa: NPY002
    return nevergrad


def _withdraw_proxies() -> None:
    for name in _DEFERRED:
        if isinstance(sys.modules.get(name), _ModuleProxy):
            del sys.modules[name]


def _load(module: str, name: str) -> Any:
    _withdraw_proxies()
    return getattr(import_module(module), name)


class _ModuleProxy(ModuleType):
    """`importlib.util.LazyLoader` will not do, as an `import` statement sets that off."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Every `from … import` looks for a `__path__`.
            raise AttributeError(name)
        load = partial(_load, self.__name__, name)
        return _CallableProxy(load) if name in _DEFERRED[self.__name__] else load()


class _CallableProxy:
    """For a function, or an object with methods, which is loaded at the first call."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._load()(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _CallableProxy(lambda: getattr(self._load(), name))
