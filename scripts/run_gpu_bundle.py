#!/usr/bin/env python3
"""Builds, tests and times Weft on an offline GPU host. This is the `run` script of an unpacked ./dev gpu-bundle.

Every stage first builds what is missing, stops within 8 minutes, and prints a table last.
Run it with the Python that has PyTorch.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
BUILD, DEPS, LOGS = BUNDLE / "build", BUNDLE / "deps", BUNDLE / "logs"
LIBRARIES = DEPS / "lib/x86_64-linux-gnu"
TESTS = BUILD / "bin/weft_tests"
DEADLINE = time.monotonic() + 465
SANITIZERS = ["memcheck", "racecheck", "initcheck", "synccheck"]


class Job:
    """A command that runs in the background, with its output in a log, until the stage's deadline at most."""

    def __init__(self, name: str, command: list[str | Path], **environment: str) -> None:
        self.name, self.log, self.verdict = name, LOGS / f"{name}.log", "running"
        self.start, self.seconds = time.monotonic(), 0.0
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env={**os.environ, **environment}, start_new_session=True
            )

    def is_over(self) -> bool:
        if self.verdict == "running":
            self.seconds = time.monotonic() - self.start
            if self.process.poll() is not None:
                self.verdict = "passed" if self.process.returncode == 0 else "FAILED"
            elif time.monotonic() > DEADLINE:
                self.stop()
        return self.verdict != "running"

    def stop(self) -> None:
        if self.process.poll() is None:
            # Politely at first, so that Ninja stops its compilers, which are in groups of their own.
            os.killpg(self.process.pid, signal.SIGTERM)
            time.sleep(1)
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.verdict = "OUT OF TIME"

    def text(self) -> str:
        return self.log.read_text(errors="replace")

    def details(self) -> str:
        text, counts = self.text(), []
        for mark, word in [("OK", "passed"), ("FAILED", "failed"), ("SKIPPED", "skipped")]:
            if count := len(re.findall(rf"(?m)^\[ +{mark} +\] \S+ \(\d+ ms\)", text)):
                counts.append(f"{count} {word}")
        counts += [f"of {count}" for count in re.findall(r"Running (\d+) tests? from", text)]
        return ", ".join(counts + re.findall(r"(?m)(?:[A-Z]+ SUMMARY: |^\d+% tests passed, )(.*)$", text))


jobs: list[Job] = []


def finish(*started: Job) -> bool:
    jobs.extend(started)
    while sum(job.is_over() for job in started) < len(started):
        time.sleep(0.2)
    for job in (job for job in started if job.verdict != "passed"):
        lines = [line for line in job.text().splitlines() if not re.match(r"\[( RUN +| +OK |-+)\]|$", line)]
        print(f"---- the end of {job.log}", *(line[:240] for line in lines[-25:]), sep="\n")
    return all(job.verdict == "passed" for job in started)


def gpu_architectures() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False, timeout=60).stdout
    return sorted({major + minor for major, minor in re.findall(r"(?m)^(\d+)\.(\d)$", answer)})


def borrow_from_pip(toolkit: Path) -> Path:
    """A prefix of links to the cuBLAS and cuDNN of PyTorch's pip packages, for whichever the toolkit lacks."""
    prefix = BUNDLE / "pip-cuda"
    for library, header in [("cublas", "cublas_v2.h"), ("cudnn", "cudnn.h")]:
        if (toolkit / "include" / header).exists() and any(toolkit.glob(f"lib*/lib{library}.so")):
            continue
        for pattern in [f"nvidia/*/include/{library}*.h", f"nvidia/*/lib/lib{library}*.so*"]:
            for file in (file for folder in sys.path for file in Path(folder).glob(pattern)):
                # Pip's packages lack the names without a version, which the linker asks for.
                for name in {file.name, re.sub(r"\.so\..*", ".so", file.name)}:
                    link = prefix / file.parent.name / name
                    link.parent.mkdir(parents=True, exist_ok=True)
                    if not link.is_symlink():
                        link.symlink_to(file)
    return prefix


def build(nvcc: str) -> bool:
    # If this host's clock is behind the packer's, Ninja would never see the build as up to date.
    for file in [*(BUNDLE / "source").rglob("*"), *DEPS.rglob("*")]:
        if file.stat().st_mtime > time.time():
            file.touch()
    borrowed = borrow_from_pip(Path(nvcc).resolve().parent.parent)
    os.environ["CPATH"] = ":".join(filter(None, [str(borrowed / "include"), os.environ.get("CPATH")]))
    # An old-style RPATH also leads to the libraries that the packed ones need, and affects no other program.
    os.environ["LDFLAGS"] = f"-Wl,--disable-new-dtags,-rpath,{LIBRARIES}:{borrowed}/lib"
    options = {
        "CMAKE_PREFIX_PATH": f"{DEPS};{LIBRARIES}/cmake;{borrowed}",
        "CMAKE_LIBRARY_PATH": LIBRARIES,
        "CMAKE_INCLUDE_PATH": DEPS / "include/x86_64-linux-gnu",
        "CMAKE_CUDA_COMPILER": nvcc,
        "WEFT_TESTS": "ON",
        "WEFT_EMULATOR": "OFF",
        "WEFT_MPI": "OFF",
        "WEFT_TUTORIALS": "ON",
        "WEFT_BENCHMARKS": "ON",
    }
    if architectures := gpu_architectures():
        options["CMAKE_CUDA_ARCHITECTURES"] = ";".join(architectures)
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    configure: list[str | Path] = ["cmake", "-S", BUNDLE / "source", "-B", BUILD, "-G", "Ninja", *definitions]
    if not finish(Job("configure", configure)):
        return False
    return finish(Job("build", ["cmake", "--build", BUILD, "--target", "weft_cuda", "all"]))


def gpu_tests(patterns: list[str], without: str = "") -> list[str | Path]:
    chosen = ":".join(f"{pattern}/gpu" for pattern in patterns or ["*"])
    return [TESTS, f"--gtest_filter={chosen}-{without}"]


def find_gpu(patterns: list[str]) -> bool:
    """Tests are listed for the GPU only if Weft finds one."""
    listing = Job("find_gpu", [*gpu_tests(patterns), "--gtest_list_tests"])
    if finish(listing) and "/gpu" not in listing.text():
        listing.verdict = "FAILED"
        print("Weft finds no GPU" + (", or no test matches" if patterns else ""))
    return listing.verdict == "passed"


def test(patterns: list[str]) -> bool:
    if patterns:
        return find_gpu(patterns) and finish(Job("gpu_tests", gpu_tests(patterns)))
    return find_gpu([]) and finish(
        Job("gpu_tests", gpu_tests([])),
        Job("cpu_tests", [TESTS, "--gtest_filter=-*/gpu"], OMP_NUM_THREADS="4"),
        Job(
            "other_tests", ["ctest", "--test-dir", BUILD, "--output-on-failure", "-E", "^native$"], OMP_NUM_THREADS="2"
        ),
    )


def sanitize(patterns: list[str]) -> bool:
    """Shuffled, so that a tool that runs out of time has seen a fair sample. Real data and huge arrays are left out."""

    def start(tool: str) -> Job:
        # Some tests make an allocation fail on purpose.
        sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        tests = gpu_tests(patterns, without="*Billion*:*Million*")
        return Job(tool, [*sanitizer, *tests, "--gtest_shuffle"], WEFT_DATA_DIR="", OMP_NUM_THREADS="2")

    return find_gpu(patterns) and finish(*map(start, SANITIZERS))


def bench(arguments: list[str]) -> bool:
    if not find_gpu([]):
        return False
    compare: list[str | Path] = [sys.executable, BUNDLE / "source/bench/compare.py", "--weft", BUILD / "bin/weft_bench"]
    job = Job("bench", [*compare, "--device", "gpu", *arguments])
    if passed := finish(job):
        print(re.sub(r"(?m)^Timing .*\n", "", job.text()))
    return passed


STAGES = {"build": lambda _: True, "test": test, "sanitize": sanitize, "bench": bench}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="test names such as 'Gather.*', or compare.py's")
    options = parser.parse_args()
    os.environ["PATH"] += ":/usr/local/cuda/bin"
    for name in ["WEFT_CUDA_MODULE", "WEFT_DEVICE"]:
        os.environ.pop(name, None)
    os.environ["WEFT_DATA_DIR"] = str(BUNDLE / "data") if (BUNDLE / "data").is_dir() else ""
    programs = ["cmake", "ninja", "nvcc", *(["compute-sanitizer"] if options.stage == "sanitize" else [])]
    if missing := [program for program in programs if not shutil.which(program)]:
        parser.exit(1, f"Not on the PATH: {', '.join(missing)}\n")
    LOGS.mkdir(exist_ok=True)
    try:
        passed = build(str(shutil.which("nvcc"))) and STAGES[options.stage](options.arguments)
    finally:
        for job in jobs:
            job.stop()
    for job in jobs:
        print(f"{job.name:<12}{job.verdict:<12}{job.seconds:5.0f} s  {job.details()}".rstrip())
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
