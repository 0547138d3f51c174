"""Runs gapmeter as a user would, and measures the whole process tree."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil


@dataclass(frozen=True)
class Measured:
    output: dict[str, Any]
    seconds: float
    peak_megabytes: float


def run_gapmeter(*arguments: object) -> Measured:
    """Memory is the resident size of the command and its workers together, sampled at 5 Hz."""
    command = [sys.executable, "-m", "gapmeter", *map(str, arguments), "--json"]
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(command, stdout=output)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in tree))
            time.sleep(0.2)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Measured(json.load(output), time.perf_counter() - began, peak / 2**20)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
