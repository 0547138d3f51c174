from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb"))


@pytest.mark.manual
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_results_as_tables_and_plots(real_data, tmp_path, path):
    book = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in book.cells), "commit it without its outputs"
    (tmp_path / "examples").symlink_to(path.parents[1] / "examples")
    (folder := tmp_path / "notebooks").mkdir()
    NotebookClient(book, timeout=900, resources={"metadata": {"path": folder}}).execute()
    shown = [output.get("data", {}) for cell in book.cells for output in cell.get("outputs", ())]
    pages = [data["text/html"] for data in shown if "text/html" in data]
    assert pages and all("<table" in page and "<img" in page for page in pages)
