"""`--holdout b*.csv`: the shell's further matches must not be taken for runs to fit on."""

from typing import Any

from typer.core import TyperCommand

from gapmeter.core.errors import InputError

_FLAG = "--holdout"


class HoldoutCommand(TyperCommand):
    """All the words after `--holdout`, up to the next option, are held out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread = _with_a_flag_each(args)
        if spread != args and not ctx.resilient_parsing:
            given, read = (self.make_parser(ctx).parse_args([*own])[0] for own in (args, spread))
            has_runs = isinstance(runs := read.get("runs"), tuple | list) and runs
            if not has_runs or read["robot"] != given["robot"]:
                cure = f"Name the robot and the runs to fit on before {_FLAG}"
                raise InputError(
                    _FLAG, "takes all the files after it, which leaves no others", cure
                )
        return super().parse_args(ctx, spread)


def _with_a_flag_each(words: list[str]) -> list[str]:
    spread: list[str] = []
    for word in words:
        follows = spread[-2:-1] == [_FLAG] or (spread and spread[-1].startswith(f"{_FLAG}="))
        if follows and not word.startswith("-"):
            spread.append(_FLAG)
        spread.append(word)
    return spread
