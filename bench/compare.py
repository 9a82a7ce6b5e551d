"""Times Weft and its peers in turn, each in a process of its own, and prints a table."""

import argparse
import json
import math
import os
import subprocess
import sys
from pathlib import Path

from workloads import REFERENCES, WORKLOADS

BENCH = Path(__file__).resolve().parent
Command = list[str | Path]
Result = dict[str, float]

# With glibc's defaults a peer spends much of a step on page faults, which Weft's pool avoids.
KEEPS_MEMORY: Command = ["env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={1 << 34}"]
KEEPS_MEMORY += ["GLIBC_TUNABLES=glibc.malloc.hugetlb=1"]

failures: list[str] = []


def peers_of(name: str, options: argparse.Namespace) -> dict[str, Command]:
    torch: Command = [options.torch, BENCH / "peers/torch_peer.py"]
    on_cpu, is_loader = options.device == "cpu", name.endswith("_epoch")
    is_scan = name.startswith("scan_")
    # Without its environment's SLEEF, conda-forge's torch.compile emits scalar code.
    sleef = [f"LD_PRELOAD={library}" for library in Path(options.torch).parent.parent.glob("lib/libsleef.so")]
    compiled: Command = ["env", *sleef, *torch, "--compile"]
    offers: list[tuple[str, object, Command]] = [
        ("PyG" if name.startswith(("gat_", "gcn_", "sage_")) else "PyTorch", not is_loader and not is_scan, torch),
        ("PyG, compiled", options.compile and name.startswith("gat_"), compiled),
        ("PyTorch, compiled", options.compile and name in ("encoder_block", "edge_program", "mesh_step"), compiled),
        ("PyG, sparse", name in ("gcn_layer", "sage_layer"), [*torch, "--sparse"]),
        ("PyTorch, 1 thread", on_cpu and name in ("tape_small", "lstm_small"), ["env", "OMP_NUM_THREADS=1", *torch]),
        ("LibTorch", on_cpu and options.libtorch and name == "tape_small", [options.libtorch]),
        ("JAX, compiled", options.jax and is_scan, [options.jax, BENCH / "peers/jax_peer.py"]),
        ("PyG, pyg-lib", options.pyg_lib and is_loader, [options.pyg_lib, BENCH / "peers/loader_peer.py"]),
        ("DGL", options.dgl and name.endswith(("_layer", "sample_epoch")), [options.dgl, BENCH / "peers/dgl_peer.py"]),
    ]
    flags = ["--device", "cpu" if on_cpu or options.peers_on_cpu else "cuda", "--seconds", str(options.seconds), name]
    flags += ["--bfloat16"] * options.bfloat16
    peers = {peer: [*command, *flags] for peer, applies, command in offers if applies}
    tuned = {f"{peer}, tuned malloc": [*KEEPS_MEMORY, *command] for peer, command in peers.items()}
    if options.peers_on_cpu and name == "matmul":  # in bfloat16, it takes minutes on most processors
        return {}
    return peers | tuned if on_cpu else peers


def run(title: str, is_weft: bool, command: Command, options: argparse.Namespace) -> Result:
    """Empty if the side skips the workload, or fails."""
    environment = {**os.environ, "WEFT_DEVICE": options.device, "DGLBACKEND": "pytorch", "PYTHONWARNINGS": "ignore"}
    try:
        text = subprocess.run(
            command, env=environment, check=True, stdout=subprocess.PIPE, text=True, timeout=options.timeout
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        failures.append(f"{title}: {error}")
        return {}
    result: Result = json.loads(text)["benchmarks"][0] if is_weft else json.loads(text.splitlines()[-1])
    return result


def measure(name: str, options: argparse.Namespace) -> dict[str, Result]:
    """Each side's middle round. A peer that takes half as long again as the fastest sits out the later ones."""
    flags = [f"--benchmark_filter=^{name}/", "--benchmark_format=json", f"--benchmark_min_time={options.seconds}"]
    flags += ["--bfloat16"] * options.bfloat16
    sides = {"Weft": [options.weft, *flags]} | peers_of(name, options)
    rounds: dict[str, list[Result]] = {}
    for _ in range(options.rounds):
        fastest = min((found[0]["median_ms"] for side, found in rounds.items() if side != "Weft"), default=0)
        for side, command in sides.items():
            if side != "Weft" and side in rounds and rounds[side][0]["median_ms"] > 1.5 * fastest:
                continue
            if "median_ms" in (result := run(f"{name} in {side}", side == "Weft", command, options)):
                rounds.setdefault(side, []).append(result)
                print(f"Timing {name} in {side}: {result['median_ms']:.4g} ms", file=sys.stderr, flush=True)
    return {side: sorted(found, key=lambda each: each["median_ms"])[len(found) // 2] for side, found in rounds.items()}


def best_rate(reference: str, options: argparse.Namespace) -> float:
    """Bytes or operations in a millisecond, on whichever side is quicker."""
    work = REFERENCES[reference].bytes_moved + REFERENCES[reference].flops
    return work / min((result["median_ms"] for result in measure(reference, options).values()), default=math.nan)


def cells_of(name: str, rates: dict[str, float], options: argparse.Namespace) -> list[str]:
    results, workload = measure(name, options), WORKLOADS[name]
    if not (ours := results.pop("Weft", None)):
        return [f"`{name}`", "FAILED"]
    on_gpu = options.device == "gpu"
    memory = "arrays_MB" if on_gpu else "process_MB"
    reference, work = ("copy", workload.bytes_moved) if workload.bytes_moved else ("matmul", workload.flops)
    share = work / ours["median_ms"] / rates[reference]
    cells = [f"`{name}`", f"{ours['median_ms']:.4g}", f"{ours['first_ms']:.4g}"]
    cells += [f"{share:.0%} of {reference}" if work else "", f"{ours[memory]:.0f}"]
    if not results:
        return [*cells, "none"]
    peer = min(results, key=lambda side: results[side]["median_ms"])
    ratio, its_memory = results[peer]["median_ms"] / ours["median_ms"], results[peer].get(memory, math.nan)
    goals: dict[str, bool] = {}
    if goal := workload.gpu_goal if on_gpu else workload.cpu_goal:
        goals[f"{goal:g}"] = ratio >= goal
    if on_gpu and (goal := workload.gpu_share_goal):
        goals[f"{goal:.0%} of {reference}"] = share >= goal
    if on_gpu and (goal := workload.gpu_memory_goal):
        goals[f"{goal:.1%} of its MB"] = ours[memory] <= goal * its_memory
    if not on_gpu and (most := workload.step_megabytes):
        goals[f"adds {ours['step_MB']:.0f} of {most} MB"] = ours["step_MB"] <= most
    if not on_gpu and (most := workload.process_megabytes):
        goals[f"{most} MB"] = ours[memory] <= most
    verdict = "; ".join(text if is_met else f"{text}, missed" for text, is_met in goals.items())
    return [*cells, peer, f"{results[peer]['median_ms']:.4g}", f"{its_memory:.0f}", f"{ratio:.2f}", verdict]


def markdown(rows: list[list[str]]) -> str:
    rows = [row + [""] * (len(rows[0]) - len(row)) for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--weft", type=Path, default=BENCH.parent / "build/release/bin/weft_bench", help="the program")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--peers-on-cpu", action="store_true", help="for a rehearsal on the emulated GPU")
    parser.add_argument("--torch", default=sys.executable, metavar="PYTHON", help="a Python with PyTorch and PyG")
    parser.add_argument("--dgl", metavar="PYTHON", help="a Python with DGL")
    parser.add_argument("--pyg-lib", metavar="PYTHON", help="a Python with PyG and pyg-lib, for the loaders")
    parser.add_argument("--jax", metavar="PYTHON", help="a Python with JAX, for the scans")
    parser.add_argument("--libtorch", metavar="PROGRAM", help="peers/tape_peer.cpp, compiled")
    parser.add_argument("--compile", action="store_true", help="also time some models under torch.compile")
    parser.add_argument("--bfloat16", action="store_true", help="run the forward passes under autocast")
    parser.add_argument("--seconds", type=float, default=2.0, help="how long to time a side in one round")
    parser.add_argument("--timeout", type=float, help="the seconds after which a side's process counts as failed")
    parser.add_argument("--rounds", type=int, default=1, choices=range(1, 10), help="how often the sides take turns")
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    return options


def main() -> int:
    options = parse_options()
    rates = {reference: best_rate(reference, options) for reference in REFERENCES}
    rows = [["Workload", "ms", "First step", "Share", "MB", "Fastest peer", "Its ms", "Its MB", "Ratio", "Goal"]]
    on_gpu = [name for name, workload in WORKLOADS.items() if workload.gpu_goal or workload.gpu_share_goal]
    names = WORKLOADS if options.device == "cpu" and not options.bfloat16 else on_gpu
    for name in options.names or names:
        if name.startswith("gat_cora") and not os.environ.get("WEFT_DATA_DIR"):
            rows.append([name, "skipped: WEFT_DATA_DIR is unset"])
            continue
        rows.append(cells_of(name, rates, options))
        print(f"Timed {' | '.join(rows[-1])}", file=sys.stderr, flush=True)
    print(markdown(rows))
    print(f"\nOn the {options.device}: copy {rates['copy'] / 1e6:.1f} GB/s, matmul {rates['matmul'] / 1e6:.0f} GFLOP/s")
    print(*(f"FAILED: {failure}\n" for failure in failures), sep="", end="")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
