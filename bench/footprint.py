"""Prints what Weft costs a small program: the time to compile it and to run it, and the size of the library."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = """
#include <weft/weft.hpp>
int main() {
  weft::Tape tape;
  const weft::GpuArray x = tape.watch(weft::ones({3}));
  return weft::sum(tape.gradients(weft::sum(x * x))[x]).item<int>() == 6 ? 0 : 1;
}
"""


def median_seconds(runs: int, *command: str | Path) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, check=True, env={**os.environ, "WEFT_DEVICE": "cpu"})
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lib", type=Path, default=ROOT / "build/release/lib", help="the folder of libweft.so")
    folder = parser.parse_args().lib.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        source, program, stripped = (Path(scratch) / name for name in ("main.cpp", "main", "stripped.so"))
        source.write_text(PROGRAM)
        flags = ["-O2", "-std=c++20", f"-I{ROOT}/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lweft"]
        print(f"Compiling and linking: {median_seconds(5, 'c++', source, '-o', program, *flags):.2f} s")
        print(f"Running, from start to exit: {1000 * median_seconds(101, program):.1f} ms")
        subprocess.run(["strip", folder / "libweft.so", "-o", stripped], check=True)
        print(f"libweft.so, stripped: {stripped.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
