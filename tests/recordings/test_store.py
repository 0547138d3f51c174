import resource

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapmeter
from gapmeter import Channel, InputError, Recording
from gapmeter.core.notes import Note, kind_of
from gapmeter.recordings.recording import constant
from gapmeter.recordings.store import write_recording

import rigs

names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=12)
numbers = st.floats(-1e12, 1e12)
samples = st.dictionaries(numbers, numbers, min_size=1, max_size=8)
channels = samples.map(lambda pairs: Channel(*np.array(sorted(pairs.items())).T))
recordings = st.builds(
    Recording,
    name=names,
    channels=st.dictionaries(names.map("{}.position".format), channels, max_size=4),
    conditions=st.dictionaries(
        names, numbers | names | st.booleans() | st.integers(-9, 9), max_size=3
    ),
    outcome=st.none() | st.booleans(),
    simulated=st.booleans(),
    source=names,
    notes=st.lists(names, max_size=2).map(tuple),
)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "run.h5"
    gapmeter.save_run(rigs.recording(rigs.constant_log(3, position=0.5, target=1), "run"), path)
    return path


@pytest.mark.slow
@given(recordings)
def test_round_trip_keeps_everything(tmp_path_factory, recording):
    path = tmp_path_factory.mktemp("store") / "run.h5"
    gapmeter.save_run(recording, path)
    (loaded,) = gapmeter.load_runs(path)
    assert vars(loaded) | {"channels": 0, "file": ""} == vars(recording) | {"channels": 0}
    assert list(loaded.channels) == list(recording.channels)
    for name, channel in recording.channels.items():
        assert np.array_equal(loaded.channels[name].time, channel.time)
        assert np.array_equal(loaded.channels[name].values, channel.values)


def test_plain_h5py_reads_it_as_documented(saved):
    with h5py.File(saved) as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("gapmeter-recording", 1)
        position = file["channels/j1.position"]
        assert position[-1] == 0.5
        assert file["clocks"][position.attrs["clock"]][-1] == 3
        assert len(file["clocks"]) == 1


@pytest.mark.parametrize("room", [0, 3000, 100_000, 330_000])
def test_a_disk_that_fills_gives_one_message_and_keeps_the_old_file(saved, capfd, room):
    time, before = np.arange(2000.0), saved.read_bytes()
    run = Recording("x", {f"j{n}.position": Channel(time, time) for n in range(20)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match=r"run.h5: cannot be written \(File too large\)"):
            write_recording(run, saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])
    assert not capfd.readouterr().err


def test_a_failed_write_leaves_the_old_file_whole(saved):
    before = saved.read_bytes()
    with pytest.raises(InputError, match="condition 'load'"):
        gapmeter.save_run(Recording("x", {}, conditions={"load": object()}), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_a_truncated_file_is_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(InputError, match=r"run\.h5: the HDF5 file is damaged or cut short"):
        gapmeter.load_runs(saved)


def test_a_changed_sample_fails_its_checksum(saved):
    saved.write_bytes(saved.read_bytes().replace(np.float64(0.5).tobytes() * 2, bytes(16), 1))
    with pytest.raises(InputError, match="damaged"):
        gapmeter.load_runs(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.attrs.update(format_version=2), "Upgrade gapmeter"),
        (
            lambda file: file.attrs.pop("format"),
            "no column holds a known channel|has no column 'time'",
        ),
        (lambda file: file.create_dataset("channels/big", (10**11,), "f8", chunks=True), "limit"),
        (lambda file: file.update({"channels/x": h5py.ExternalLink("other.h5", "/")}), "link"),
        (lambda file: file["channels/j1.target"].write_direct(np.full(301, np.nan)), "target.*NaN"),
    ],
)
def test_foreign_and_oversized_files_are_refused(saved, change, message):
    with h5py.File(saved, "r+") as file:
        change(file)
    with pytest.raises(InputError, match=message):
        gapmeter.load_runs(saved)


def test_folders_are_read_in_natural_order_and_equal_names_kept_apart(tmp_path):
    for number, name in enumerate(("a/run10.csv", "a/run2.csv", "b/run2.csv", "a/.hidden.csv")):
        rigs.write_csv(tmp_path, name, rigs.constant_log(0.1, position=number))
    loaded = gapmeter.load_runs([tmp_path / "a", tmp_path / "b"])
    assert [run.name for run in loaded] == ["a/run2.csv", "run10", "b/run2.csv"]


def test_import_never_replaces_another_run(tmp_path):
    first = rigs.write_csv(tmp_path, "a/run.csv", rigs.constant_log(0.1, position=0))
    other = rigs.write_csv(tmp_path, "b/run.csv", rigs.constant_log(0.1, position=1))
    for _ in range(2):
        assert gapmeter.import_runs(first, tmp_path / "out") == [tmp_path / "out/run.h5"]
    with pytest.raises(InputError, match="holds another run"):
        gapmeter.import_runs(other, tmp_path / "out")


def test_a_long_constant_takes_no_memory_and_is_stored_whole(tmp_path):
    time = np.arange(100_000) / 500
    run = Recording("run", {"j.kp": Channel(time, np.full(len(time), 25.0))})
    for name in ("first.h5", "second.h5"):
        write_recording(run, tmp_path / name)
        (run,) = gapmeter.load_runs(tmp_path / name)
    values = run.channels["j.kp"].values
    assert values.strides == (0,) and values.tolist() == [25.0] * len(time)


def test_a_note_keeps_its_kind(tmp_path):
    run = gapmeter.Recording("a", {}, notes=("plain", Note("typed", "unused_columns")))
    gapmeter.save_run(run, tmp_path / "a.h5")
    notes = gapmeter.load_runs(tmp_path / "a.h5")[0].notes
    assert [(note, kind_of(note)) for note in notes] == [("plain", ""), ("typed", "unused_columns")]


def test_a_long_constant_takes_no_room_and_cannot_change_unnoticed(tmp_path):
    time, path = np.arange(200_000) / 500, tmp_path / "a.h5"
    gain = gapmeter.Channel(time, constant(20.1, len(time)))
    gapmeter.save_run(gapmeter.Recording("a", {"j.kp": gain}), path)
    assert path.stat().st_size < 1.1 * time.nbytes
    with h5py.File(path) as file:
        assert np.array_equal(file["channels/j.kp"], gain.values)
    path.write_bytes(path.read_bytes().replace(np.float64(20.1).tobytes(), bytes(8)))
    with pytest.raises(InputError, match="damaged"):
        gapmeter.load_runs(path)
