"""Properties of the parsers written here: what others write reads back, and damage never crashes.

CSV logs, bags and live logs have theirs beside their other tests.
"""

import zipfile
from contextlib import suppress

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import gapmeter
from gapmeter import InputError
from gapmeter.recordings.formats import read_tables
from gapmeter.recordings.readers.table import Request
from gapmeter.rollout.conditions import parse_assignment

finite = st.floats(-1e6, 1e6, width=32)
matrices = arrays(np.float32, array_shapes(min_dims=2, max_dims=2, min_side=4), elements=finite)
edits = st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=3)


def write_mat(path, entries):
    scipy.io.savemat(path, entries, oned_as="column")


def write_torch(path, entries):
    import torch

    # Transposed in memory, so that the strides count.
    torch.save({k: torch.tensor(v.T.copy()).t() for k, v in entries.items()}, path)


each_format = pytest.mark.parametrize(
    ("name", "write"), [("a.mat", write_mat), ("a.pt", write_torch)]
)


def columns(path):
    [table] = read_tables(path, Request(everything=True))
    return table.columns


def edited(data, changes):
    data = bytearray(data)
    for share, byte in changes:
        data[int(share * len(data))] = byte
    return bytes(data)


@pytest.mark.slow
@each_format
@given(matrix=matrices)
def test_a_matrix_reads_back(tmp_path_factory, name, write, matrix):
    path = tmp_path_factory.mktemp("whole") / name
    write(path, {"time": np.arange(len(matrix)) / 100, "q": matrix})
    assert np.array_equal(columns(path)["q"], matrix)


@pytest.mark.slow
@each_format
@given(changes=edits)
def test_damage_is_refused_or_survived(tmp_path_factory, name, write, changes):
    path = tmp_path_factory.mktemp("damaged") / name
    write(path, {"time": np.arange(4) / 100, "q": np.ones((4, 2))})
    if zipfile.is_zipfile(path):  # Inside it, or its checksum would refuse them all.
        with zipfile.ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for member, data in members.items():
                archive.writestr(member, edited(data, changes) if member.endswith(".pkl") else data)
    else:
        path.write_bytes(edited(path.read_bytes(), changes))
    with suppress(InputError):
        assert all(np.size(column) <= 8 for column in columns(path).values())


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), min_size=1), st.sampled_from(",;\t")
)
def test_a_table_of_outcomes_is_counted_exactly(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("outcomes") / "table.csv"
    lines = [("Success", "policy", "source"), *((str(won), name, "real") for name, won in rows)]
    path.write_text("\n".join(separator.join(line) for line in lines))
    for rate in gapmeter.success(path).rates:
        own = [won for name, won in rows if name == rate.policy]
        assert (rate.count, rate.runs) == (sum(own), len(own))


@given(finite, finite, st.sampled_from(["", "*", "+"]), st.text("=:,.*+-e019 x", max_size=12))
def test_an_assignment_reads_back_or_is_refused(one, other, mode, junk):
    low, high = sorted([one, other])
    name, [spread] = parse_assignment(f"link.*.mass{mode}={low!r}:{high!r}", "--set")
    assert (name, spread.low, spread.high) == ("link.*.mass", low, high)
    assert spread.mode == {"": "value", "*": "factor", "+": "offset"}[mode]
    with suppress(InputError):
        assert all(own.low <= own.high for own in parse_assignment(junk, "--set")[1])
