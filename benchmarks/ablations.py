"""`gapmeter ablate` on two sets of logs and on the Go1 policy: the tables of docs/results.md."""

import argparse
import tempfile
from pathlib import Path

import gapmeter

from harness import print_header, print_quote, print_row, run_gapmeter

SETS = ("go2-chirps", "so101", "go1-policy")


def open_loop(name: str, folder: Path) -> None:
    robot = gapmeter.get_dataset(name, folder)
    measured = run_gapmeter("ablate", robot, folder / "train", "--holdout", folder / "holdout")
    study = measured.output["open_loop"]
    actions = {item["group"]: item["action"] for item in measured.output["advice"]}
    print_quote(
        f"**{name}** goes from {study['stock']['rmse']:.3g} to {study['full']['rmse']:.3g} "
        f"with all groups, in about ~~{measured.cpu_seconds:.0f} s of CPU"
    )
    print_header(f"group, on {name}", "without", "rise (95%)", "alone", "advice")
    for item in (item for item in study["groups"] if not item["untested"]):
        rise = item["rise"]
        interval = f" ({rise['low']:.2g} to {rise['high']:.2g})" if item["fitted"] else ""
        print_row(
            item["group"],
            f"{item['without']['rmse']:.3g}",
            f"{rise['size']:.2g}{interval}",
            f"{item['alone']['rmse']:.3g}",
            actions[item["group"]],
        )


def closed_loop(name: str, folder: Path) -> None:
    robot = gapmeter.get_dataset(name, folder)
    policy = "--policy", folder / "policy.toml", "--task", folder / "walk.toml"
    measured = run_gapmeter("ablate", robot, *policy)
    study = measured.output["closed_loop"]
    advice = [
        f'"{item["action"]} {item["group"]}"'
        for item in measured.output["advice"]
        if item["action"] not in ("ignore", "untested")
    ]
    print_quote(
        f"**{name}**, simulated in MuJoCo in about ~~{measured.cpu_seconds:.0f} s of CPU, gets "
        f"{' and '.join(advice)} and may ignore the rest. With all factors varied, "
        f"{study['together']:.0%} of trials succeed"
    )
    print_header("factor", "assumed", "tolerated", "μ* (95%)")
    for item in study["factors"]:
        edges = item["low"], item["high"]
        print_row(
            f"`{item['factor']}` {item['unit']}".strip(),
            "{low:.3g} to {high:.3g}".format(**item["uncertain"]),
            " to ".join(f"{e['tolerated']:.3g}" + "†" * (e["fails_at"] is None) for e in edges),
            "{mu_star:.2f} ({low:.2f} to {high:.2f})".format(**item["effect"]),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=SETS)
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().names:
            (closed_loop if name.endswith("policy") else open_loop)(name, Path(scratch) / name)


if __name__ == "__main__":
    main()
