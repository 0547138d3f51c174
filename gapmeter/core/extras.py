"""Packages that only some users need."""

from importlib import import_module
from types import ModuleType

from gapmeter.core.errors import InputError


def require(module: str, extra: str, where: object) -> ModuleType:
    """Import a module, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            where,
            f"needs the package {module.partition('.')[0]}, which is not installed",
            f'In gapmeter\'s source folder, run: pip install ".[{extra}]"',
        ) from None
