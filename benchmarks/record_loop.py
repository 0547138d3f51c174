"""Jitter, missed deadlines and memory of `record` at 500 Hz on 12 joints, beside an empty loop.

The driver is a class that costs next to nothing, so the figures are the recorder's own, with its
guard and its live log. The empty loop is the same ticker in a second process, over the same time.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import gapmeter
from gapmeter.features.record.ticker import Ticker, Timing

from harness import print_header, print_quote, print_row

RATE, JOINTS = 500, 12
# The plan starts where the driver stands, so the ramp to it is the shortest.
RAMP_SECONDS = 1.5
MEMORY_SAMPLES, LEAK_MEGABYTES = 11, 2


class Follower(gapmeter.Driver):
    """Each joint is wherever it was last told to be."""

    is_hardware = False

    def open(self) -> None:
        self._position = self._rest = np.zeros(len(self.joints))
        self.settings["on_open"]()

    def read(self) -> gapmeter.Reading:
        return gapmeter.Reading(time.monotonic(), self._position, self._rest, self._rest)

    def write(self, command: gapmeter.Command) -> None:
        self._position = command.target

    def stop(self) -> None:
        pass

    def close(self) -> None:
        pass


def write_model(folder: Path) -> Path:
    links = "".join(
        f'<body pos="{joint} 0 0"><joint name="j{joint}" range="-90 90" actuatorfrcrange="-20 20"/>'
        '<inertial pos="0 0 0" mass="1" diaginertia="0.05 0.05 0.05"/></body>'
        for joint in range(JOINTS)
    )
    path = folder / "rotors.xml"
    path.write_text(f'<mujoco><option timestep="0.002"/><worldbody>{links}</worldbody></mujoco>')
    return path


def sine_plan(seconds: float) -> gapmeter.Recording:
    stamps = np.arange(round(seconds * RATE) + 1) / RATE
    channels = {}
    for joint in range(JOINTS):
        target = 0.3 * np.sin((1 + joint / JOINTS) * stamps)
        channels[f"j{joint}.target"] = gapmeter.Channel(stamps, target)
        for gain, value in (("kp", 25.0), ("kd", 1.0)):
            channels[f"j{joint}.{gain}"] = gapmeter.Channel(stamps[:1], np.array([value]))
    return gapmeter.Recording("sines", channels)


def empty_loop(seconds: float) -> Timing:
    time.sleep(RAMP_SECONDS)
    ticker = Ticker(RATE)
    for _ in ticker.ticks(round(seconds * RATE) + 1):
        pass
    return ticker.timing


def usage_over_time(pid: int, seconds: float) -> list[tuple[float, float, float]]:
    """Seconds into the plan, resident MB, and CPU seconds."""
    process, began, rows = psutil.Process(pid), time.monotonic() + RAMP_SECONDS, []
    for due in np.linspace(1, seconds - 1, MEMORY_SAMPLES):
        time.sleep(max(began + due - time.monotonic(), 0))
        megabytes, cpu = process.memory_info().rss / 2**20, sum(process.cpu_times()[:2])
        rows.append((time.monotonic() - began, megabytes, cpu))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--watchdog", type=float, help="as for `record`; for a busy machine")
    arguments = parser.parse_args()
    seconds, beside = arguments.seconds, list[Future]()
    pool = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    with pool, tempfile.TemporaryDirectory() as scratch:
        list(pool.map(time.sleep, (1, 1)))  # So that the workers do not start during the plan.

        def start_beside() -> None:
            beside.append(pool.submit(empty_loop, seconds))
            beside.append(pool.submit(usage_over_time, os.getpid(), seconds))

        recorded = gapmeter.record(
            write_model(Path(scratch)),
            sine_plan(seconds),
            driver=Follower,
            out=Path(scratch, "runs"),
            confirm=True,
            options={"on_open": start_beside},
            watchdog=arguments.watchdog,
        )
        trial, (empty, usage) = recorded.trials[0], (job.result() for job in beside)
        stored = trial.file.stat().st_size / 2**20 if trial.file else 0

    due = f"ticks missed, of {round(seconds * RATE) + 1:,}"
    print_header("loop", due, "median jitter", "99% under", "at most")
    for name, timing in (("`record`", trial.timing), ("empty", empty)):
        jitter = timing.jitter_median, timing.jitter_p99, timing.jitter_max
        missed = f"~~{timing.missed:,} (~~{timing.missed / (timing.ticks + timing.missed):.2%})"
        print_row(name, missed, *(f"~~{float(f'{1e3 * late:.2g}'):g} ms" for late in jitter))
    elapsed, _, cpu = np.subtract(usage[-1], usage[0])
    print_quote(f"The recorder used ~~{cpu / elapsed:.0%} of a core")
    first, *later = (megabytes for _, megabytes, _ in usage)
    growth = "never grew by" if max(later) < first + LEAK_MEGABYTES else "grew by over"
    print_quote(
        f"Its resident memory was ~{first:.0f} MB after one second, and {growth} "
        f"{LEAK_MEGABYTES} MB"
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print_quote(f"the process peaked at ~{peak:.0f} MB, and the recording takes ~{stored:.0f} MB")
    if recorded.fault:
        raise SystemExit(f"It ended early: {recorded.fault}")


if __name__ == "__main__":
    main()
