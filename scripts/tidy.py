"""clang-tidy over the build's compile commands. A pass is remembered by the content of everything that it read.

Nearly all its time goes into the system's headers, so neighbouring sources are first tried as one.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from project import CACHE, ROOT, digest, output

SOURCE_SUFFIXES = {".cpp", ".cu"}
# GCC's flags that clang refuses.
GCC_ONLY = re.compile(r"--param=.*|-fno-gnu-unique|-fpch-preprocess")
PRECOMPILED_HEADER = re.compile(r" -include \S*cmake_pch\S*")
LARGEST_BATCH = 12
CLANG_FLAGS = ["-w", "-Qunused-arguments"]


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    compiler: str
    flags: tuple[str, ...]


def read_units(build: Path) -> dict[Path, Unit]:
    """One command for each source. The host compiler's comes before nvcc's, which clang cannot follow."""
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *words = shlex.split(PRECOMPILED_HEADER.sub("", entry["command"]))
        flags = tuple(word for word in words[: words.index("-o")] if not GCC_ONLY.fullmatch(word))
        source = Path(entry["file"]).resolve()
        if source not in units or is_for_nvcc(units[source]):
            units[source] = Unit(source, Path(entry["directory"]), compiler, flags)
    return units


def is_for_nvcc(unit: Unit) -> bool:
    return Path(unit.compiler).name == "nvcc"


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
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tool_version() -> str:
    return re.sub(r".*Host CPU.*", "", output("clang-tidy", "--version"))


def cache_entry(unit: Unit) -> Path:
    files = [f"{path} {content_digest(path)}" for path in [*inputs(unit), ROOT / ".clang-tidy"]]
    return CACHE / "tidy" / digest(tool_version(), *(part.replace(str(ROOT), "") for part in [*unit.flags, *files]))


def findings(source: Path, like: Unit) -> str:
    """What clang-tidy objects to, or nothing."""
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", str(source), "--", *like.flags]
    result = subprocess.run([*command, *CLANG_FLAGS], cwd=like.directory, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""
    return result.stdout + re.sub(r"(?m)^\d+ warnings?.* generated\.\n", "", result.stderr) or f"{source} failed\n"


def joint_findings(batch: list[Unit]) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.write("".join(f'#include "{unit.source}"\n' for unit in batch))
        joined.flush()
        return findings(Path(joined.name), batch[0])


def tidy(batch: list[Unit]) -> int:
    """The number of sources that fail. Only a source on its own can fail, since names may clash in a batch."""
    if not batch:
        return 0
    found = findings(batch[0].source, batch[0]) if len(batch) == 1 else joint_findings(batch)
    if not found:
        for entry in map(cache_entry, batch):
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.touch()
        return 0
    if len(batch) == 1:
        print(found, end="", flush=True)
        return 1
    blamed = set(re.findall(r"(?m)^(\S+):\d+:\d+: error", found))
    suspects = [unit for unit in batch if str(unit.source) in blamed] or batch
    return sum(tidy([unit]) for unit in suspects) + tidy([unit for unit in batch if unit not in suspects])


def stands_alone(unit: Unit) -> bool:
    """Highway's sources include themselves, and each program has a main of its own."""
    return re.search(r"HWY_TARGET_INCLUDE|\bint main\(", unit.source.read_text()) is not None


def batches(units: list[Unit]) -> list[list[Unit]]:
    groups: defaultdict[object, list[Unit]] = defaultdict(list)
    for unit in units:
        groups[unit if stands_alone(unit) else (unit.source.parent, unit.flags)].append(unit)
    return [group[i : i + LARGEST_BATCH] for group in groups.values() for i in range(0, len(group), LARGEST_BATCH)]


def includer(header: Path, chosen: list[Unit], others: list[Unit]) -> Unit | None:
    """A source through which to check `header`: one already chosen if possible, or else a close relative."""

    def distance(unit: Unit) -> tuple[bool, int]:
        return unit.source.stem != header.stem, -len(set(unit.source.parts) & set(header.parts))

    return next((unit for unit in [*chosen, *sorted(others, key=distance)] if header in inputs(unit)), None)


def check(files: list[Path], build: Path) -> tuple[bool, list[Path]]:
    """Whether all passed, and the files that no host compile command reaches."""
    units = {source: unit for source, unit in read_units(build).items() if not is_for_nvcc(unit)}
    chosen = [units[file] for file in files if file in units]
    unreached = [file for file in files if file.suffix in SOURCE_SUFFIXES and file not in units]
    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count() or 1)) as pool:
        list(pool.map(inputs, chosen))
        for header in (file for file in files if file.suffix not in SOURCE_SUFFIXES):
            unit = includer(header, chosen, list(units.values()))
            if unit is None:
                unreached.append(header)
            elif unit not in chosen:
                chosen.append(unit)
        unchecked = [unit for unit in chosen if not cache_entry(unit).exists()]
        failed = sum(pool.map(tidy, batches(unchecked)))
    print(f"clang-tidy: {len(chosen)} sources, {len(chosen) - len(unchecked)} cached, {failed} failed")
    return failed == 0, unreached
