"""Packages that only some users need."""

from importlib import import_module
from types import ModuleType

from gapmeter.core.errors import InputError, MissingExtraError


def how_to_install(*extras: str) -> str:
    return f'In gapmeter\'s source folder, run: pip install ".[{",".join(extras)}]"'


def require(module: str, extra: str, where: object) -> ModuleType:
    """Import a module, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise MissingExtraError(
            where,
            f"needs the package {module.partition('.')[0]}, which is not installed",
            how_to_install(extra),
        ) from None
    except ImportError as error:
        raise InputError(
            where,
            f"cannot load the package {module.partition('.')[0]}: {error}",
            f'Install what it lacks, or run in gapmeter\'s source folder: pip install ".[{extra}]"',
        ) from None
