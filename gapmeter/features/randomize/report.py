"""A randomization in sentences and tables."""

from gapmeter.core.names import count
from gapmeter.features.gap.report import engine_name, number, seconds
from gapmeter.report.tables import TextTable
from gapmeter.sysid.randomization.results import Coverage, Randomization, RandomParameter


def distinct(result: Randomization) -> dict[str, RandomParameter]:
    """Those that share a draw are listed once, under their glob."""
    listed = {}
    for name, own in result.parameters.items():
        kind, glob = name.rpartition(".")[2], own.tied_as
        listed[name if not glob else glob if glob.endswith(kind) else f"{glob} ({kind})"] = own
    return listed


def verdict(result: Randomization) -> str:
    listed = distinct(result).values()
    varied, unseen = sum(own.std > 0 for own in listed), result.holdout
    found = (
        f"{varied} of {count(len(listed), 'parameter')} {'vary' if varied > 1 else 'varies'} "
        f"{result.varies}"
        if varied
        else "No parameter varies by more than chance explains"
    )
    if unseen is None:
        return f"{found}."
    return (
        f"{found}, and the 90% band holds {unseen.held:.0%} of "
        f"{count(unseen.windows, 'held-out window')} in {engine_name(result.simulator)}."
    )


def facts(result: Randomization) -> list[str]:
    runs = count(len(result.runs), "synthetic run" if result.synthetic else "run")
    lines = [f"Fitted on {runs}, in windows of {seconds(result.window)}."]
    if unseen := result.holdout:
        lines.append(
            f"The parameters make {unseen.parameter_share:.0%} of the band's variance, and alone "
            f"hold {unseen.held_by_parameters:.0%} of the windows. The rest is epsilon: noise "
            "that was added until the band held 90% of the train windows."
        )
    return lines


def parameter_table(result: Randomization) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            name,
            number(own.mean),
            "no effect" if own.no_effect else number(own.std),
            *(number(end) if own.std else "" for end in (own.low, own.high)),
            own.unit,
        )
        for name, own in distinct(result).items()
    ]
    header = "parameter", "mean", "std", "low", "high", "unit"
    return TextTable("What to randomize", header, rows, range(1, 5))


def signal_table(unseen: Coverage) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (name, number(own.error), number(own.parameters), number(own.epsilon), own.unit)
        for name, own in unseen.signals.items()
    ]
    header = "signal", "error", "parameters", "epsilon", "unit"
    return TextTable("RMS at the ends of held-out windows", header, rows, range(1, 4))
