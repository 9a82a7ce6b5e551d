"""Checks that xeus-cling loads the library in the given folder and takes a gradient. Run it through ./dev."""

import os
import subprocess
import sys

from conda import conda_environment, package_manager
from project import ROOT

# With a later nlohmann_json the kernel's display does not link, and a later xtensor needs C++20.
PACKAGES = ["xeus-cling=0.15.3", "nlohmann_json=3.11.2", "xtensor=0.25", "nbclient", "jupyter_client"]


def main(library_folder: str) -> int:
    try:
        manager, kernel = package_manager(), conda_environment("cling", PACKAGES)
    except subprocess.CalledProcessError:
        print("Could not install xeus-cling. It takes micromamba or conda, and access to conda-forge.", file=sys.stderr)
        return 1
    os.environ.update(WEFT_INCLUDE_DIR=str(ROOT / "include"), WEFT_LIBRARY_DIR=library_folder, WEFT_DEVICE="cpu")
    runner = [kernel / "bin/python", ROOT / "scripts/run_notebooks.py", ROOT / "tests/package/gradient.ipynb"]
    return subprocess.run([manager, "run", "-p", kernel, *runner], check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
