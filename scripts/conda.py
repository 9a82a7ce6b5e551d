"""Environments of conda-forge packages, in the user's cache."""

import shutil
from pathlib import Path

from project import cached_environment, python_environment, run

INSTALL_MICROMAMBA = """
import asyncio, sys, rattler
records = asyncio.run(rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect()))
asyncio.run(rattler.install(records, sys.argv[1], show_progress=False))
"""


def package_manager() -> str | Path:
    """The user's own, or else micromamba from conda-forge, fetched by conda's Python library."""
    if found := shutil.which("micromamba") or shutil.which("conda"):
        return found

    def create(folder: Path) -> None:
        run(python_environment("rattler", ["py-rattler==0.28.0"]) / "python", "-c", INSTALL_MICROMAMBA, folder)

    return cached_environment("micromamba", ["micromamba"], create) / "bin/micromamba"


def conda_environment(kind: str, packages: list[str]) -> Path:
    options = ["--quiet", "--yes", "--override-channels", "--channel", "conda-forge", *packages]
    return cached_environment(kind, packages, lambda folder: run(package_manager(), "create", "-p", folder, *options))
