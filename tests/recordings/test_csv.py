import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gapmeter
from gapmeter import InputError
from gapmeter.recordings.readers.csv import reader
from gapmeter.recordings.readers.table import Request

import rigs

CLEAN = "time,j1.position,j1.target\n0.0,0.5,1\n0.01,-0.25,1.5\n0.02,1e-3,2\n"
HEADER, *ROWS = CLEAN.splitlines()


def read(folder, text, encoding="utf-8", robot=None):
    path = folder / "run.csv"
    path.write_bytes(text.encode(encoding))
    return gapmeter.load_runs(path, robot=robot)[0]


def lines(*parts):
    return "\n".join(parts) + "\n"


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "blanks": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": lines(
        HEADER.replace(",", ";"), *(r.replace(",", ";").replace(".", ",") for r in ROWS)
    ),
    "quoted decimal commas": lines(HEADER, '0,"0,5",1', '"0,01","-0,25","1,5"', '"0,02","0,001",2'),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.replace("time", "TIME").replace("position", "Position"),
    "title": "Real time log, rig 3\ntime,12:30\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": lines("# made by hand", HEADER, "# start", *ROWS, "# end"),
    "numpy header": "# " + CLEAN,
    "empty rows": lines(",,", HEADER, "", ROWS[0], ",,", *ROWS[1:], ""),
    "index column": lines("," + HEADER, *(f"{n},{row}" for n, row in enumerate(ROWS))),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "text column": lines(HEADER + ",mode", *(row + ',"a, b"' for row in ROWS)),
    "repeated header": lines(HEADER, ROWS[0], HEADER, *ROWS[1:]),
    "units in header": lines(
        "time (ms),j1.position [mm],j1.target [rad]", "0,500,1", "10,-250,1.5", "20,1,2"
    ),
    "units row": lines(HEADER, "ms,mm,rad", "0,500,1", "10,-250,1.5", "20,1,2"),
    "typographic minus": CLEAN.replace("-0.25", "\u22120.25"),
    "a table beside it": lines(HEADER + ",,largest", ROWS[0] + ",,0.5", *ROWS[1:]),
    "cut last row": CLEAN + "0.03,0.",
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_saved_another_way_reads_the_same(tmp_path, text):
    channels = read(tmp_path, text).channels
    assert list(channels) == ["j1.position", "j1.target"]
    assert channels["j1.position"].time == pytest.approx([0, 0.01, 0.02])
    assert channels["j1.position"].values == pytest.approx([0.5, -0.25, 0.001])
    assert channels["j1.target"].values.tolist() == [1, 1.5, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(tmp_path, encoding):
    run = read(tmp_path, "time,Süd.position [°]\n0,180\n0.1,90\n", encoding)
    assert run.channels["Süd.position"].values == pytest.approx([math.pi, math.pi / 2])


@pytest.mark.parametrize("power_cut", ["", "\0" * 50], ids=["whole", "padded"])
@pytest.mark.parametrize(
    ("joint", "encoding"),
    [
        *((joint, "cp1252") for joint in ("Süd", "épaule", "muñeca", "Fuß", "højre", "rotação")),
        *((joint, "cp1251") for joint in ("колено", "плечо")),
        *(("膝", encoding) for encoding in ("utf-8", "utf-16", "utf-16-be", "utf-32")),
    ],
)
def test_one_word_among_many_numbers_tells_the_encoding(tmp_path, joint, encoding, power_cut):
    text = lines(f"time,{joint}.position", *(f"{n / 100},{n / 7:.4f}" for n in range(2000)))
    assert list(read(tmp_path, text + power_cut, encoding).channels) == [f"{joint}.position"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADER, "no header with a column 'time' that has numbers"),
        (lines(HEADER, ROWS[0]), "two or more rows"),
        (CLEAN.replace("time", "stamp"), "no header with a column 'time'"),
        (CLEAN.replace("-0.25", "oops"), "line 3, column 'j1.position': 'oops' is not a number"),
        (CLEAN.replace("1.5", '"1,500"'), "line 3.*'1,500' is ambiguous"),
        (CLEAN.replace("-0.25", "-0,25"), "line 3: 4 cells under a header of 3"),
        (CLEAN.replace("-0.25,", ""), "line 3: 2 cells under a header of 3"),
        (CLEAN.replace("target", "position"), "two columns are called 'j1.position'"),
        (CLEAN.replace("target", "POSITION"), "both give j1.position"),
        (CLEAN.replace("target", "torque"), "measured or commanded.*j1.effort.*j1.feedforward"),
        (CLEAN.replace("position", "position [ticks]"), "'ticks' is not a known unit"),
        (CLEAN.replace("j1.", "j1_"), "no column holds a known channel"),
        (CLEAN + "mean,0.1,1.5\n", "line 5, column 'time'"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, text)
    assert "run.csv" in str(caught.value)


def test_missing_cells_are_left_out_and_said(tmp_path):
    text = lines(HEADER + ",j1.kd,x", "0,1,1,,7", "0.01,NaN,2,,7", "0.02,3,,,7", ",4,4,,7")
    run = read(tmp_path, text)
    assert run.channels["j1.position"].time.tolist() == [0, 0.02]
    assert run.channels["j1.target"].time.tolist() == [0, 0.01]
    assert "j1.kd" not in run.channels
    notes = " ".join([*run.notes, *map(str, run.findings)])
    for said in (
        "j1.position (1, from line 3)",
        "absent: j1.kd",
        "columns: x",
        "stamp in 1 row (line 5)",
    ):
        assert said in notes


def test_backward_and_repeated_stamps_are_mended_and_reported_by_row(tmp_path):
    stamps = [0, 0.01, 0.03, 0.02, 0.02, 0.04]
    run = read(tmp_path, lines("time,j1.position", *(f"{t},{n}" for n, t in enumerate(stamps))))
    assert run.channels["j1.position"].time.tolist() == [0, 0.01, 0.02, 0.03, 0.04]
    assert run.channels["j1.position"].values.tolist() == [0, 1, 4, 2, 5]
    assert "backwards in 1 row (line 5)" in run.findings[0].message
    assert "repeats in 1 row (line 6)" in run.findings[1].message


def test_dates_are_unix_time(tmp_path):
    text = lines("time,j.position", "2001-09-09T01:46:40.25Z,1", "2001-09-09 03:46:40.5+02:00,2")
    assert read(tmp_path, text).channels["j.position"].time.tolist() == [1e9 + 0.25, 1e9 + 0.5]


@pytest.mark.parametrize("min_bytes", [0, 10**9], ids=["pandas", "numpy"])
@pytest.mark.parametrize("odd", ["", "\n", "# pause\n", "{time},,1\n"])
def test_a_long_file_reads_alike_in_every_block(tmp_path, monkeypatch, odd, min_bytes):
    monkeypatch.setattr(reader, "_BLOCK_CHARACTERS", 300)
    monkeypatch.setattr(reader, "_MIN_BYTES_FOR_PANDAS", min_bytes)
    rows = [f"{n / 100},{n / 7!r},{-n}\n" for n in range(400)]
    rows.insert(300, odd.format(time=2.995))
    run = read(tmp_path, HEADER + "\n" + "".join(rows))
    assert run.channels["j1.position"].values.tolist() == [n / 7 for n in range(400)]
    rows[350] = "3.49,x,0\n"
    with pytest.raises(InputError, match=f"line {351 + bool(odd)}, column 'j1.position'"):
        read(tmp_path, HEADER + "\n" + "".join(rows))


ODD_CELLS = [
    *("", " ", "nan", "NA", "inf", "-Infinity", "True", "false", "walk", "1_000", "0x10", "1e400"),
    *("1d5", "+.5", "5.", " 2 ", "1\x002", "\x1a", "#3", "9" * 30, "0.1234567890123456789", "é"),
    *('"', '"7"', '"a\nb"', "\n", "1,2", "1;2", "1 2", "2001-09-09T01:46:40Z", "time"),
]


def table_or_error(path, **settings):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setattr(reader, name, value)
        try:
            [table] = reader.read_csv(path, Request())
        except InputError as error:
            return str(error)
    # Which cell is named as ambiguous depends on the cells that were seen one by one.
    return (
        {name: str((values + 0).tolist()) for name, values in table.columns.items()},
        {name: (own.codes.tolist(), own.values) for name, own in table.labels.items()},
        (table.lines.tolist(), table.notes, table.texts, list(table.faults)),
    )


@settings(max_examples=100)
@given(
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (" ", ".")]),
    st.lists(
        st.tuples(st.integers(260, 299), st.integers(0, 3), st.none() | st.sampled_from(ODD_CELLS)),
        max_size=2,
    ),
    st.sampled_from(["3", "walk"]),
)
def test_the_libraries_read_a_block_as_the_line_by_line_reader_does(
    tmp_path_factory, marks, edits, episode
):
    separator, decimal = marks
    rows = [[f"{n / 8}", f"{n / 7!r}", str(n), episode] for n in range(300)]
    rows = [[cell.replace(".", decimal) for cell in row] for row in rows]
    for row, place, cell in edits:
        rows[row][place : place + 1] = [] if cell is None else [cell]
    path = tmp_path_factory.mktemp("csv") / "run.csv"
    path.write_text(lines(*map(separator.join, [["time", "a", "b", "episode"], *rows])), "utf-8")
    expected = table_or_error(path)
    assert table_or_error(path, _BLOCK_CHARACTERS=40, _MIN_BYTES_FOR_PANDAS=0) == expected
    assert table_or_error(path, _BLOCK_CHARACTERS=40) == expected


def test_a_line_over_the_limit_is_refused_in_any_block(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_CHARACTERS", 300)
    rows = [f"{n},1,2" for n in range(400)]
    with pytest.raises(InputError, match="line 402: longer than 1 MB"):
        read(tmp_path, lines(HEADER, *rows, "400,1," + "0" * 2**20))


def test_mapping_names_scales_and_offsets_columns(tmp_path, two_links):
    mapping = """
        model = "two.urdf"
        [log]
        time = { column = "t", unit = "ms" }
        joints = ["j2", "j1"]
        file_name = "run*"
        [log.columns]
        position = { column = "q{index}", scale = [1, -2], offset = 0.5 }
        target = { column = "goal_{joint}", unit = "deg" }
    """
    robot = rigs.write(tmp_path, "robot.toml", mapping)
    run = read(tmp_path, lines("t,q0,q1,goal_j1", "0,1,2,90", "10,3,4,180"), robot=robot)
    assert run.channels["j2.position"].values.tolist() == [1.5, 3.5]
    assert run.channels["j1.position"].values.tolist() == [-3.5, -7.5]
    assert run.channels["j1.target"].values == pytest.approx([math.pi / 2, math.pi])
    assert run.channels["j1.target"].time.tolist() == [0, 0.01]


@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=20), st.sampled_from(",;\t"))
def test_numbers_survive_exactly(tmp_path_factory, values, separator):
    rows = (f"{row / 8}{separator}{value!r}" for row, value in enumerate(values))
    text = lines(f"time{separator}j.position", *rows)
    run = read(tmp_path_factory.mktemp("csv"), text)
    assert np.array_equal(run.channels["j.position"].values, values)


@given(st.integers(0, len(CLEAN)), st.text('",;\n\r\t #.-e0x\0', max_size=4))
def test_damaged_text_reads_or_is_refused_but_never_crashes(tmp_path_factory, place, junk):
    with contextlib.suppress(InputError):
        run = read(tmp_path_factory.mktemp("csv"), CLEAN[:place] + junk + CLEAN[place:])
        assert all(len(channel.time) <= 4 for channel in run.channels.values())


def test_a_quoted_cell_may_span_lines(tmp_path):
    text = lines("time,j1.position,note", '0,1,"two', 'lines"', '0.1,2,5" arm', '0.2,3,6" arm')
    assert read(tmp_path, text).channels["j1.position"].values.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="line 6"):
        read(tmp_path, text + "0.3,oops,\n")


def test_empty_cells_among_long_lists_are_counted_before_they_are_filled(tmp_path):
    first = '0,"[' + "1," * 60_000 + '1]"'
    with pytest.raises(InputError, match="more than 500,000,000 cells"):
        read(tmp_path, lines("time,j1.position", first, *(f"{i}," for i in range(1, 10_000))))
