"""A payload, for people."""

import math

from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.features.payload.result import Payload
from gapmeter.report.blocks import Report, Section, Table
from gapmeter.report.wording import fault_facts, number, run_label
from gapmeter.sysid.payload.constants import Figure

_INTERVAL = "95% interval"


def report(result: Payload) -> Report:
    mass, center = result.mass, [f"{1e3 * own.value:z.1f}" for own in result.center.values()]
    is_given, (weight, interval) = mass.low == mass.high == mass.value, _texts(mass)
    interval = "given" if is_given else interval
    rows = [
        ["mass", weight, interval, "kg"],
        *([f"centre {axis}", *_texts(own, 1e3), "mm"] for axis, own in result.center.items()),
        *([f"inertia {axes}", *_texts(own), "kg·m²"] for axes, own in result.inertia.items()),
    ]
    body = Table(
        f"The payload in {result.frame}", ["", "value", _INTERVAL, "unit"], rows, range(1, 3)
    )
    constants = Table(
        "Torque constants, in N·m for one unit of the logged effort",
        ["joint", "value", _INTERVAL],
        [[joint, *_texts(own)] for joint, own in result.torque_constants.items()],
        range(1, 3),
    )
    runs = Table(
        "What the fitted arm leaves",
        ["run", "payload", f"torque RMSE, {result.unit}", "filter, Hz"],
        [
            [
                run_label(run.name, run.synthetic),
                "with" if run.loaded else "without",
                number(run.rmse),
                f"{run.cutoff:g}",
            ]
            for run in result.runs
        ],
        range(2, 4),
    )
    return Report(
        "Payload",
        f"The payload weighs {weight} kg ({interval}), and its centre is at "
        f"({', '.join(center)}) mm in the frame {result.frame}.",
        [*_facts(result), *fault_facts(result.findings)],
        [
            Section("Payload", [body], "The inertia is about the centre, along the frame's axes."),
            Section("Torque constants", [constants]),
            Section("Runs", [runs]),
        ],
        result.notes,
        any(run.synthetic for run in result.runs),
    )


def _facts(result: Payload) -> list[str]:
    facts = []
    for figures, subject, cure in (
        (result.center, "the centre", "Tilt the payload every way"),
        (result.inertia, "the inertia", "Turn the wrist faster"),
        (
            result.torque_constants,
            "the torque constants",
            "Mount it off their axes, and move faster",
        ),
    ):
        if names := [name for name, own in figures.items() if own.low is None]:
            subject += f" ({listing(names, 12)})" * (len(names) < len(figures))
            facts.append(f"The runs do not determine {subject}. {cure}.")
    if result.constants_changed:
        facts.append("The efforts are not in N·m as they stand, so the constants found are used.")
    elif any(own.low for own in result.torque_constants.values()):
        facts.append("The runs agree with the torque constants in use, so those are kept.")
    elif result.mass.low != result.mass.high:
        facts.append(
            "This is as true as the efforts' scale. To check that, run a weighed payload with "
            f"{option('mass')}."
        )
    return facts


def _texts(figure: Figure, factor: float = 1.0) -> tuple[str, str]:
    """The value and its interval, to the second digit of the interval's width."""
    value = factor * figure.value
    if figure.low is None or figure.high is None:
        return number(value), "undetermined"
    low, high = factor * figure.low, factor * figure.high
    if high <= low:
        return f"{value:g}", f"{value:g}"
    digits = min(max(1 - math.floor(math.log10(high - low)), 0), 8)
    return f"{value:z.{digits}f}", f"{low:z.{digits}f} to {high:z.{digits}f}"
