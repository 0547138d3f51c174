"""What a fit's report says of the base parameters, if torques were fitted."""

from collections import defaultdict
from collections.abc import Iterable

from gapmeter.core.names import count, listing
from gapmeter.report.blocks import Section, Table, Text
from gapmeter.report.wording import number
from gapmeter.sysid.results import BaseParameter, Fit

_TEXT = (
    "Torques show only these sums of the parameters, whatever the motion. A body is a link with "
    "all that is welded to it. Its mass is m, its mass times its centre is mx, my and mz, and its "
    "inertia about its frame's origin is xx to zz. "
    "Each interval is that of a regression on the runs alone, with no prior. A sum is well excited "
    "if that doubt would change the torques of other motions by less than the error that the fit "
    "left. The others lean on the model's own values."
)
_BODY_WORDS = {"m": "mass"} | dict.fromkeys(("mx", "my", "mz"), "centre of mass")
_MAX_NAMED = 3


def parameters_in_words(names: Iterable[str]) -> str:
    """Each link or joint once for a kind. A base parameter goes by the one that leads its sum."""
    parts: dict[str, dict[str, None]] = defaultdict(dict)
    for name in names:
        owner, _, rest = name.partition(".")
        part, _, kind = rest.rpartition(".")
        words = _BODY_WORDS.get(kind, "inertia") if owner == "body" else kind.replace("_", " ")
        parts[words][f"motor {part}" if owner == "motor" else part or f"the {owner}"] = None
    kinds = [f"the {words} of {listing(own, _MAX_NAMED)}" for words, own in parts.items()]
    return "; ".join(kinds[:_MAX_NAMED]) + "; and others" * (len(kinds) > _MAX_NAMED)


def base_section(fit: Fit) -> Section | None:
    if (base := fit.base_parameters) is None:
        return None
    regressor = "is singular"
    if base.condition is not None:
        regressor = f"has a condition number of {number(base.condition)}"
    summary = (
        f"The runs excite {base.excited} of {count(base.count, 'base parameter')} well, and their "
        f"regressor {regressor}."
    )
    rows = [
        (
            _combination(own),
            number(own.start),
            number(own.value),
            "?" if own.half_width is None else f"±{own.half_width:.2g}",
            own.unit,
            "well" if own.excited else "poorly",
        )
        for own in base.parameters
    ]
    header = ("sum", "before", "after", "95% interval", "unit", "excited")
    table = Table("Base parameters", header, rows, range(1, 4), only="page")
    return Section("Base parameters", [Text(summary), table], _TEXT)


def _combination(parameter: BaseParameter) -> str:
    terms = [
        f"{'-' if factor < 0 else '+'} {f'{abs(factor):.4g} '.removeprefix('1 ')}{name}"
        for name, factor in parameter.combination.items()
        if name != parameter.name
    ]
    return " ".join([parameter.name, *terms])
