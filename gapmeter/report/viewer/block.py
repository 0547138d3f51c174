"""The block that puts the viewer in a report."""

from collections.abc import Callable, Iterable
from functools import cache

from gapmeter.report.blocks import View
from gapmeter.report.viewer.takes import Take
from gapmeter.simulators.model.mechanism import Mechanism


def view(caption: str, mechanism: Mechanism, takes: Callable[[], Iterable[Take]]) -> View:
    """`caption` is that of the plain plot, of the first take. The terminal never calls `takes`."""
    made = cache(lambda: list(takes()))

    def draw() -> bytes:
        from gapmeter.report.viewer.still import still_png

        return still_png(made()[0])

    def data() -> dict[str, object]:
        from gapmeter.report.viewer.page_data import page_data

        return page_data(mechanism, made())

    return View(caption, draw, data=data)
