"""`get_dataset`: fetches a public data set."""

from pathlib import Path

from gapmeter.core.files import PathLike
from gapmeter.features.datasets.download import fetch_dataset, find_dataset


def get_dataset(name: str, out: PathLike, *, overwrite: bool = False) -> Path:
    """Fetch a public data set into `out`, beside `train/` and `holdout/`.

    Returns its robot.toml, or `out` for a set that has no robot.
    """
    dataset = find_dataset(name)
    fetch_dataset(dataset, Path(out), overwrite)
    return Path(out) / "robot.toml" if dataset.robot else Path(out)
