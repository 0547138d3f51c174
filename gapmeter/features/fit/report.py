"""The report of a fit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from gapmeter.core.names import listing
from gapmeter.features.fit.answers import move, what_got_worse, what_is_left, where_from
from gapmeter.features.fit.base_report import base_section
from gapmeter.features.fit.gain_report import baseline_sentence, gain_section
from gapmeter.features.fit.learned_report import learned_facts, learned_section
from gapmeter.features.fit.plots import residual_plot
from gapmeter.features.fit.verdict_report import verdict_section
from gapmeter.features.gap.frame_report import frame_table
from gapmeter.features.gap.report import (
    bound_facts,
    counted_runs,
    delta_and_rmse,
    gap_facts,
    gap_sections,
    gap_settings,
)
from gapmeter.features.gap.torque_report import torque_facts, torque_section
from gapmeter.metrics.results import Gap
from gapmeter.playback.options import TORQUE
from gapmeter.report.blocks import Bullets, Plot, Report, Section, Table, Text
from gapmeter.report.wording import (
    NORM_NAMES,
    driven_windows,
    engine_name,
    engine_package,
    fault_facts,
    figure_text,
    has_driven_windows,
    number,
    on_part,
    span,
    torque_method,
)
from gapmeter.sysid.results import BeforeAfter, Fit, FittedParameter, TermTrial

_GRID_KEY = "± is the 95% interval; * ended on a bound; ? not determined by these runs"
_MOTOR_TITLE = "On the motor's side of the gears"
_SMALL_GAIN = 0.01
# A link has eleven parameters. With more than this many, links are left to the page.
_LINK_COLUMNS = 4
_CHOICE_TEXT = (
    "The validation loss is the error on blocks of the train runs that were left out in turn. Each "
    "row compares the final model without and with one term."
)
_PARAMETER_TEXT = (
    "An interval shows how much a value would change with other runs like these. It cannot show "
    "what the model lacks: a value may stand in for an effect that is not modelled."
)


def report(fit: Fit) -> Report:
    split = fit.holdout or fit.train
    gap, of_runs = split.after, f" ({'holdout' if fit.holdout else 'train'} runs)"
    splits = {"train": fit.train}
    if fit.holdout:
        splits["set aside" if fit.set_aside else "holdout"] = fit.holdout
    series = {"before": split.before, "after": gap}
    verdict, *rest = _verdict(fit)
    facts = [*torque_facts(gap), *gap_facts(gap), *bound_facts(gap, is_holdout=True)]
    moving, *details = (replace(own, only="page") for own in gap_sections(series, of_runs))
    tables = [
        _torque_table(splits),
        before_after_table(
            "Positions before and after" if gap.effort else "Before and after", splits
        ),
        frame_table(series, of_runs),
        Bullets([*rest, _fitted_on(fit)]),
    ]
    traces = [torque_section(series, of_runs), moving]
    blocks = [
        *(traces if gap.signal == TORQUE else reversed(traces)),
        verdict_section(fit),
        Section("Before and after", tables),
        details[0],
        _parameter_section(fit),
        gain_section(fit, splits),
        Section("Model choice", [term_table(fit), _other_terms(fit)], _CHOICE_TEXT),
        Section("What is left (train runs)", [_residual_plot(fit)]),
        base_section(fit),
        learned_section(fit),
        *details[1:],
        Section("Further figures", [Bullets(facts)], only="page"),
    ]
    # To reproduce a fit, one needs the options that it started with.
    settings = gap_settings(replace(gap, options=fit.train.before.options)) | {
        "fitted on": ", ".join(run.name for run in fit.train.after.runs),
        "search": f"seed {fit.seed}, {fit.evaluations} evaluations in {fit.elapsed:.0f} s",
    }
    return Report(
        "Fit report",
        verdict + baseline_sentence(fit),
        learned_facts(fit),
        blocks,
        fit.notes,
        synthetic=gap.synthetic or fit.train.after.synthetic,
        settings=settings,
        packages=[engine_package(gap.simulator), *search_packages(fit)],
        answers={
            "Where the gap came from": [*fault_facts(fit.findings), *where_from(fit)],
            "What got worse": what_got_worse(fit),
            "What is left": what_is_left(fit),
        },
        steps=fit.next_steps,
    )


def search_packages(fit: Fit) -> list[str]:
    """Torques alone need only least squares."""
    return [] if fit.train.after.signal == TORQUE else ["nevergrad"]


def fit_verdict(fit: Fit) -> str:
    return _verdict(fit)[0]


def _verdict(fit: Fit) -> list[str]:
    """The headline, and then a sentence on each other part and signal."""
    split = fit.holdout or fit.train
    before, after = split.before, split.after
    if not fit.improved:
        return [_no_gain(after)]
    runs = counted_runs(after)
    seen = f"{runs} that it never saw" if fit.holdout else f"the {runs} that it was fitted on"
    if fit.set_aside:
        seen = f"{'synthetic ' * after.synthetic}data that was set aside"
    windows = driven_windows(after) if has_driven_windows(after) else None
    if not (before.effort and after.effort):
        return _position_verdict(before, after, f"On {seen}")
    old, new = before.effort, after.effort
    torques = (
        f"{move(old, new)} the torque RMSE from {number(old.rmse)} to {number(new.rmse, new.unit)}."
    )
    method = f"The torque RMSE is by {torque_method(new)}."
    if after.signal == TORQUE:
        positions = _position_verdict(before, after, f"In {windows}")
        return [f"On {seen}, the fit {torques}", method, *positions]
    first, *rest = _position_verdict(
        before, after, f"On {seen}" + f", in {windows}" * bool(windows)
    )
    return [f"{first} It {torques}", method, *rest]


def _no_gain(gap: Gap) -> str:
    opening, engine = "The fit found nothing better than its start", engine_name(gap.simulator)
    if (effort := gap.effort) is None:
        return f"{opening} in {engine}: {_all_figures(gap)}."
    torques = f"a torque RMSE of {number(effort.rmse, effort.unit)}, by {torque_method(effort)}"
    windows = f", in {driven_windows(gap)}" * has_driven_windows(gap)
    return f"{opening}: {torques}. In {engine}{windows}, {_all_figures(gap)}."


def _position_verdict(before: Gap, after: Gap, setting: str) -> list[str]:
    engine = engine_name(after.simulator)
    if after.diverged_at is not None:
        return [f"The fitted model diverges in {engine} {setting[0].lower()}{setting[1:]}."]
    if before.diverged_at is not None:
        return [f"{setting}, the fit stops {engine} diverging and leaves {_all_figures(after)}."]
    pairs = {name: (before.all_parts[name], part) for name, part in after.all_parts.items()}
    # What the fit improved comes first.
    order = sorted(pairs, key=lambda name: move(*pairs[name]) != "cuts")
    texts: list[str] = []
    for name in order:
        old, new = pairs[name]
        opening = "The fit" if texts else f"{setting}, the fit"
        norm = f", {NORM_NAMES[new.norm]}" * bool(new.joints)
        texts.append(
            f"{opening} {move(old, new)} {engine}'s RMSE{on_part(name, after)} from "
            f"{number(old.rmse)} to {number(new.rmse, new.unit)}, and Δ({new.horizon:.4g} s{norm}) "
            f"goes from {number(old.delta)} to {number(new.delta, new.unit)}."
        )
    return texts


def _all_figures(gap: Gap) -> str:
    return "; ".join(
        delta_and_rmse(part) + on_part(name, gap) for name, part in gap.all_parts.items()
    )


def _fitted_on(fit: Fit) -> str:
    runs = listing(run.name for run in fit.train.after.runs)
    if fit.set_aside:
        return f"That was {fit.set_aside}. The values below were then refitted on {runs}."
    return f"Fitted on {runs}."


def _torque_table(splits: Mapping[str, BeforeAfter]) -> Table | None:
    pairs = {
        label: (pair.before.effort, pair.after.effort)
        for label, pair in splits.items()
        if pair.before.effort and pair.after.effort
    }
    rows = [
        (
            label,
            *(" → ".join(number(getattr(x, key)) for x in pair) for key in ("rmse", "mae", "max")),
        )
        for label, pair in pairs.items()
    ]
    unit = next((after.unit for _, after in pairs.values()), "")
    return Table(
        f"Torques before and after, {unit}", ("", "RMSE", "MAE", "largest"), rows, range(1, 4)
    )


def before_after_table(title: str, pairs: Mapping[str, BeforeAfter]) -> Table:
    whole = next(iter(pairs.values())).after
    if whole.parts:
        pairs = {
            f"{label}: {name}, {part.unit}": BeforeAfter(pair.before.all_parts[name], part)
            for label, pair in pairs.items()
            for name, part in pair.after.all_parts.items()
        }
    rows = [
        (
            label,
            *(
                f"{figure_text(pair.before, figure)} → {figure_text(pair.after, figure)}"
                for figure in ("rmse", "delta", "p99")
            ),
        )
        for label, pair in pairs.items()
    ]
    title = title if whole.parts else f"{title}, {whole.unit}"
    return Table(title, ("", "RMSE", "Δ", "99% of rows"), rows, range(1, 4))


def _parameter_section(fit: Fit) -> Section:
    """A page has room for every figure. The terminal gets a compact grid."""
    advice = [
        f"The runs cannot separate {listing(group.parameters, 12)}. {group.advice}."
        for group in fit.inseparable
    ]
    correlations = [(pair.first, pair.second, f"{pair.value:+.3f}") for pair in fit.correlations]
    header = ("parameter", "with", "correlation")
    blocks = [
        _parameter_table(fit),
        Table("Values that trade off", header, correlations, range(2, 3), only="page"),
        Section("", [*parameter_grids(fit), Text(_GRID_KEY)], only="terminal"),
    ]
    return Section("Parameters", blocks, " ".join([_PARAMETER_TEXT, *advice]))


def _parameter_table(fit: Fit) -> Table:
    """In full, with tied parameters on one row."""
    rows = [
        (
            name,
            number(parameter.start),
            number(parameter.value),
            _interval(parameter),
            span(*parameter.bounds),
            parameter.unit,
            _remark(parameter),
        )
        for name, parameter in _untied(fit).items()
    ]
    header = ("parameter", "before", "after", "95% interval", "searched", "unit", "")
    return Table("Parameters", header, rows, range(1, 5), only="page")


def parameter_grids(fit: Fit, hidden: Mapping[str, float] | None = None) -> list[Table | Text]:
    """Compact: a row for each joint, motor or link and a column a kind, then whatever is left."""
    first_names = {item.tied_as or name: name for name, item in reversed(fit.parameters.items())}
    untied, cells = _untied(fit), {}
    grids: dict[str, dict[tuple[str, str], str]] = {"joint": {}, "motor": {}, "link": {}}
    for label, parameter in untied.items():
        cells[label] = _grid_cell(parameter, with_interval=hidden is None)
        if hidden is not None and first_names[label] in hidden:
            cells[label] += f" ({number(hidden[first_names[label]])})"
        owner, _, rest = label.partition(".")
        name, _, kind = rest.rpartition(".")
        if not parameter.tied_as:
            grids.get("joint" if owner == "actuator" else owner, {})[name, kind] = label
    if len({name for name, _ in grids["link"]}) < 2:  # One payload reads better as a list.
        del grids["link"]
    tables, left_to_page = [], []
    for owner, labels in grids.items():
        names, kinds = (list(dict.fromkeys(key[side] for key in labels)) for side in (0, 1))
        if owner == "link" and len(kinds) > _LINK_COLUMNS and hidden is None:
            known = sum(bool(untied[label].identifiable) for label in labels.values())
            left_to_page.append(
                Text(
                    f"The page lists the {len(labels)} fitted values of {len(names)} links. These "
                    f"runs determine {known} of them."
                )
            )
        elif labels:
            header = [owner]
            for kind in kinds:
                units = {untied[label].unit for key, label in labels.items() if key[1] == kind}
                header.append(f"{kind}\n{', '.join(sorted(units))}".rstrip())
            rows = [(n, *(cells.get(labels.get((n, k), ""), "") for k in kinds)) for n in names]
            tables.append(
                Table(_MOTOR_TITLE * (owner == "motor"), header, rows, range(1, len(header)))
            )
    placed = {label for labels in grids.values() for label in labels.values()}
    others = [(label, cells[label], x.unit) for label, x in untied.items() if label not in placed]
    first, *rest_of_tables = *tables, Table("", ("parameter", "value", "unit"), others, range(1, 2))
    title = "Fitted values" if hidden is None else "Found values (hidden ones in brackets)"
    first = replace(first, title=". ".join(filter(None, [title, first.title])))
    return [first, *rest_of_tables, *left_to_page]


def _untied(fit: Fit) -> dict[str, FittedParameter]:
    return {parameter.tied_as or name: parameter for name, parameter in fit.parameters.items()}


def _remark(parameter: FittedParameter) -> str:
    if parameter.no_effect:
        return "no effect"
    return f"on its {parameter.on_bound} bound" if parameter.on_bound else ""


def _grid_cell(parameter: FittedParameter, with_interval: bool) -> str:
    text = number(parameter.value)
    if (
        with_interval
        and parameter.identifiable
        and parameter.low is not None
        and parameter.high is not None
    ):
        text += f" ±{max(parameter.high - parameter.value, parameter.value - parameter.low):.2g}"
    return text + "*" * bool(parameter.on_bound) + "?" * (parameter.identifiable is False)


def _interval(parameter: FittedParameter) -> str:
    if parameter.identifiable is False:
        return "not determined"
    return "–" if parameter.low is None else span(parameter.low, parameter.high)


def term_table(fit: Fit) -> Table:
    """The terms that gain anything, the best first."""
    gains = [(trial.after / trial.before - 1, trial) for trial in fit.terms if trial.after]
    rows = [
        (trial.term, number(trial.before), number(trial.after), f"{gain:+.0%}", _kept(trial))
        for gain, trial in sorted(gains, key=lambda pair: pair[0])
        if trial.kept or gain < -_SMALL_GAIN
    ]
    return Table("Model choice", ("term", "without", "with", "change", ""), rows, range(1, 4))


def _kept(trial: TermTrial) -> str:
    return "kept" if trial.kept else "not enough"


def _other_terms(fit: Fit) -> Text | None:
    names = [
        f"{trial.term} (unstable)" if trial.unstable else trial.term
        for trial in fit.terms
        if not (trial.kept or (trial.after and trial.after / trial.before < 1 - _SMALL_GAIN))
    ]
    return Text(f"Tried, with next to no gain: {', '.join(names)}.") if names else None


def _residual_plot(fit: Fit) -> Plot | None:
    if not fit.residuals:
        return None
    draw = partial(residual_plot, fit.residuals, fit.train.after.unit)
    return Plot("Error by frequency and by joint speed", draw)
