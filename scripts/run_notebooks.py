"""Runs notebooks in xeus-cling, whose environment must be active, and fails on what nbconvert would let pass."""

import argparse
import copy
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbclient.util import run_sync
from project import JOBS, ROOT

Node = Any  # a notebook, a cell or an output

TUTORIALS = sorted(ROOT.glob("tutorials/*.ipynb"))
TESTS = sorted(ROOT.glob("tests/notebooks/*.ipynb"))
# The kernel defines NDEBUG, which would turn every assert off. Weft's include line mends that by itself.
ENABLE_ASSERTS = "#undef NDEBUG\n#include <cassert>"
# For each silent failure: cells that provoke it, and how it must be reported.
PLANTED_FAULTS = {
    "a failed assert": (["assert(1 + 1 == 3);"], "Assertion `1 + 1 == 3' failed"),
    "a missing symbol": (["namespace nowhere { int found(); }", "nowhere::found();"], "unresolved while linking"),
    "a crash at shutdown": (["#include <cstdlib>", "std::atexit(std::abort);"], "at shutdown"),
    "a wrong output": (["// shows: 3\n1 + 1"], "does not show '3'"),
}


def execute(client: NotebookClient, manager: AsyncKernelManager) -> str | None:
    """Runs the cells and lets the kernel end by itself, to see how it ends."""
    try:
        client.execute()
        kernel = manager.provisioner.process
        run_sync(manager.request_shutdown)()
        if kernel.wait(timeout=60) != 0:
            return f"the kernel ended with status {kernel.returncode} at shutdown"
    except (CellExecutionError, CellTimeoutError, DeadKernelError, subprocess.TimeoutExpired) as error:
        return str(error)
    finally:
        run_sync(manager.shutdown_kernel)(now=True)
    return None


def code_cells(notebook: Node) -> list[Node]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def shown_by(cell: Node) -> str:
    parts = ([out.get("text", ""), out.get("evalue", ""), *out.get("data", {}).values()] for out in cell.outputs)
    return "".join(str(part) for output in parts for part in output)


def fault_in_outputs(cell: Node) -> str | None:
    """A cell may demand outputs, in lines such as `// shows: TEXT`, and an error by Jupyter's tag."""
    if "raises-exception" in cell.metadata.get("tags", []) and all(out.output_type != "error" for out in cell.outputs):
        return "should have failed"
    for text in re.findall(r"^// shows: (.*)$", cell.source, re.MULTILINE):
        if text not in shown_by(cell):
            return f"does not show {text!r}, but {shown_by(cell)[:2000]!r}"
    for picture in filter(None, (output.get("data", {}).get("image/svg+xml") for output in cell.outputs)):
        try:
            ElementTree.fromstring(picture)
        except ElementTree.ParseError as error:
            return f"shows broken SVG: {error}"
    return None


def run(notebook: Node, folder: Path) -> str | None:
    """Gives the notebook new outputs. Returns what went wrong, if anything."""
    cells = code_cells(notebook)
    for cell in cells:
        cell.outputs = []
    whole = nbformat.v4.new_notebook()
    is_set_up = any(cell.source.startswith("#include <weft/notebook.hpp>") for cell in cells[:1])
    whole.cells = cells if is_set_up else [nbformat.v4.new_code_cell(ENABLE_ASSERTS), *cells]
    with tempfile.TemporaryFile("w+", errors="replace") as log, tempfile.TemporaryDirectory() as sockets:
        # Kernels that start together would race for free ports.
        manager = AsyncKernelManager(kernel_name="xcpp17", transport="ipc", ip=f"{sockets}/kernel")
        run_sync(manager.start_kernel)(cwd=folder, stdout=log, stderr=log)
        fault = execute(NotebookClient(whole, km=manager, timeout=300, record_timing=False), manager)
        log.seek(0)
        printed = "".join(output.get("text", "") for cell in cells for output in cell.outputs) + log.read()
    if "unresolved while linking" in printed:
        fault = "a symbol is missing"
    for number, cell in enumerate(cells, 1):
        if not fault and (found := fault_in_outputs(cell)):
            fault = f"cell {number} {found}"
    return fault and f"{fault}\n{printed}"


def tidy_outputs(notebook: Node) -> None:
    """Makes a run's record depend on neither the cell put in front nor the way that the streams were cut up."""
    for number, cell in enumerate(code_cells(notebook), 1):
        cell.execution_count = number
        outputs: list[Node] = []
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = number
            if outputs and "name" in output and output.name == outputs[-1].get("name"):
                outputs[-1].text += output.text
            else:
                outputs.append(output)
        cell.outputs = outputs


def fault_in_record(stored: Node, fresh: Node) -> str | None:
    """A tutorial is committed with its outputs. Their numbers may differ between processors, so only kinds count."""
    for number, (old, new) in enumerate(zip(code_cells(stored), code_cells(fresh), strict=True), 1):
        if [output.output_type for output in old.outputs] != [output.output_type for output in new.outputs]:
            return f"the stored outputs of cell {number} are out of date; run ./dev notebooks --refresh"
        if f"{ROOT}/" in shown_by(old) or f"{sys.prefix}/" in shown_by(old):
            return f"cell {number} shows a path of this machine"
    return None


def check(path: Path, refresh: bool) -> str | None:
    try:
        stored = nbformat.read(path, as_version=4)
    except (OSError, ValueError, nbformat.ValidationError) as error:
        return f"cannot be read: {error}"
    notebook = copy.deepcopy(stored)
    if fault := run(notebook, path.parent):
        return fault
    tidy_outputs(notebook)
    if path in TUTORIALS and (fault := fault_in_record(notebook if refresh else stored, notebook)):
        return fault
    if refresh:
        draft = path.with_name(f".{path.name}.new")
        nbformat.write(notebook, draft)
        draft.replace(path)
    return None


def catches(name: str) -> bool:
    sources, sign = PLANTED_FAULTS[name]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    caught = sign in (fault := run(notebook, Path.cwd()) or "it passed")
    print(f"The check catches {name}" if caught else f"The check did not recognise {name}: {fault}", flush=True)
    return caught


def passes(path: Path, refresh: bool) -> bool:
    start = time.monotonic()
    fault = check(path, refresh)
    name = path.relative_to(ROOT) if path.is_relative_to(ROOT) else path
    print(f"{name}: {f'FAILED: {fault}' if fault else 'ok'} ({time.monotonic() - start:.0f} s)", flush=True)
    return fault is None


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev notebooks", description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--check", action="store_true", help="execute the notebooks, and change none")
    action.add_argument("--refresh", action="store_true", help="also store the outputs of each that passes")
    parser.add_argument("files", type=Path, nargs="*", metavar="FILE", help="a notebook (default: the project's)")
    arguments = parser.parse_args()
    checks_all = arguments.check and not arguments.files
    paths = [file.resolve() for file in arguments.files] or (TESTS if checks_all else []) + TUTORIALS
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # the kernels share the cores
    with ProcessPoolExecutor(JOBS) as pool:
        results = [pool.submit(passes, path, arguments.refresh) for path in paths]
        results += [pool.submit(catches, name) for name in PLANTED_FAULTS if checks_all]
    return 0 if all(result.result() for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
