"""What a fit's report says of its learned residual."""

from gapmeter.core.names import listing
from gapmeter.core.spelling import option
from gapmeter.report.blocks import Bullets, Section, Table
from gapmeter.report.wording import figure_text, number
from gapmeter.sysid.learning.validation import MIN_GAIN
from gapmeter.sysid.results import BeforeAfter, Fit

_EXPLANATION = (
    "A small network at each joint adds a torque, and changes the dry friction, each within its "
    "bound. All other figures on this page are those of the physical fit alone. The validation "
    "error is that on train runs, or parts of one, which a network was not trained on."
)
_REASONS = {
    "gain": f"it must cut the validation RMSE by {MIN_GAIN:.0%}",
    "uneven": "it made a part of the train runs worse when it was trained on the rest",
    "engine": "it did not help in the engine that was named",
    "short": "the run is too short to train on one part and to judge on another",
    "budget": "the budget ran out before it was trained",
    "nothing": "no driven joint has an error that it could learn from",
}
# A rise in the error of less than this share is not worth a warning.
_WORSE = 1.02


def learned_facts(fit: Fit) -> list[str]:
    """For the head of the report."""
    if (learned := fit.learned_residual) is None:
        return []
    without, with_it = learned.validation_without, learned.validation_with
    change = f"from {number(without)} to {number(with_it, fit.train.after.unit)}"
    if learned.reason:
        figures = f" The validation RMSE went {change}." * bool(without and with_it)
        return [f"The learned residual was not kept, as {_REASONS[learned.reason]}.{figures}"]
    text = f"The learned residual was kept, as it cuts the validation RMSE {change}."
    if learned.holdout is None:
        return [text]
    old, new = learned.holdout.before.leading, learned.holdout.after.leading
    change = f"from {figure_text(old, 'rmse')} to {figure_text(new, 'rmse')}"
    if new.rmse is None or (old.rmse and new.rmse > old.rmse):
        cure = f"For such motions, fit without {option('learn_residual')}."
        return [f"{text} But it harms the holdout, whose RMSE rises {change}. {cure}"]
    return [f"{text} With it, the holdout RMSE falls further, {change}."]


def learned_section(fit: Fit) -> Section | None:
    if not ((learned := fit.learned_residual) and learned.kept):
        return None
    splits = {"train": learned.train, "holdout": learned.holdout}
    gaps = [(name, *_figures(pair)) for name, pair in splits.items() if pair]
    title = f"Without and with the learned residual, {fit.train.after.unit}"
    torques = [
        (name, *map(number, (own.limit, own.torque, own.friction, own.motor_torque)), own.unit)
        for name, own in learned.joints.items()
    ]
    header = ("joint", "bound", "added torque", "added friction", "motor's torque", "unit")
    points = []
    if worse := _worse_joints(learned.holdout):
        points.append(f"On the holdout, the learned residual makes {listing(worse)} worse.")
    blocks = [
        Table(title, ("", "RMSE", "Δ", "99% of rows"), gaps, range(1, 4)),
        Table("Its bounds, and the RMS torques on the train runs", header, torques, range(1, 5)),
        Bullets(points),
    ]
    return Section("Learned residual", blocks, _EXPLANATION)


def _figures(pair: BeforeAfter) -> list[str]:
    return [
        f"{figure_text(pair.before, figure)} → {figure_text(pair.after, figure)}"
        for figure in ("rmse", "delta", "p99")
    ]


def _worse_joints(pair: BeforeAfter | None) -> list[str]:
    return [
        name
        for name, own in (pair.after.joints.items() if pair else ())
        if pair and (own.rmse or 0) > _WORSE * (pair.before.joints[name].rmse or 0)
    ]
