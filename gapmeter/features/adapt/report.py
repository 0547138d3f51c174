"""The report of a search over a policy's settings."""

from statistics import mean

from gapmeter.features.adapt.result import Adaptation
from gapmeter.report.blocks import Report, Table
from gapmeter.report.wording import number

_MAX_COMPARED = 10


def report(result: Adaptation) -> Report:
    rows = [
        (name, f"{value:.4g}", "{:g} to {:g}".format(*result.ranges[name]))
        for name, value in result.settings.items()
    ]
    table = Table("", ("setting", "to deploy", "searched"), rows, range(1, 3))
    return Report("Adaptation", _verdict(result), blocks=[table], notes=result.notes)


def _verdict(result: Adaptation) -> str:
    scores = [trial.score for trial in result.trials]
    done = f"{len(scores)} of {result.budget} trials are done."
    count = min(len(scores) // 2, _MAX_COMPARED)
    if count < 2:
        return done
    if len(set(scores)) == 1:
        return f"{done} All scored the same, so nothing was learnt: use a finer score."
    first, last = number(mean(scores[:count])), number(mean(scores[-count:]))
    return f"{done} The first {count} scored {first} on average, and the last {count} {last}."
