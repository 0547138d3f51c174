"""Measure the gap between a robot and its simulator, and fit the simulator to close it."""

import sys
from importlib import import_module

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "IPython" in sys.modules:
    import_module("gapmeter.report.lookup").register_formatters()
