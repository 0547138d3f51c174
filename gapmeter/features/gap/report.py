"""The verdict and the facts behind it, in words that the terminal and the page share."""

import math

from gapmeter.core.names import count
from gapmeter.metrics.results import JOINTS, SLIDERS, Figures, Gap
from gapmeter.metrics.scoring import NEGLIGIBLE_SHARE, NEGLIGIBLE_SIZE
from gapmeter.recordings.recording import split_channel
from gapmeter.sysid.results import Fit
from gapmeter.tasks.intervals import Rate

NORM_NAMES = {"l2": "L2", "linf": "L∞", "l1": "L1", "rms": "RMS"}
_ENGINE_NAMES = {"mujoco": "MuJoCo", "pybullet": "PyBullet", "dart": "DART"}


def engine_name(name: str) -> str:
    return _ENGINE_NAMES.get(name, name)


def number(value: float | None, unit: str = "") -> str:
    """Three significant digits, or a dash for a figure that does not exist."""
    if value is None:
        return "–"
    if math.isinf(value):
        return "none"
    text = f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:#.3g}" if value else "0"
    return f"{text} {unit}".rstrip()


def seconds(value: float) -> str:
    return f"{round(value, 3) or value:.6g} s"


def rate(share: Rate) -> str:
    return f"{share.count} of {share.runs}, {share.rate:.0%} ({share.low:.0%} to {share.high:.0%})"


def gap_verdict(gap: Gap) -> str:
    engine, runs = engine_name(gap.simulator), _runs(gap, "run")
    if gap.diverged_at is not None:
        failed = next(run.name for run in gap.runs if run.diverged_at == gap.diverged_at)
        return f"{engine} diverged at {seconds(gap.diverged_at)} in {failed}, so Δ does not exist."
    within = f"windows of {gap.horizon:.3g} s" if gap.windows else f"{gap.horizon:.4g} s"
    first, others = gap.leading, list(gap.all_parts.items())[1:]
    delta, rmse = number(first.delta, first.unit), number(first.rmse, first.unit)
    return (
        f"Over {within}, {engine} strays from {runs} by up to Δ = {delta} ({_norm(first)}), "
        f"with an RMSE of {rmse}."
    ) + "".join(f" On {part_name(name)}, {_delta_and_rmse(part)}." for name, part in others)


def gap_facts(gap: Gap) -> list[str]:
    facts = []
    for name, part in gap.all_parts.items():
        own = _part_facts(part)
        is_alone = len(gap.all_parts) == 1
        facts += (
            own if is_alone or not own else [f"{part_name(name).capitalize()}: {' '.join(own)}"]
        )
    if kinds := dict.fromkeys(finding.kind for finding in gap.findings if finding.stops):
        facts.append(f"These figures may mean nothing, as the log has faults: {', '.join(kinds)}.")
    facts.append(f"The time step is {1e3 * gap.timestep:.3g} ms.")
    return facts


def _part_facts(gap: Gap) -> list[str]:
    facts = []
    if worst := gap.worst:
        stale = " That row repeats the one before, so the log may be stale there." * worst.stale
        facts.append(
            f"The worst error is in {worst.joint}, at {seconds(worst.time)} of {worst.run}.{stale} "
            f"99% of rows are within {number(gap.p99, gap.unit)}."
        )
    if gap.tolerance is not None:
        when = gap.time_to_tolerance
        passed = "never passes" if when is None else "passes"
        after = "" if when is None else f" after {seconds(when)}"
        facts.append(f"Δ(T) {passed} the tolerance of {gap.tolerance:g} {gap.unit}{after}.")
    if windows := gap.windows:
        diverged = f" {windows.diverged} diverged." if windows.diverged else ""
        facts.append(
            f"Over {count(windows.count, 'window')}, Δ has a median of "
            f"{number(windows.median, gap.unit)} and a 90th percentile of "
            f"{number(windows.p90, gap.unit)}.{diverged}"
        )
    return facts


def bound_facts(gap: Gap, is_holdout: bool = False) -> list[str]:
    """`is_holdout` if it is known that the parameters were not fitted on these runs."""
    if (bound := gap.bound) is None:
        return []
    share, runs = f"{100 * bound.coverage:.10g}%", count(bound.runs, "run")
    if more := bound.more_runs_needed:
        needed = count(more, "more holdout run" if is_holdout else "more run")
        reaching = " that reach the horizon" * (bound.runs < len(gap.runs) and not bound.whole_runs)
        return [f"A {share} bound on the next run's Δ needs {needed}{reaching}."]
    if bound.delta is None:
        return [
            f"No {share} bound on the next run's Δ exists: {bound.diverged} of {runs} diverged."
        ]
    within = f"windows of {bound.horizon:.3g} s" if gap.windows else f"{bound.horizon:.4g} s"
    limits = [number(bound.delta, bound.unit)] if gap.channels else []
    limits += [f"{number(x.delta, x.unit)} for {part_name(n)}" for n, x in bound.parts.items()]
    unfitted = "params" in gap.options and not is_holdout
    is_cut = gap.options.get("start") or gap.options.get("end")
    whole = "the same stretch" if is_cut else "its whole length"
    return [
        f"With {share} probability{' each' * (len(limits) > 1)}, the next run's Δ over "
        f"{whole if bound.whole_runs else within} is at most {' and '.join(limits)}, "
        f"if it is drawn like these {runs}"
        f"{' and the parameters were fitted on none of them' * unfitted}."
    ]


def fit_verdict(fit: Fit) -> str:
    split = fit.holdout or fit.train
    before, after = split.before, split.after
    engine = engine_name(after.simulator)
    if not fit.improved:
        return f"The fit found nothing better than its start in {engine}: {_all_figures(after)}."
    runs = _runs(after, "run")
    seen = f"{runs} that it never saw" if fit.holdout else f"the {runs} that it was fitted on"
    if fit.set_aside:
        seen = f"{'synthetic ' * after.synthetic}data that was set aside"
    if after.diverged_at is not None:
        return f"The fitted model diverges in {engine} on {seen}."
    if before.diverged_at is not None:
        return f"On {seen}, the fit stops {engine} diverging and leaves {_all_figures(after)}."
    pairs = {name: (before.all_parts[name], part) for name, part in after.all_parts.items()}
    # What the fit mended comes first.
    order = sorted(pairs, key=lambda name: _move(*pairs[name]) != "cuts")
    texts: list[str] = []
    for name in order:
        old, new = pairs[name]
        opening = "It" if texts else f"On {seen}, the fit"
        norm = f", {NORM_NAMES[new.norm]}" * bool(new.joints)
        texts.append(
            f"{opening} {_move(old, new)} {engine}'s RMSE{_on(name, after)} from "
            f"{number(old.rmse)} to {number(new.rmse, new.unit)}, and Δ({new.horizon:.4g} s{norm}) "
            f"goes from {number(old.delta)} to {number(new.delta, new.unit)}."
        )
    return " ".join(texts)


def _move(before: Figures, after: Figures) -> str:
    old, new = before.rmse or 0.0, after.rmse or 0.0
    if new < (1 - NEGLIGIBLE_SHARE) * old:
        return "cuts"
    return "raises" if new - old > max(NEGLIGIBLE_SHARE * old, NEGLIGIBLE_SIZE) else "barely moves"


def _on(part: str, gap: Gap) -> str:
    return f" on {part_name(part)}" * bool(gap.parts)


def _all_figures(gap: Gap) -> str:
    return "; ".join(_delta_and_rmse(part) + _on(name, gap) for name, part in gap.all_parts.items())


def _runs(gap: Gap, noun: str) -> str:
    synthetic = sum(run.synthetic for run in gap.runs)
    if synthetic == len(gap.runs):
        return count(synthetic, f"synthetic {noun}")
    return count(len(gap.runs), noun) + (f" ({synthetic} synthetic)" if synthetic else "")


def part_name(part: str) -> str:
    """`base.rotation` as "the base's rotation"."""
    named = {JOINTS: "the joints", SLIDERS: "the sliding joints"}
    return named.get(part) or "the {}'s {}".format(*split_channel(part))


def _norm(gap: Gap) -> str:
    if not gap.joints:
        return part_name(gap.channels[0])
    return f"{NORM_NAMES[gap.norm]} over {count(len(gap.channels), 'joint position')}"


def _delta_and_rmse(figures: Figures) -> str:
    unit = figures.unit
    return f"Δ = {number(figures.delta, unit)}, RMSE {number(figures.rmse, unit)}"
