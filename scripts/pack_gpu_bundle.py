"""Packs the source, and the libraries and data that its tests and benchmarks need. Run it through ./dev gpu-bundle."""

import os
import platform
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from project import ROOT, output, project_files

MOST_BYTES = 60 << 20
# What comes with the host's compiler, and Boost, which only the emulator uses.
UNPACKED_PACKAGES = re.compile(r"libc6?-dev|libstdc\+\+.*|libgcc.*|libboost.*")
UNPACKED_LIBRARIES = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|stdc\+\+|gcc_s|gomp))\.so.*")
PACKED_FILES = re.compile(r"/usr/(include/.*|.*/cmake/.*|lib/.*\.(so|a)|share/doc/.*/copyright)")
# OpenBLAS comes in several large copies, of which Weft links one.
UNPACKED_FILES = re.compile(r".*/(libblas|liblapack).*|.*/libopenblas.*\.a")


def with_dependencies(packages: list[str]) -> set[str]:
    """These -dev packages, and the installed ones that they depend on."""
    statuses = output("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Depends}\n")
    rows = (line.split(" ", 2) for line in statuses.splitlines())
    depends = {name: re.findall(r"[\w.+-]+-dev\b", others) for status, name, others in rows if status == "installed"}
    found: set[str] = set()
    waiting = list(packages)
    while waiting:
        package = waiting.pop()
        if package in depends and package not in found and not UNPACKED_PACKAGES.fullmatch(package):
            found.add(package)
            waiting += depends[package]
    return found


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def copy_with_links(file: Path, prefix: Path) -> None:
    """Copies a file of /usr to the same place under `prefix`, and whatever it links to."""
    target = prefix / (file.parent.resolve() / file.name).relative_to("/").as_posix().removeprefix("usr/")
    if target.exists():
        return
    if file.is_symlink() and len(file.readlink().parts) == 1:
        copy_with_links(file.parent / file.readlink(), prefix)
        target.symlink_to(file.readlink())
    else:
        copy(file, target)


def pack_libraries(packages: list[str], prefix: Path) -> None:
    names = output("dpkg-query", "--listfiles", *with_dependencies(packages)).splitlines()
    files = [Path(name) for name in names if PACKED_FILES.fullmatch(name) and not UNPACKED_FILES.fullmatch(name)]
    for file in filter(Path.is_file, files):
        copy_with_links(file, prefix)
        if file.suffix != ".so":
            continue
        soname = re.findall(r"SONAME\s+(\S+)", output("objdump", "--private-headers", file))
        needed = re.findall(r"=> (/\S+)", output("ldd", file))
        for library in [*(file.resolve().with_name(name) for name in soname), *map(Path, needed)]:
            if not UNPACKED_LIBRARIES.fullmatch(library.name):
                copy_with_links(library, prefix)


def pack_data(sources: list[Path], target: Path) -> None:
    """The folders of WEFT_DATA_DIR that a test or a benchmark names."""
    if not (folder := os.environ.get("WEFT_DATA_DIR")):
        print("WEFT_DATA_DIR is unset, so the bundle will skip the tests and benchmarks on real data")
        return
    readers = [file for file in sources if file.relative_to(ROOT).parts[0] in ("tests", "bench")]
    text = b"".join(file.read_bytes() for file in readers)
    for data_set in Path(folder).iterdir():
        if re.search(rf'["/]{re.escape(data_set.name)}["/]'.encode(), text):
            for file in filter(Path.is_file, data_set.rglob("*")):
                copy(file, target / file.relative_to(folder))


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def main(archive: Path, packages: list[str]) -> int:
    if platform.machine() != "x86_64" or not shutil.which("dpkg-query"):
        print("The bundle is packed from the packages of an x86-64 Debian or Ubuntu machine", file=sys.stderr)
        return 1
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        bundle, sources = Path(folder), project_files()
        bundle.chmod(0o755)
        for file in sources:
            copy(file, bundle / "source" / file.relative_to(ROOT))
        copy(ROOT / "scripts/run_gpu_bundle.py", bundle / "run")
        pack_libraries(packages, bundle / "deps")
        pack_data(sources, bundle / "data")
        with tarfile.open(archive, "w:gz", compresslevel=6) as packed:
            packed.add(bundle, "weft-gpu-bundle", filter=without_owner)
    size = archive.stat().st_size
    print(f"{archive}: {size / (1 << 20):.1f} MiB")
    if size >= MOST_BYTES:
        print(f"That is over the limit of {MOST_BYTES >> 20} MiB", file=sys.stderr)
        return 1
    print(f"On the GPU host: tar xf {archive.name} && weft-gpu-bundle/run build   (then test, sanitize and bench)")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
