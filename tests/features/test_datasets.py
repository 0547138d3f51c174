"""Downloads, from a server on loopback that serves a small synthetic set."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import gapmeter
from gapmeter import InputError
from gapmeter.features.datasets import download

import rigs


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder on the server that holds the set `tiny`."""
    folder = tmp_path / "server/owner/repo/abc123"
    sources = {
        "model": rigs.write(folder, "p.urdf", rigs.pendulum()),
        "train": rigs.write_csv(folder, "run 1.csv", rigs.plain_log(rigs.pendulum())),
        "holdout": rigs.write_csv(folder, "run 2.csv", rigs.plain_log(rigs.pendulum(), top=2)),
    }
    files = tuple(
        download.PinnedFile(
            *(role, f"raw/{path.name}", path.name, "owner/repo", "abc123", path.name),
            hashlib.sha256(path.read_bytes()).hexdigest(),
        )
        for role, path in sources.items()
    )
    tiny = download.Dataset("tiny", "synthetic", "nobody", "CC0", 'model = "raw/p.urdf"\n', files)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(download, "SOURCE_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(download, "catalog", lambda: {"tiny": tiny})
    monkeypatch.setenv("GAPMETER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("GAPMETER_DATA", raising=False)
    yield folder
    server.shutdown()
    server.server_close()


def test_download_is_ready_to_use_and_cached(tmp_path, served):
    robot = gapmeter.get_dataset("tiny", tmp_path / "out")
    assert gapmeter.gap(robot, tmp_path / "out/holdout").delta < 1e-7
    assert gapmeter.load_runs(tmp_path / "out/train")[0].source.endswith("abc123/run%201.csv")
    assert "CC0" in (tmp_path / "out/CREDIT.txt").read_text()
    (served / "p.urdf").unlink()
    assert gapmeter.get_dataset("tiny", tmp_path / "again").is_file()


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("fault", ["changed", "gone"])
def test_a_bad_file_leaves_nothing_behind(tmp_path, served, monkeypatch, fault, mirror):
    if mirror:
        monkeypatch.setenv("GAPMETER_DATA", str(served))
    (served / "run 2.csv").write_text("tampered")
    if fault == "gone":
        (served / "run 2.csv").unlink()
    with pytest.raises(InputError, match="SHA-256" if fault == "changed" else "GAPMETER_DATA"):
        gapmeter.get_dataset("tiny", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_connection(tmp_path, served):
    rigs.write(tmp_path, "cache", "a file in the folder's place")
    with pytest.raises(InputError, match=r"cache: cannot be written.*GAPMETER_CACHE"):
        gapmeter.get_dataset("tiny", tmp_path / "out")


def test_an_edited_robot_file_is_not_overwritten(tmp_path, served):
    edited = rigs.write(tmp_path, "out/robot.toml", "# mine")
    with pytest.raises(InputError, match="overwrite=True"):
        gapmeter.get_dataset("tiny", tmp_path / "out")
    assert edited.read_text() == "# mine"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["raw/p.urdf", "train/run 1.h5", "CREDIT.txt"])
def test_a_second_get_keeps_what_was_edited_unless_told(tmp_path, served, name):
    for _ in range(2):
        gapmeter.get_dataset("tiny", tmp_path / "out")
    assert (tmp_path / "out/raw/p.urdf").read_bytes() == (served / "p.urdf").read_bytes()
    file, gone = tmp_path / "out" / name, tmp_path / "out/robot.toml"
    original = file.read_bytes()
    file.write_bytes(original + b" ")
    gone.unlink()
    with pytest.raises(InputError, match=f"{name}: exists"):
        gapmeter.get_dataset("tiny", tmp_path / "out")
    assert file.read_bytes() == original + b" " and not gone.exists()
    gapmeter.get_dataset("tiny", tmp_path / "out", overwrite=True)
    assert file.read_bytes() == original and gone.exists()
