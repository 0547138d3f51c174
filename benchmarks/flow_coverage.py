"""The flow against the best box, on the Go1 policy: the table of docs/flow.md."""

import argparse
import tempfile
import time
from pathlib import Path

import gapmeter
from gapmeter.reports.widening_summary import facts, range_table, rival_table

from harness import print_header, print_row

RANGES = {
    "latency": (0, 0.04),
    "contact.friction": (0.05, 1),
    "payload": (0, 20),
    "actuator.*.strength": (0.7, 1.3),
}


def widen_go1(folder: Path, out: Path) -> gapmeter.Widening:
    return gapmeter.widen(
        folder / "robot.toml",
        folder / "policy.toml",
        task=folder / "walk.toml",
        vary=RANGES,
        out=out,
        workers=1,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="Keep the flow here, for preflight_auroc.py.")
    kept = parser.parse_args().out
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = Path(scratch) / "go1", time.process_time()
        gapmeter.get_dataset("go1-policy", folder)
        out = kept or Path(scratch) / "flow"
        result = widen_go1(folder, out)
        print(*facts(result), f"{time.process_time() - began:.0f} s of CPU.")
        print(f"The value function foretells {result.accuracy:.1%} of the uniform trials.")
        for table in (rival_table(result), range_table(result)):
            print()
            print_header(*table.header)
            for row in table.rows:
                print_row(*row)
        gapmeter.write_report(result, out / "report.html")


if __name__ == "__main__":
    main()
