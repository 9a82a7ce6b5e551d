"""clang-tidy over the build's compile commands. A pass is remembered by the content of everything that it read."""

import functools
import hashlib
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from conda import conda_environment
from project import CACHE, JOBS, ROOT, digest

# From version 22 the checks skip the system's headers, where earlier ones spend nearly all their time.
PACKAGES = ["clang-tools=22.1.0", "clang-22", "llvm-openmp"]
# GCC's flags that clang refuses.
GCC_ONLY = re.compile(r"--param=.*|-fno-gnu-unique|-fexpensive-optimizations")
CLANG_FLAGS = ["-w", "-Qunused-arguments"]


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    compiler: str
    flags: tuple[str, ...]


def read_units(build: Path) -> list[Unit]:
    """The host compiler's commands, since clang cannot follow nvcc's. Most compile a batch of sources."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *words = shlex.split(entry["command"])
        flags = tuple(word for word in words[: words.index("-o")] if not GCC_ONLY.fullmatch(word))
        if Path(compiler).name != "nvcc":
            units.append(Unit(Path(entry["file"]).resolve(), Path(entry["directory"]), compiler, flags))
    return units


def sources_of(unit: Unit) -> list[Path]:
    batch = re.findall(r'(?m)^#include "(.*)"', unit.source.read_text()) if unit.source.parent.name == "Unity" else []
    return [real_path(Path(name)) for name in batch] or [unit.source]


@functools.cache
def inputs(unit: Unit) -> list[Path]:
    """The source and every header that it includes, or the source alone if one is missing."""
    command = [unit.compiler, *unit.flags, "-M", str(unit.source)]
    rule = subprocess.run(command, cwd=unit.directory, capture_output=True, text=True, check=False).stdout
    names = shlex.split(rule.replace("\\\n", " "))[1:]
    return [real_path(unit.directory / name) for name in names] or [unit.source]


@functools.cache
def real_path(path: Path) -> Path:
    return path.resolve()


@functools.cache
def content_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


@functools.cache
def program() -> Path:
    return conda_environment("clang-tidy", PACKAGES) / "bin/clang-tidy"


def cache_entry(unit: Unit) -> Path:
    files = [f"{path} {content_digest(path)}" for path in [*inputs(unit), ROOT / ".clang-tidy"]]
    return CACHE / "tidy" / digest(*PACKAGES, *(part.replace(str(ROOT), "") for part in [*unit.flags, *files]))


def passes(unit: Unit) -> bool:
    command = [str(program()), "--quiet", f"--config-file={ROOT}/.clang-tidy", str(unit.source), "--", *unit.flags]
    result = subprocess.run([*command, *CLANG_FLAGS], cwd=unit.directory, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        findings = result.stdout + re.sub(r"(?m)^\d+ warnings?.* generated\.\n", "", result.stderr)
        print(findings or f"{unit.source} failed\n", end="", flush=True)
        return False
    cache_entry(unit).parent.mkdir(parents=True, exist_ok=True)
    cache_entry(unit).touch()
    return True


def includer(header: Path, chosen: list[Unit], others: list[Unit]) -> Unit | None:
    """A unit through which to check `header`: one already chosen if possible, or else a close relative."""

    def distance(unit: Unit) -> int:
        return -len(set(sources_of(unit)[0].parts) & set(header.parts))

    return next((unit for unit in [*chosen, *sorted(others, key=distance)] if header in inputs(unit)), None)


def check(files: list[Path], build: Path) -> tuple[bool, list[Path]]:
    """Whether all passed, and the files that no host compile command reaches."""
    units = read_units(build)
    unit_of = {source: unit for unit in reversed(units) for source in sources_of(unit)}
    chosen = list(dict.fromkeys(unit_of[file] for file in files if file in unit_of))
    unreached = []
    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(inputs, chosen))
        for file in (file for file in files if file not in unit_of):
            unit = None if file.suffix in (".cpp", ".cu") else includer(file, chosen, units)
            if unit is None:
                unreached.append(file)
            elif unit not in chosen:
                chosen.append(unit)
        unchecked = [unit for unit in chosen if not cache_entry(unit).exists()]
        failed = list(pool.map(passes, unchecked)).count(False)
    print(f"clang-tidy: {len(chosen)} units, {len(chosen) - len(unchecked)} cached, {failed} failed")
    return failed == 0, unreached
