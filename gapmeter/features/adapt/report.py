"""A search over a policy's settings, as a sentence and a table."""

from statistics import mean

from gapmeter.features.adapt.result import Adaptation
from gapmeter.features.gap.report import number
from gapmeter.report.tables import TextTable

_COMPARED = 10


def verdict(result: Adaptation) -> str:
    scores = [trial.score for trial in result.trials]
    done, count = (
        f"{len(scores)} of {result.budget} trials are done.",
        min(len(scores) // 2, _COMPARED),
    )
    if count < 2:
        return done
    if len(set(scores)) == 1:
        return f"{done} All scored the same, so nothing was learnt: use a finer score."
    first, last = number(mean(scores[:count])), number(mean(scores[-count:]))
    return f"{done} The first {count} scored {first} on average, and the last {count} {last}."


def settings_table(result: Adaptation) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (name, f"{value:.4g}", "{:g} to {:g}".format(*result.ranges[name]))
        for name, value in result.settings.items()
    ]
    return TextTable("", ("setting", "to deploy", "searched"), rows, range(1, 3))
