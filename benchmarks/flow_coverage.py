"""The flow against the best box, on the Go1 policy: the table of docs/results.md."""

import tempfile
import time
from pathlib import Path

import gapmeter

from harness import print_header, print_quote, print_row

RANGES = {
    "latency": (0, 0.04),
    "contact.friction": (0.05, 1),
    "payload": (0, 20),
    "actuator.*.strength": (0.7, 1.3),
}


def widen_go1(folder: Path, out: Path, params: dict[str, float] | None = None) -> gapmeter.Widening:
    return gapmeter.widen(
        folder / "robot.toml",
        folder / "policy.toml",
        task=folder / "walk.toml",
        vary=RANGES,
        params=params,
        out=out,
        workers=1,
    )


def percent(value: float, low: float, high: float) -> str:
    return f"{value:.0%} ({100 * low:.0f} to {100 * high:.0f})"


def print_figures(result: gapmeter.Widening, cpu_seconds: float) -> None:
    print_header("drawn from", "success (95%)", "coverage (95%)", "volume")
    for name, own in (("the flow", result.by_flow), ("the best box", result.by_box)):
        success = percent(own.success.rate, own.success.low, own.success.high)
        coverage = percent(own.coverage.value, own.coverage.low, own.coverage.high)
        print_row(name, success, coverage, f"{own.volume:.0%}")
    whole, gain, box = result.whole, result.gain, result.best_box
    print_row("all the ranges", percent(whole.rate, whole.low, whole.high), "", "100%")
    print_quote(
        f"The flow covers {100 * gain.value:.0f} points more ({100 * gain.low:.0f} to "
        f"{100 * gain.high:.0f}). The box stops at {1000 * box['latency'][1]:.0f} ms, a friction "
        f"of {box['contact.friction'][0]:.2f} and {box['payload'][1]:.1f} kg. V foretells "
        f"{result.accuracy:.0%} of the uniform trials. It takes about ~~{cpu_seconds:.0f} s"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = Path(scratch) / "go1", time.process_time()
        gapmeter.get_dataset("go1-policy", folder)
        result = widen_go1(folder, Path(scratch) / "flow")
    print_figures(result, time.process_time() - began)


if __name__ == "__main__":
    main()
