"""Parquet, NumPy, MAT and foreign HDF5 files."""

import io
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress
from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

import gapmeter
from gapmeter.core.errors import InputError
from gapmeter.recordings.formats import read_tables
from gapmeter.recordings.readers import array_catalog, limits, mat, npz
from gapmeter.recordings.readers import hdf5 as hdf5_reader
from gapmeter.recordings.readers.table import Request

TIME = np.arange(50) / 100
MATRIX = np.sin(np.arange(150.0)).reshape(50, 3)
PLAIN = {"time": TIME, "knee.position": MATRIX[:, 0], "knee.target": MATRIX[:, 1]}
MAT_73_HEADER = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM"


def write_parquet(path, arrays):
    pq.write_table(pa.table({name: list(values) for name, values in arrays.items()}), path)


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_mat_73(path, arrays):
    """As MATLAB lays it out: transposed, at least 2-D, and with each class as an attribute."""

    def add(group, name, value):
        if isinstance(value, dict):
            member, kind = group.create_group(name), "struct"
            for key, item in value.items():
                add(member, key, item)
        elif isinstance(value, str):
            codes = np.array([[ord(letter)] for letter in value], np.uint16)
            member, kind = group.create_dataset(name, data=codes), "char"
        elif np.asarray(value).dtype == object:
            cells = [[add(group.file.require_group("#refs#"), item, item).ref] for item in value]
            member, kind = group.create_dataset(name, data=cells, dtype=h5py.ref_dtype), "cell"
        else:
            data = np.atleast_2d(value).T
            member, kind = group.create_dataset(name, data=data, compression="gzip"), "double"
        member.attrs["MATLAB_class"] = np.bytes_(kind)
        return member

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in arrays.items():
            add(file, name, value)
    with path.open("r+b") as file:
        file.write(MAT_73_HEADER)


WRITERS = {
    "log.parquet": write_parquet,
    "log.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "log.h5": write_hdf5,
    "v5.mat": scipy.io.savemat,
    "v7.mat": lambda path, arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "v73.mat": write_mat_73,
}
MATS = [name for name in WRITERS if name.endswith(".mat")]
every_format = pytest.mark.parametrize("name", WRITERS)


@pytest.fixture
def write(tmp_path):
    def write_file(name, arrays):
        WRITERS[name](tmp_path / name, arrays)
        return tmp_path / name

    return write_file


def read(path, *named, **options):
    (table,) = read_tables(path, Request(named=frozenset(named), **options))
    return table


def assert_is_plain(path):
    (run,) = gapmeter.load_runs(path)
    assert set(run.channels) == {"knee.position", "knee.target"}
    assert np.array_equal(run.channels["knee.target"].time, TIME)
    assert np.array_equal(run.channels["knee.target"].values, MATRIX[:, 1])


def assert_fault(table, column, message):
    with pytest.raises(InputError, match=message):
        table.read(table.find(column))


@every_format
def test_the_plain_layout_needs_no_mapping(write, name):
    assert_is_plain(write(name, PLAIN))


@every_format
def test_matrices_are_read_in_blocks(write, name, monkeypatch):
    for module in (hdf5_reader, mat, npz):
        monkeypatch.setattr(module, "BLOCK_BYTES", 64)
    shares = []
    arrays = {
        "t": TIME,
        "q": MATRIX,
        "f": np.asfortranarray(MATRIX),
        "n": np.arange(50, dtype="i2"),
    }
    table = read(write(name, arrays), progress=shares.append)
    for key, values in arrays.items():
        assert table.columns[key].dtype == np.float64
        assert np.array_equal(table.columns[key], values)
    assert np.array_equal(table.read("q[2]"), MATRIX[:, 2])
    assert shares == sorted(shares) and shares[0] < 1 == shares[-1]


@every_format
def test_units_in_names(write, name):
    path = write(name, {"time [ms]": TIME * 1000, "knee.position (deg)": np.full(50, 90.0)})
    channel = gapmeter.load_runs(path)[0].channels["knee.position"]
    assert channel.time == pytest.approx(TIME) and channel.values == pytest.approx(np.pi / 2)


@every_format
def test_large_arrays_are_loaded_only_if_wanted(write, name, monkeypatch):
    path = write(name, PLAIN | {"cloud": np.ones((50, 20))})
    monkeypatch.setattr(array_catalog, "SPARE_VALUES", 10)
    assert read(path).skipped == ("cloud",)
    assert read(path, "cloud").columns["cloud"].shape == (50, 20)
    assert "cloud" in read(path, everything=True).columns
    monkeypatch.setattr(limits, "MAX_VALUES", 500)
    assert_is_plain(path)
    assert "too large" in read(path, everything=True).notes[0]
    with pytest.raises(InputError, match="1,150 numbers, over the limit"):
        read(path, "cloud")


@every_format
def test_cut_off_files_are_refused(write, name):
    path = write(name, PLAIN)
    whole = path.read_bytes()
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 9):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=name):
            gapmeter.load_runs(path)


@every_format
def test_a_changed_byte_raises_nothing_but_an_input_error(write, name):
    path = write(name, PLAIN | {"q": MATRIX})
    whole = path.read_bytes()
    for place in range(0, len(whole), len(whole) // 60):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        with suppress(InputError):
            read(path)


@every_format
def test_too_many_members_are_refused(write, name, monkeypatch):
    monkeypatch.setattr(array_catalog, "MAX_MEMBERS", 2)
    with pytest.raises(InputError, match="2 members"):
        read(write(name, PLAIN))


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "log.parquet"])
def test_lengths_scalars_images_and_complex_numbers(write, name):
    others = {"slow": TIME[::5], "kp": 20.0, "images": np.zeros((50, 4, 4)), "z": TIME * 1j}
    path = write(name, PLAIN | others)
    table = read(path)
    assert (table.columns["slow"].shape, table.columns["kp"].shape) == ((10,), ())
    assert table.skipped == ("images",)
    assert_fault(table, "z", "complex")
    assert_fault(read(path, "images"), "images", r"shape \(50, 4, 4\)")
    assert_is_plain(path)


@pytest.mark.parametrize(
    ("name", "joints"),
    [
        ("log.parquet", [["hip", "knee"]] * 50),
        ("log.npz", ["hip", "knee"]),
        ("log.h5", ["hip", "knee"]),
        ("v5.mat", ["hip", "knee"]),
        *((name, np.array(["hip", "knee"], object)) for name in MATS),
    ],
)
def test_joint_names_are_noted(write, name, joints):
    table = read(write(name, {"joint_names": joints} | PLAIN))
    assert table.notes == ("'joint_names' lists the names hip, knee",)


@pytest.mark.parametrize("name", ["log.parquet", "log.npz", "log.h5"])
def test_text_is_refused_only_where_it_is_used(write, name):
    assert_is_plain(write(name, PLAIN | {"mode": ["walk"] * 50}))
    with pytest.raises(InputError, match=r"knee.target.*holds text"):
        gapmeter.load_runs(write(name, PLAIN | {"knee.target": ["0.1"] * 50}))


def test_parquet_types(write):
    columns = {
        "arm": [{"q": [1.0, 2.0], "mode": "a", "on": True}, None, {"q": [3.0, None], "on": False}],
        "map": pa.array([[("a", 1)]] * 3, pa.map_(pa.string(), pa.int8())),
        "stamp": pa.array([1_700_000_000_500, None, 0], pa.timestamp("ms", "Asia/Tokyo")),
        "span": pa.array([1, 2, 3], pa.duration("us")),
        "fixed": pa.array([[1, 2]] * 3, pa.list_(pa.int32(), 2)),
        "ragged": [[1.0], [1.0, 2.0], [1.0]],
        "image": [[[1]], [[2]], [[3]]],
        "exact": [Decimal("0.5")] * 3,
        "half": np.ones(3, np.float16),
        "empty": [None] * 3,
    }
    path = write("log.parquet", PLAIN)
    pq.write_table(pa.table(columns), path, row_group_size=2)
    table = read(path)
    expected = {
        "arm.q": [[1, 2], [np.nan, np.nan], [3, np.nan]],
        "arm.on": [1, np.nan, 0],
        "stamp": [1_700_000_000.5, np.nan, 0],
        "span": [1e-6, 2e-6, 3e-6],
        "fixed": [[1, 2]] * 3,
        "exact": [0.5] * 3,
        "half": [1] * 3,
        "empty": [np.nan] * 3,
    }
    for name, values in expected.items():
        assert np.array_equal(table.columns[name], values, equal_nan=True), name
    assert table.units == {"stamp": "s", "span": "s"}
    assert "image" in table.skipped
    assert_fault(table, "ragged", "differing lengths")


def test_a_pandas_index_is_a_column(tmp_path):
    path, frame = tmp_path / "log.parquet", pd.DataFrame(PLAIN).set_index("time")
    frame.to_parquet(path)
    assert_is_plain(path)
    frame.set_axis(pd.to_timedelta(np.arange(50) * 10, "ms")).to_parquet(path)
    assert np.array_equal(read(path).columns["index"], TIME)
    frame.set_axis(pd.RangeIndex(0, 500, 10, name="time [ms]")).to_parquet(path)
    assert gapmeter.load_runs(path)[0].channels["knee.target"].time == pytest.approx(TIME)


def test_two_columns_of_one_name_are_refused(tmp_path):
    path = tmp_path / "log.parquet"
    pq.write_table(pa.table([TIME] * 3, names=["time", "knee.target", "knee.target"]), path)
    with pytest.raises(InputError, match="name of 2 arrays"):
        gapmeter.load_runs(path)


def test_parquet_without_pyarrow_names_the_extra(write, monkeypatch):
    path = write("log.parquet", PLAIN)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"\[parquet\]"):
        read(path)


def test_structured_arrays(tmp_path, write):
    knee = [("position", "f8"), ("target", ">f8")]
    records = np.zeros(
        50, [("time", "f8"), ("knee", knee), ("θ", "f8", 3), ("image", "u1", (2, 2))]
    )
    records["time"], records["knee"]["target"], records["θ"] = TIME, MATRIX[:, 1], MATRIX
    with pytest.warns(UserWarning, match="format 3.0"):
        np.save(tmp_path / "log.npy", records)
        archive = write("log.npz", {"log": records})
    assert_is_plain(tmp_path / "log.npy")
    assert_is_plain(archive)
    assert np.array_equal(read(tmp_path / "log.npy").columns["θ"], MATRIX)
    table = read(write("log.h5", {"run/log": records}), clocks=())
    assert np.array_equal(table.columns["run/log/θ"], MATRIX)
    assert np.array_equal(table.columns["run/log/knee/target"], MATRIX[:, 1])
    assert table.skipped == ("run/log/image",)


def test_a_bare_npy_and_dates(tmp_path, write):
    np.save(tmp_path / "log.npy", MATRIX)
    assert np.array_equal(read(tmp_path / "log.npy").read("array[1]"), MATRIX[:, 1])
    table = read(write("log.npz", {"time": np.array([1500, "NaT"], "datetime64[ms]")}))
    assert np.array_equal(table.columns["time"], [1.5, np.nan], equal_nan=True)


def test_pickles_are_not_loaded(tmp_path, write):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    objects = np.array([Marker()])
    assert_is_plain(write("log.npz", PLAIN | {"config": objects}))
    np.save(tmp_path / "log.npy", objects)
    for path in (write("log.npz", {"log": objects}), tmp_path / "log.npy"):
        with pytest.raises(InputError, match="pickled"):
            gapmeter.load_runs(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", MATS)
def test_mat_structs(write, name):
    knee = {"position": MATRIX[:, :1], "note": "left", "target": MATRIX[:, 1]}
    path = write(name, {"log": {"time": TIME, "knee": knee, "kp": 3.0}})
    assert_is_plain(path)
    table = read(path, clocks=("log.time",))
    assert np.array_equal(table.columns["log.knee.position"], MATRIX[:, 0])
    assert table.skipped == ("log.knee.note",)


@pytest.mark.parametrize("name", MATS)
def test_deep_nesting_is_refused(write, name):
    nested = {"time": TIME}
    for _ in range(20):
        nested = {"inner": nested}
    with pytest.raises(InputError, match="levels of nesting"):
        read(write(name, nested))


def test_mat_containers_say_how_to_save_them(write):
    containers = {
        "vertcat": np.zeros(4, [("q", "f8")]),
        "cell2mat": np.array([1.0, 2.0], object),
        "sparse": scipy.sparse.csc_array(MATRIX),
    }
    for message, value in containers.items():
        path = write("v7.mat", {"s": value} | PLAIN)
        assert_is_plain(path)
        with pytest.raises(InputError, match=message):
            read(path, "s.q")


def mat_element(kind, data):
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def mat_file(path, matrix_class, body, packed=False):
    variable = mat_element(14, mat_element(6, struct.pack("<II", matrix_class, 0)) + body)
    if packed:
        variable = struct.pack("<II", 15, len(zlib.compress(variable))) + zlib.compress(variable)
    path.write_bytes(b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\x01IM" + variable)
    return path


def test_a_matlab_table_says_how_to_save_it(tmp_path, write):
    texts = b"".join(mat_element(1, text) for text in (b"T", b"MCOS", b"timetable"))
    newer = write("v73.mat", {"T": np.ones(6)})
    with h5py.File(newer, "r+") as file:
        file["T"].attrs["MATLAB_class"] = np.bytes_("timetable")
    for path in (mat_file(tmp_path / "table.mat", 17, texts), newer):
        with pytest.raises(InputError, match=r"'T'.*table2struct"):
            gapmeter.load_runs(path)


def test_mat_version_4_is_refused(tmp_path):
    scipy.io.savemat(tmp_path / "log.mat", PLAIN, format="4")
    with pytest.raises(InputError, match="'-v7'"):
        read(tmp_path / "log.mat")


def test_a_wrong_checksum_is_refused(write):
    for arrays in ({"time": TIME}, {"log": {"time": TIME}}):
        path = write("v7.mat", arrays)
        whole = path.read_bytes()
        path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
        with pytest.raises(InputError, match="not a whole MAT file"):
            read(path)


def test_hdf5_groups_and_attributes(write):
    path = write("log.h5", {"state/t": TIME, "state/arm/q": MATRIX, "command/t": TIME[::2]})
    with h5py.File(path, "r+") as file:
        file["state/arm/q"].attrs.update(Units=np.bytes_("deg"), names=["a", "b", "c"])
        file["state/t"].attrs["unit"] = "ms"
        file["state/arm/loop"] = file["state"]
    table = read(path)
    assert set(table.columns) == {"state/t", "state/arm/q", "command/t"}
    assert table.units == {"state/arm/q": "deg", "state/t": "ms"}
    assert table.notes == ("'state/arm/q/names' lists the names a, b, c",)


def test_hdf5_never_reads_other_files(tmp_path, write):
    other, raw = tmp_path / "other.h5", tmp_path / "raw"
    write_hdf5(other, {"q": TIME})
    TIME.tofile(raw)
    path = write("log.h5", PLAIN)
    layout = h5py.VirtualLayout((50,), "f8")
    layout[:] = h5py.VirtualSource(other, "q", (50,))
    with h5py.File(path, "r+") as file:
        file["linked"] = h5py.ExternalLink(other, "/")
        file["soft"] = h5py.SoftLink("/linked/q")
        file.create_dataset("outside", (50,), "f8", external=[(raw, 0, 400)])
        file.create_virtual_dataset("virtual", layout)
    assert read(path, everything=True).skipped == ("linked", "outside", "soft", "virtual")
    assert_fault(read(path, "soft"), "soft", "link")
    for name in ("outside", "virtual"):
        assert_fault(read(path, name), name, "other files")
    with pytest.raises(InputError, match="link"):
        read(path, "linked/q")


def write_huge_claims(folder, rows):
    with h5py.File(folder / "sparse.h5", "w") as file:
        file.create_dataset("time", (rows,), "f8", chunks=(1000,))
    with h5py.File(folder / "sparse.mat", "w", userblock_size=512) as file:
        dataset = file.create_dataset("time", (1, rows), "f8", chunks=(1, 1000))
        dataset.attrs["MATLAB_class"] = np.bytes_("double")
    with (folder / "sparse.mat").open("r+b") as file:
        file.write(MAT_73_HEADER)
    header = io.BytesIO()
    described = {"descr": [("time", "<f8")], "fortran_order": False, "shape": (rows,)}
    np.lib.format.write_array_header_1_0(header, described)
    (folder / "lying.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(folder / "lying.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.npy", header.getvalue() + bytes(10**6))
    body = mat_element(5, struct.pack("<ii", rows, 1)) + mat_element(1, b"time")
    mat_file(folder / "lying.mat", 6, body + mat_element(9, bytes(10**6)), packed=True)

    def footer_integer(number):
        groups = [2 * number >> shift & 0x7F for shift in range(0, (2 * number).bit_length(), 7)]
        return b"\x16" + bytes(group | 0x80 for group in groups[:-1]) + bytes(groups[-1:])

    parquet = folder / "lying.parquet"
    pq.write_table(pa.table({"time": np.zeros(12345)}), parquet)
    whole = parquet.read_bytes()
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    footer = whole[start:-8].replace(footer_integer(12345), footer_integer(rows))
    parquet.write_bytes(whole[:start] + footer + struct.pack("<I", len(footer)) + b"PAR1")


CAPPED = """
import pathlib, resource, sys
import psutil, pyarrow.parquet
from gapmeter.core.errors import InputError
from gapmeter.recordings.formats import read_tables
from gapmeter.recordings.readers.table import Request

cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[1:]:
    try:
        read_tables(pathlib.Path(name), Request())
    except InputError as error:
        print(error.problem)
"""


def problems_in_capped_process(*files):
    command = [sys.executable, "-c", CAPPED, *files]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.slow
def test_damage_that_would_hang_or_abort_the_libraries(write):
    hdf5 = write("log.h5", PLAIN | {"joint_names": ["hip", "knee"]})
    data = bytearray(hdf5.read_bytes())
    data[data.index(b"GCOL") + 24] = 200  # The first text's length.
    hdf5.write_bytes(data)
    parquet = write("log.parquet", {"q": MATRIX})
    data = parquet.read_bytes()
    # The column chunk's type: from double to boolean.
    footer_start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    place = data.index(b"\x1c\x15\x0a", footer_start) + 2
    parquet.write_bytes(data[:place] + b"\0" + data[place + 1 :])
    first, second = problems_in_capped_process(hdf5, parquet)
    assert "heap of texts is damaged" in first and "not a whole Parquet file" in second


def test_small_files_that_claim_huge_arrays_are_refused_under_a_memory_cap(tmp_path):
    files = []
    for rows in (2_000_000_000, 400_000_000):
        (tmp_path / str(rows)).mkdir()
        write_huge_claims(tmp_path / str(rows), rows)
        files += (tmp_path / str(rows)).iterdir()
    over = "holds 2,000,000,000 numbers, over the limit of 500,000,000"
    assert (
        problems_in_capped_process(*files) == [over] * 6 + ["needs more memory than there is"] * 6
    )
