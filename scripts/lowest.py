"""Runs the tests on the lowest version of every dependency that pyproject.toml allows.

python scripts/lowest.py [--torch REQUIREMENT] [--venv FOLDER] [PYTEST ARGUMENTS]

It needs uv. The lowest versions are pinned, so a set that cannot be installed together fails.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).parents[1]
LINTERS = ("import-linter", "mypy", "pandas-stubs", "ruff")  # which the tests do not use


def lowest(torch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for wanted in chain(project["dependencies"], *project["optional-dependencies"].values()):
        if wanted.startswith((project["name"], *LINTERS)):
            continue
        if ">=" not in wanted:
            sys.exit(f"{wanted} has no lowest version in pyproject.toml; give it one")
        yield torch if torch and wanted.startswith("torch>") else wanted.replace(">=", "==")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--torch", help="another torch, if the lowest has no CPU build at hand")
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv" / "lowest")
    arguments, for_pytest = parser.parse_known_args()
    if not (uv := shutil.which("uv")):
        sys.exit("This needs uv on the path: pip install uv")
    python = arguments.venv.absolute() / ("Scripts" if os.name == "nt" else "bin") / "python"
    # The usual build of torch for Linux brings several gigabytes of CUDA with it.
    build = [] if arguments.torch else ["--torch-backend", "cpu"]
    pins = list(lowest(arguments.torch))
    for command in (
        [uv, "venv", "--allow-existing", "--python", "3.11", arguments.venv.absolute()],
        [uv, "pip", "install", "--python", python, *build, "--editable", ".", *pins],
        # Old libraries use what their own dependencies, which stay the newest, have deprecated.
        [python, "-m", "pytest", "-W", "ignore::DeprecationWarning", *for_pytest],
    ):
        if status := subprocess.run(command, cwd=ROOT).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main()
