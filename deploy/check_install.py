"""Install the project outside its checkout, and run a search there.

    python deploy/check_install.py wheel|git [--fresh]

The new environment borrows this one's third-party packages, and pip checks that they meet what
the project declares. With --fresh it borrows nothing, and installing takes minutes.
"""

from __future__ import annotations

import json
import os
import shutil
import site
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import click

CHECKOUT = Path(__file__).resolve().parents[1]
PACKAGES = ("cptree", "search", "tracking")
SEARCH = "--dataset listops --models child-sum --set d=16 --seeds 1 --final-seeds 1 --max-epochs 1"


def pip(*arguments: object, python: object = sys.executable) -> None:
    command = [sys.executable, "-m", "pip", "--python", python, "--quiet", *arguments]
    subprocess.run(list(map(str, command)), check=True)


def build_wheel(folder: Path, flags: list[str]) -> Path:
    """From a copy, since a stale `build/` in the checkout would add its files."""
    source = folder / "source"
    for package in PACKAGES:
        shutil.copytree(CHECKOUT / package, source / package)
    for pattern in ("pyproject.toml", "README.md", "LICENSE*"):
        for path in CHECKOUT.glob(pattern):
            shutil.copy(path, source)
    pip("wheel", "--no-deps", *flags, "--wheel-dir", folder, source)
    shutil.rmtree(source)
    return next(folder.glob("*.whl"))


def borrow_packages(environment: Path) -> None:
    """Python reads no `.pth` in a folder that a `.pth` names, so an editable install stays out."""
    own = next(environment.glob("lib/python*/site-packages"))
    (own / "borrowed.pth").write_text("\n".join(site.getsitepackages()) + "\n")


def search(environment: Path, folder: Path) -> None:
    folder.mkdir()
    for name in ("search", "tracking"):
        (folder / f"{name}.py").write_text(f"raise SystemExit('imported a user module: {name}')")
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    variables["CPTREE_CACHE"] = str(folder / "cache")

    def output(program: str, *arguments: str) -> str:
        command = [str(environment / "bin" / program), *arguments]
        return subprocess.check_output(command, cwd=folder, env=variables, text=True)

    origin = output("python", "-P", "-c", "import search; print(search.__file__)")
    if not Path(origin).is_relative_to(environment):
        raise click.ClickException(f"the new environment imports {origin}")
    (cell,) = json.loads(output("cptree", "launch", *SEARCH.split(), "--json"))["cells"]
    if len(cell["scores"]) != 1 or not (folder / "study/report.html").exists():
        raise click.ClickException(f"the search ended without its table: {cell}")
    click.echo(output("cptree", "report"))


@click.command(help=__doc__)
@click.argument("source", type=click.Choice(["wheel", "git"]))
@click.option("--fresh", is_flag=True, help="Install every dependency anew.")
def main(source: str, fresh: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        environment = folder / "environment"
        venv.create(environment, symlinks=True)
        flags = [] if fresh else ["--no-index", "--no-build-isolation"]
        if not fresh:
            borrow_packages(environment)
        target = build_wheel(folder, flags) if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
        python = environment / "bin/python"
        limits = ["--constraint", CHECKOUT / "constraints.txt"]
        if not fresh:  # Or pip might take the borrowed install of this project for the new one.
            pip("install", "--no-deps", "--ignore-installed", *flags, target, python=python)
            target = "cptree-search"
        pip("install", *limits, *flags, target, python=python)
        search(environment, folder / "work")


if __name__ == "__main__":
    main()
