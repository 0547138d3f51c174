"""A retargeted clip, for people."""

from functools import partial

from gapmeter.features.retarget.plots import motion_plot
from gapmeter.features.retarget.result import Retargeting
from gapmeter.report.blocks import Plot, Report, Section, Table


def report(result: Retargeting) -> Report:
    legs = Table(
        "The robot's legs",
        ["leg", "toe's link", "stances", "stands", "off target, mm", "slides, mm"],
        [
            [
                leg.name,
                leg.toe,
                str(leg.stances),
                f"{leg.stance_share:.0%}",
                f"{1e3 * leg.toe_error:.1f}",
                f"{1e3 * leg.slide:.1f}",
            ]
            for leg in result.legs
        ],
        range(2, 6),
    )
    points = Table("The capture's points", ["landmark", "point"], list(result.points.items()))
    error, slide = max(leg.toe_error for leg in result.legs), max(leg.slide for leg in result.legs)
    plot = Plot("Thick lines mark the stances.", partial(motion_plot, result))
    return Report(
        "Retargeting",
        f"The toes stay within {1e3 * error:.1f} mm of their targets, and slide at most "
        f"{1e3 * slide:.1f} mm in a stance.",
        [
            f"The clip is {result.start:.2f} to {result.end:.2f} s of the capture, at "
            f"{result.rate:.4g} frames a second. The robot moves at {result.speed:.2f} m/s.",
            f"The capture has {result.up} up, and one of its units became {result.scale:.3g} m.",
        ],
        [Section("Motion", [plot, legs]), Section("Landmarks", [points])],
        result.notes,
    )
