"""Installs the five top-level source folders as the one import package `gapmeter`."""

from setuptools import find_packages, setup

FOLDERS = {
    "gapmeter": "gapmeter",
    "gapmeter.cli": "cli",
    "gapmeter.recordings": "recordings",
    "gapmeter.simulators": "simulators",
    "gapmeter.sysid": "sysid",
}

# Found rather than listed, so that a new subpackage cannot be left out of the wheel.
SUBPACKAGES = [
    f"{package}.{name}" for package, folder in FOLDERS.items() for name in find_packages(folder)
]

setup(
    package_dir=FOLDERS,
    packages=sorted({*FOLDERS, *SUBPACKAGES}),
    package_data={"": ["py.typed", "*.pyi", "*.html", "*.toml", "*.css", "*.js", "three/*"]},
)
