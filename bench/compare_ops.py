"""Times every op and layer in Weft and in PyTorch, in turn, and prints the ratios from the lowest."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from compare import BENCH, KEEPS_MEMORY, Command, markdown

PASSES = {"forward": "forward", "both": "both ways"}
LEAST_RATIO, MEAN_RATIO = 0.8, 1.5
Lines = list[dict[str, Any]]


def lines_of(command: Command, device: str, given: Lines) -> Lines:
    environment = {**os.environ, "WEFT_DEVICE": device, "PYTHONWARNINGS": "ignore"}
    text = "".join(f"{json.dumps(line)}\n" for line in given)
    done = subprocess.run(command, env=environment, input=text, check=True, stdout=subprocess.PIPE, text=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help="such as sum or Conv2d; by default all")
    parser.add_argument("--weft", type=Path, default=BENCH.parent / "build/release/bin/weft_ops", help="the program")
    parser.add_argument("--torch", default=sys.executable, metavar="PYTHON", help="a Python with PyTorch and PyG")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--seconds", default="0.03", help="how long to time a case in one round")
    parser.add_argument("--rounds", type=int, default=2, choices=range(2, 10), help="how often the sides take turns")
    options = parser.parse_args()
    peer = [options.torch, BENCH / "peers/ops_peer.py", options.seconds, "cpu" if options.device == "cpu" else "cuda"]
    ours: list[Lines] = []
    theirs: list[Lines] = []
    for turn in range(options.rounds):
        ours.append(lines_of([options.weft, options.seconds, *options.ops], options.device, []))
        theirs.append(lines_of(peer if turn == 0 else [*KEEPS_MEMORY, *peer], options.device, ours[0]))

    rows = []
    for i, case in enumerate(ours[0]):
        for key in PASSES.keys() & theirs[0][i].keys():
            our_ms, their_ms = (min(lines[i][key] for lines in side) for side in (ours, theirs))
            cells = [f"`{case['call']}`", " ".join(case["inputs"]), PASSES[key], f"{our_ms:.3g}", f"{their_ms:.3g}"]
            rows.append((their_ms / our_ms, cells))
    if not rows:
        parser.error(f"no such op: {', '.join(options.ops)}")
    table = [[*cells, f"{ratio:.2f}"] for ratio, cells in sorted(rows)]
    print(markdown([["Call", "Inputs", "Pass", "ms", "PyTorch's ms", "Ratio"], *table]))
    mean, low = statistics.geometric_mean(ratio for ratio, _ in rows), sum(ratio < LEAST_RATIO for ratio, _ in rows)
    print(f"\nOf {len(rows)} ratios, {low} are under {LEAST_RATIO}.")
    print(f"Their geometric mean is {mean:.2f}, against a goal of {MEAN_RATIO}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
