"""Fetches a public data set from its pinned source and lays it out ready to use."""

import hashlib
import os
import tomllib
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from pathlib import Path
from urllib.parse import quote

from gapmeter.core.errors import InputError, suggest
from gapmeter.core.files import Output, cache_folder, replacing, write_text
from gapmeter.recordings.recording import Recording
from gapmeter.recordings.sources import read_runs
from gapmeter.recordings.store import write_recording
from gapmeter.simulators.model.robot import read_robot

SOURCE_URL = "https://raw.githubusercontent.com"
_SPLITS = ("train", "holdout")


@dataclass(frozen=True)
class PinnedFile:
    """`mirror_path` is its place under GAPMETER_DATA, and `saved_as` under the output folder.

    `run` is the folder that it is in, if several files make one run. A `role` may join two splits
    with a plus.
    """

    role: str
    saved_as: str
    mirror_path: str
    repository: str
    commit: str
    source_path: str
    sha256: str
    run: str = ""

    @property
    def url(self) -> str:
        return f"{SOURCE_URL}/{self.repository}/{self.commit}/{quote(self.source_path)}"


@dataclass(frozen=True)
class Dataset:
    name: str
    summary: str
    credit: str
    licence: str
    robot: str
    files: tuple[PinnedFile, ...]
    # A model written here from the source's description, if the source ships none.
    urdf: str = ""
    # Further files written here, such as a policy's description, by their names.
    texts: dict[str, str] = field(default_factory=dict)
    # What to run first, if it holds no runs. `./` is its folder.
    first_command: str = ""
    # For runs that are in both splits, each one's seconds: from the first, and up to the second.
    spans: dict[str, list[float]] = field(default_factory=dict)

    def runs(self, split: str) -> dict[str, PinnedFile]:
        """Each run's path, with one of its files."""
        own = (file for file in self.files if split in file.role.split("+"))
        return {file.run or file.saved_as: file for file in own}


@cache
def catalog() -> dict[str, Dataset]:
    datasets = {}
    entries = resources.files("gapmeter.features.datasets.catalog").iterdir()
    for entry in sorted(entries, key=lambda entry: entry.name):
        if entry.name.endswith(".toml"):
            fields = tomllib.loads(entry.read_text(encoding="utf-8"))
            files = tuple(PinnedFile(**file) for file in fields.pop("file"))
            name = entry.name.removesuffix(".toml")
            datasets[name] = Dataset(name=name, files=files, **fields)
    return datasets


def find_dataset(name: str) -> Dataset:
    datasets = catalog()
    if name not in datasets:
        raise InputError(name, "no such data set", suggest(name, datasets))
    return datasets[name]


def fetch_dataset(dataset: Dataset, out: Path, overwrite: bool = False) -> None:
    """Nothing reaches `out` until every file has arrived and passed its checksum."""
    output = Output(
        f"data set {dataset.name}", overwrite, frozenset(f.sha256 for f in dataset.files)
    )
    texts = {"robot.toml": dataset.robot, **dataset.texts} if dataset.robot else {}
    texts |= {"model/model.urdf": dataset.urdf} if dataset.urdf else {}
    texts["CREDIT.txt"] = f"{dataset.credit}\n{dataset.licence}\n"
    for name, text in texts.items():
        output.check(out / name, sha256=hashlib.sha256(text.encode()).hexdigest())
    for file in dataset.files:
        output.check(out / file.saved_as, sha256=file.sha256)
    sources = [_obtain(file) for file in dataset.files]
    with output.folder(out) as staged:
        for file, source in zip(dataset.files, sources, strict=True):
            _copy(source, staged / file.saved_as)
        for name, text in texts.items():
            write_text(staged / name, text)
        if dataset.robot:
            _convert_runs(dataset, staged)


def _convert_runs(dataset: Dataset, folder: Path) -> None:
    mapping = read_robot(folder / "robot.toml").mapping
    for split in _SPLITS:
        for path, file in dataset.runs(split).items():
            source = file.url.rpartition("/")[0] if file.run else file.url
            recording = replace(read_runs(folder / path, mapping)[0], source=source)
            if file.role != split:
                recording = _cut(recording, *dataset.spans[split])
            write_recording(recording, folder / split / f"{recording.name}.h5")


def _cut(run: Recording, start: float, end: float) -> Recording:
    channels = {}
    for name, channel in run.channels.items():
        rows = slice(*channel.time.searchsorted([start, end]))
        channels[name] = replace(channel, time=channel.time[rows], values=channel.values[rows])
    return replace(run, name=f"{run.name}_{start:g}-{end:g}s", channels=channels)


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as scratch:
        scratch.write_bytes(source.read_bytes())


def _obtain(file: PinnedFile) -> Path:
    mirror = os.environ.get("GAPMETER_DATA")
    if not mirror:
        return _download(file)
    path = Path(mirror) / file.mirror_path
    cure = "Put the original there, or unset GAPMETER_DATA to download it"
    if not path.is_file():
        raise InputError(path, "no such file under GAPMETER_DATA", cure)
    if hashlib.sha256(path.read_bytes()).hexdigest() != file.sha256:
        raise InputError(path, "its SHA-256 is not that of the published file", cure)
    return path


def _download(file: PinnedFile) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    cache = cache_folder()
    try:
        return Path(pooch.retrieve(file.url, f"sha256:{file.sha256}", file.sha256, cache))
    except OSError as error:  # First, as some errors of `requests` are ValueErrors too.
        if error.errno or isinstance(error, PermissionError):  # Those of `requests` have no errno.
            cure = "Point GAPMETER_CACHE at a folder that can take the files"
            raise InputError(
                cache, f"cannot be written ({error.strerror or 'no permission'})", cure
            ) from None
        raise InputError(
            file.url,
            f"could not be downloaded ({type(error).__name__})",
            "Check the connection, or point GAPMETER_DATA at a folder that holds the files",
        ) from None
    except ValueError:
        raise InputError(
            file.url, "the download's SHA-256 is not that of the published file", "Try again"
        ) from None
