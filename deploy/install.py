"""Install the checkout into this Python's environment, as `make install` does.

It takes the torch of constraints.txt, which the tests ran with. A platform that lacks that one
gets the newest it has, unless --pinned is given.
"""

from __future__ import annotations

import platform
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PINS = str(CHECKOUT / "constraints.txt")


def pip_install(*arguments: str, quiet: bool = False) -> bool:
    command = [sys.executable, "-m", "pip", "install", "--no-compile", *arguments]
    return subprocess.run(command, capture_output=quiet).returncode == 0


def has_wheel(*arguments: str) -> bool:
    return pip_install("--dry-run", "--no-deps", "--only-binary=:all:", *arguments, quiet=True)


def requirement(name: str) -> str:
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    return next(line for line in project["dependencies"] if line.startswith(name))


def install(pinned: bool) -> str | None:
    """Returns why it failed, if it did."""
    if pip_install("-c", PINS, "-e", str(CHECKOUT)):
        return None
    failed = "the installation failed: pip gives the reason above"
    if pinned or not has_wheel("--ignore-installed", "pip"):  # no package index answers
        return failed
    for name in ("ray", "torch"):
        if not has_wheel(requirement(name)):
            return (
                f"cptree needs {requirement(name)}, which has no wheel for Python "
                f"{platform.python_version()} on {sysconfig.get_platform()}. To try another "
                f"Python, delete {sys.prefix} and run, say, `make demo PYTHON=python3.11`"
            )
    if has_wheel("-r", PINS):
        return failed
    print("This platform lacks the torch of constraints.txt: taking another.", file=sys.stderr)
    return None if pip_install("-e", str(CHECKOUT)) else failed


def compile_packages() -> None:
    """pip would do this on one core, and for the packages' own tests too."""
    flags = ["-qq", "-j0", "-x", r"site-packages.*[/\\]tests[/\\]", sysconfig.get_path("purelib")]
    subprocess.run([sys.executable, "-W", "ignore", "-m", "compileall", *flags])


if __name__ == "__main__":
    if reason := install(pinned="--pinned" in sys.argv):
        sys.exit(f"Error: {reason}.")
    if sys.dont_write_bytecode:  # Otherwise Python compiles, once, just those that it imports.
        compile_packages()
