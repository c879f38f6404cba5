"""The ways in which a maintainer would do perfbot's work without it, as real processes on real checkouts."""

import os
import re
import statistics
import subprocess
import sys
from pathlib import Path


def checkout(history: Path, revision: str, folder: Path, python: str = sys.executable) -> Path:
    """A working copy. A package with native code gets links to its installed files that git does not hold."""
    subprocess.run(["git", "clone", "-q", "--shared", history, folder], check=True)
    subprocess.run(["git", "-C", folder, "checkout", "-q", revision], check=True)
    asked = "import sysconfig; print(sysconfig.get_path('platlib'))"
    installed = Path(subprocess.check_output([python, "-c", asked], text=True).strip())
    for package in (path.parent for path in folder.glob("*/__init__.py")):
        if any((installed / package.name).glob("*.so")):
            _link_missing(installed / package.name, package)
    return folder


def _link_missing(installed: Path, copy: Path) -> None:
    for entry in installed.iterdir():
        if (copy / entry.name).is_dir():
            _link_missing(entry, copy / entry.name)
        elif entry.name != "__pycache__" and not (copy / entry.name).exists():
            (copy / entry.name).symlink_to(entry)


def environment(tree: Path) -> dict[str, str]:
    path = os.pathsep.join([str(tree), str(tree / "src")])
    own = {"PYTHONPATH": path, "TORCHINDUCTOR_CACHE_DIR": f"{tree}.cache", "PYTHONDONTWRITEBYTECODE": ""}
    return {**os.environ, **own, "ASV_PYTHONPATH": str(tree)}


def median_printed(tree: Path, script: Path, runs: int, python: str = sys.executable) -> float:
    outputs = (subprocess.check_output([python, script], env=environment(tree), text=True) for _ in range(runs))
    return statistics.median(float(re.findall(r"\d+\.\d+", output)[0]) for output in outputs)


def git_bisect_run(tree: Path, good: str, bad: str, script: Path, python: str) -> str:
    """Time each commit once, and call it bad when that is nearer to the bad end. Returns the first bad one."""
    levels = []
    for end in (good, bad):
        subprocess.run(["git", "-C", tree, "checkout", "-q", end], check=True)
        levels.append(median_printed(tree, script, 1, python))
    subprocess.run(["git", "-C", tree, "bisect", "start", bad, good], check=True, capture_output=True)
    step = [python, __file__, *map(str, (script, *levels))]
    subprocess.run(["git", "-C", tree, "bisect", "run", *step], check=True, capture_output=True)
    return subprocess.check_output(["git", "-C", tree, "rev-parse", "refs/bisect/bad"], text=True).strip()


if __name__ == "__main__":  # one step of `git bisect run`
    value, good_level, bad_level = median_printed(Path.cwd(), Path(sys.argv[1]), 1), *sys.argv[2:]
    sys.exit(abs(value - float(bad_level)) < abs(value - float(good_level)))
