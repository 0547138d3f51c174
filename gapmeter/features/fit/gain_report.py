"""What a fit's report adds where nobody had stated the gains."""

from collections.abc import Mapping

from gapmeter.report.blocks import Section, Table, Text
from gapmeter.report.wording import number
from gapmeter.sysid.results import BeforeAfter, Fit, FittedGain

_BASELINE = '"position equals target"'
_BEFORE = '"Before" is with the first guess at the gains, or with the model\'s own servos.'
_OF_KP = (
    "Only gravity and the links' inertia show how large kp is, so it is as right as the model's "
    "masses. Armature, damping and friction scale with it."
)
_OF_KD = "Without a target velocity, the runs show only the sum of kd and the joint's damping."


def baseline_sentence(fit: Fit) -> str:
    """For the report's first lines. Empty if the gains were known."""
    if (own := (fit.holdout or fit.train).baseline) is None:
        return ""
    rmse = number(own.rmse, own.unit)
    if own.after is not None and own.after < own.rmse:
        return f" The gains were unknown, and the baseline {_BASELINE} has an RMSE of {rmse}."
    return f" That does not beat the baseline {_BASELINE}, whose RMSE is {rmse}."


def gain_section(fit: Fit, splits: Mapping[str, BeforeAfter]) -> Section | None:
    if not fit.gains:
        return None
    errors = {label: pair.baseline for label, pair in splits.items() if pair.baseline}
    unit = next((own.unit for own in errors.values()), "")
    baseline = Table(
        f"RMSE of the joints under a servo, {unit}",
        ("", "position = target", "before", "after"),
        [(label, *map(number, (own.rmse, own.before, own.after))) for label, own in errors.items()],
        range(1, 4),
    )
    by_joint = {name: (own.kp, own.kd, own.total_damping) for name, own in fit.gains.items()}
    header = [
        f"{title}\n{', '.join(sorted({gain.unit for gain in column if gain}))}"
        for title, *column in zip(("kp", "kd", "kd + damping"), *by_joint.values(), strict=True)
    ]
    rows = [(name, *map(_cell, own)) for name, own in by_joint.items()]
    gains = Table("Fitted gains, with 95% intervals", ("joint", *header), rows, range(1, 4))
    limits = [
        *[_OF_KP] * any(own.kp for own in fit.gains.values()),
        *[_OF_KD] * any(own.kd for own in fit.gains.values()),
    ]
    return Section("Gains that nothing stated", [gains, Text(" ".join(limits)), baseline], _BEFORE)


def _cell(gain: FittedGain | None) -> str:
    if gain is None:
        return "given"
    if gain.low is None or gain.high is None:
        return f"{number(gain.value)}?"
    return f"{number(gain.value)} ±{max(gain.high - gain.value, gain.value - gain.low):.2g}"
