"""Times Weft beside its peers, each workload in a process of its own, and prints a table."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ARRAYS = ["tape_small", "copy", "cat_middle", "cat_many", "gather_rows"]
GRAPH_LAYERS = ["gat_layer", "gcn_layer", "sage_layer"]
MODELS = ["gat_cora", "lstm_large", "gru_large", "lstm_small", "mlp_step"]
LOADERS = ["sample_epoch", "cluster_epoch"]
WORKLOADS = ARRAYS + GRAPH_LAYERS + MODELS + LOADERS
Result = dict[str, float]


def output(command: list[str | Path], device: str) -> str:
    environment = {**os.environ, "WEFT_DEVICE": device, "DGLBACKEND": "pytorch", "PYTHONWARNINGS": "ignore"}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_weft(name: str, options: argparse.Namespace) -> Result:
    flags = [f"--benchmark_filter=^{name}/", "--benchmark_format=json", f"--benchmark_min_time={options.seconds}"]
    result: Result = json.loads(output([options.weft, *flags], options.device))["benchmarks"][0]
    return result


def run_peer(command: list[str | Path], name: str, options: argparse.Namespace) -> Result:
    flags = ["--device", "cuda" if options.device == "gpu" else "cpu", "--seconds", str(options.seconds)]
    result: Result = json.loads(output([*command, *flags, name], options.device).splitlines()[-1])
    return result


def peers_of(name: str, options: argparse.Namespace) -> dict[str, list[str | Path]]:
    torch: list[str | Path] = [options.torch, BENCH / "peers/torch_peer.py"]
    peers = {} if name in LOADERS else {"PyTorch": torch}
    if options.compile and name.startswith("gat_"):
        peers["compiled"] = [*torch, "--compile"]
    if name in ("gcn_layer", "sage_layer"):
        peers["sparse"] = [*torch, "--sparse"]
    if name in ("tape_small", "lstm_small") and options.device == "cpu":
        peers["1 thread"] = ["env", "OMP_NUM_THREADS=1", *torch]
    if options.dgl and name in (*GRAPH_LAYERS, "sample_epoch"):
        peers["DGL"] = [options.dgl, BENCH / "peers/dgl_peer.py"]
    if options.pyg_lib and name in LOADERS:
        peers["pyg-lib"] = [options.pyg_lib, BENCH / "peers/loader_peer.py"]
    return peers


def line(*cells: str | float | None) -> str:
    texts = [cell if isinstance(cell, str) else "-" if cell is None else f"{cell:.4g}" for cell in cells]
    return f"{texts[0]:<14}" + "".join(f"{text:>10}" for text in texts[1:])


def compare(name: str, options: argparse.Namespace) -> list[str]:
    memory = "arrays_MB" if options.device == "gpu" else "process_MB"
    weft = run_weft(name, options)
    ours = weft.get("median_ms")
    lines = []
    for peer, command in peers_of(name, options).items():
        result = run_peer(command, name, options)
        times = [ours, result["median_ms"], result["median_ms"] / ours if ours else None, weft.get("first_ms")]
        lines.append(line(name, peer, *times, weft.get(memory), result[memory]))
    return lines or [line(name, "none", ours, None, None, weft.get("first_ms"), weft.get(memory), None)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--weft", type=Path, default=BENCH.parent / "build/release/bin/weft_bench", help="the program")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--torch", default=sys.executable, metavar="PYTHON", help="a Python with PyTorch and PyG")
    parser.add_argument("--dgl", metavar="PYTHON", help="a Python with DGL")
    parser.add_argument("--pyg-lib", metavar="PYTHON", help="a Python with PyG and pyg-lib, for the loaders")
    parser.add_argument("--compile", action="store_true", help="also time the models under torch.compile")
    parser.add_argument("--seconds", type=float, default=2.0, help="how long to time each side")
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    table = [line(options.device, "peer", "Weft ms", "peer ms", "speed-up", "first ms", "Weft MB", "peer MB")]
    failed = False
    for name in options.names or WORKLOADS:
        if name == "gat_cora" and not os.environ.get("WEFT_DATA_DIR"):
            table.append(line(name, "skipped") + ": WEFT_DATA_DIR is unset")
            continue
        print(f"Timing {name}", file=sys.stderr, flush=True)
        try:
            table += compare(name, options)
        except (OSError, subprocess.CalledProcessError) as error:
            print(error, file=sys.stderr)
            table.append(line(name, "FAILED"))
            failed = True
    print("\n".join(table))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
