"""The figures of docs/results.md: known spreads recovered, and bands on real logs."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np

import gapmeter
from gapmeter.playback.options import ReplayOptions
from gapmeter.playback.replayer import Replayer
from gapmeter.sysid.randomization import band
from gapmeter.sysid.randomization.linearization import cut_windows
from gapmeter.sysid.randomization.results import Coverage

from harness import print_header, print_quote, print_row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import rigs
from drawn_robots import TRUTH, drawn_runs, go2_text, ratios

# Peng et al. 2020: factors on a fit's values; additions, which are centred here; and values.
FACTORS = {"mass": (0.8, 1.2), "inertia_scale": (0.5, 1.5), "strength": (0.8, 1.2)}
ADDITIONS = {"damping": 0.05, "friction": 0.05}
VALUES = {"delay": (0.0, 0.04), "contact_friction": (0.5, 1.25)}


def recovery(folder: Path, workers: int | None) -> None:
    print_header("model", "noise, rad", "seeds", "mean ÷ true", "std ÷ true", "CPU")
    go2 = gapmeter.get_dataset("go2-chirps", folder / "go2").parent / "model/go2.xml"
    cases = [
        ("pendulum", "p.urdf", rigs.pendulum(), 0, 3),
        ("pendulum", "p.urdf", rigs.pendulum(), 0.002, 3),
        ("two-link arm", "two.urdf", rigs.two_links(), 0.001, 3),
        ("held Go2", "go2.xml", go2_text(go2), 0.001, 1),
    ]
    for label, file, text, noise, seeds in cases:
        robot, found, began = rigs.write(folder, file, text), [], process_time()
        for seed in range(seeds):
            runs = drawn_runs(text, 30, seed, noise, velocities=not noise)
            result = gapmeter.randomize(robot, runs, base="fixed", seed=seed, workers=workers)
            found += ratios(result, TRUTH)
        spans = (f"{min(column):.2f} to {max(column):.2f}" for column in zip(*found, strict=True))
        print_row(label, noise, seeds, *spans, f"~~{(process_time() - began) / seeds:.0f} s")


def peng_draws(replayer: Replayer, means: np.ndarray, is_centred: bool) -> np.ndarray:
    """Centred, a range of values keeps its relative width and moves to the fit's value."""
    random, of_kind = np.random.default_rng(0), replayer.layout.of_kind
    on_base = np.less(replayer.mechanism.carriers, 0)
    vectors = np.tile(means, (band.DRAWS, 1))
    for vector in vectors:
        for kind, ends in FACTORS.items():
            base, legs = random.uniform(*ends, 2)
            vector[of_kind[kind]] *= legs if kind == "strength" else np.where(on_base, base, legs)
        for kind, width in ADDITIONS.items():
            shift = random.uniform(-width / 2, width / 2, len(of_kind[kind]))
            vector[of_kind[kind]] = (vector[of_kind[kind]] + shift).clip(0)
        for kind, ends in VALUES.items():
            scale = vector[of_kind[kind]] / np.mean(ends) if is_centred else 1
            vector[of_kind[kind]] = scale * random.uniform(*ends)
    return vectors


def at_coverage(ends: band.EndErrors, wanted: float) -> Coverage:
    """The narrowest band of that coverage: shrunk about its middle, or widened by epsilon."""
    middle = np.nanmean(ends.errors, axis=1, keepdims=True)
    steps = [(scale, 0.0) for scale in np.geomspace(0.05, 1, 60)]
    for scale, factor in steps + [(1.0, factor) for factor in np.geomspace(0.01, 4, 120)]:
        errors, epsilon = middle + scale * (ends.errors - middle), factor * ends.misses
        if band.share_in_band(band.ranks(errors, epsilon, 1)) >= wanted:
            break
    return band.coverage(replace(ends, errors=errors), epsilon, ends, 0)


def show_band(name: str, label: str, coverage: Coverage, alone: float) -> None:
    widths = []
    for unit in sorted({signal.unit for signal in coverage.signals.values()}):
        parts = [(s.parameters, s.epsilon) for s in coverage.signals.values() if s.unit == unit]
        widths.append(f"{np.sqrt(np.square(parts).sum(axis=1).mean()):#.2g} {unit}")
    shares = (f"{share:.0%}" for share in (alone, coverage.held))
    print_row(f"{name}, {label}", coverage.windows, *shares, ", ".join(widths))


def first_fit(robot: Path, workers: int | None) -> gapmeter.Fit | None:
    """Of hundreds of runs, every eighth is enough to start from."""
    train, holdout = (sorted(robot.parent.glob(f"{part}/*.h5")) for part in ("train", "holdout"))
    if len(train) < 100:
        return None
    sample = sorted(train[7::8], key=lambda path: (len(path.name), path.name))
    return gapmeter.fit(robot, sample, holdout=holdout[0], workers=workers)


def real(name: str, folder: Path, params: Path | None, workers: int | None) -> None:
    print_header("set and ranges", "windows", "held with no epsilon or shrinking", "held", "width")
    robot = gapmeter.get_dataset(name, folder)
    start, began = params or first_fit(robot, workers), process_time()
    result = gapmeter.randomize(
        robot,
        folder / "train",
        holdout=folder / "holdout",
        params=start,
        out=folder / "ranges",
        workers=workers,
    )
    seconds = process_time() - began
    show_band(name, "`randomize`", result.holdout, result.holdout.held_by_parameters)
    loaded = gapmeter.load_robot(robot)
    unseen = gapmeter.load_runs(folder / "holdout", robot=loaded)
    with Replayer(loaded, unseen, ReplayOptions(workers=workers)) as replayer:
        windows = cut_windows(replayer, None if loaded.starts_at_impact else result.window)
        means = replayer.layout.resolve(result.params)
        for label, is_centred in (("Peng's", False), ("Peng's, centred", True)):
            draws = peng_draws(replayer, means, is_centred)
            ends = band.replay_ends(replayer, [draws], windows, result.params.timestep)
            alone = band.share_in_band(band.ranks(ends.errors, 0 * ends.misses, 1))
            show_band(name, label, at_coverage(ends, result.holdout.held), alone)
    print_quote(
        f"On {name} the parameters make {result.holdout.parameter_share:.0%} of the band's "
        f"variance, and `randomize` takes ~~{seconds:.0f} s of CPU"
    )
    if friction := result.parameters.get("contact.friction"):
        print_quote(f"whose friction is {friction.mean:.3f} ± {friction.std:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["synthetic", "go2-chirps", "cube-toss"])
    parser.add_argument("--params", type=Path, help="a fit on train runs, for one set")
    parser.add_argument("--out", type=Path, help="keep the sets and the ranges here")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        for part in arguments.parts:
            if part == "synthetic":
                recovery(folder / part, arguments.workers)
            else:
                real(part, folder / part, arguments.params, arguments.workers)


if __name__ == "__main__":
    main()
