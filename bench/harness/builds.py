"""Built checkouts of other commits."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILDS = ROOT / "build" / "compare"


def built(reference: str) -> Path:
    """The folder, if ``reference`` is a checkout; else that commit, built once for the variant that runs here."""
    if Path(reference, "fastml", "__init__.py").exists():
        return Path(reference).resolve()
    lookup = ["git", "rev-parse", "--verify", "--quiet", f"{reference}^{{commit}}"]
    commit = subprocess.run(lookup, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout.strip()
    if not commit:
        raise LookupError(f"{reference!r} is neither a commit nor a folder that holds a built checkout.")
    variant = import_module("fastml._compiled").VARIANT
    folder = BUILDS / f"{commit[:12]}-{variant}-{sys.implementation.cache_tag}"
    finished = folder / ".built"
    if not finished.exists():
        print(f"Building {reference} in {folder}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
        build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        environment = os.environ | {"FASTML_BUILD": variant}
        subprocess.run(build, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
        finished.touch()
    return folder
