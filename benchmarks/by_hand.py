"""The ways in which a maintainer would do perfbot's work without it, as real processes on real checkouts."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

_ASV_SUITE = """import re, subprocess, sys

def track_repro():
    return float(re.search(r"[\\d.]+", subprocess.check_output([sys.executable, {script!r}], text=True))[0])
"""


def checkout(history: Path, revision: str, folder: Path) -> Path:
    """A working copy, with links to those files of the installed torch that git does not hold."""
    subprocess.run(["git", "clone", "-q", "--shared", history, folder], check=True)
    subprocess.run(["git", "-C", folder, "checkout", "-q", revision], check=True)
    spec = importlib.util.find_spec("torch")
    assert spec and spec.origin
    _link_missing(Path(spec.origin).parent, folder / "torch")
    return folder


def _link_missing(installed: Path, copy: Path) -> None:
    for entry in installed.iterdir():
        if (copy / entry.name).is_dir():
            _link_missing(entry, copy / entry.name)
        elif entry.name != "__pycache__" and not (copy / entry.name).exists():
            (copy / entry.name).symlink_to(entry)


def _environment(tree: Path) -> dict[str, str]:
    own = {"PYTHONPATH": str(tree), "TORCHINDUCTOR_CACHE_DIR": f"{tree}.cache", "PYTHONDONTWRITEBYTECODE": ""}
    return {**os.environ, **own, "ASV_PYTHONPATH": str(tree)}


def median_printed(tree: Path, script: Path, runs: int) -> float:
    outputs = (
        subprocess.check_output([sys.executable, script], env=_environment(tree), text=True) for _ in range(runs)
    )
    return statistics.median(float(re.findall(r"\d+\.\d+", output)[0]) for output in outputs)


def git_bisect_run(tree: Path, good: str, bad: str, script: Path, runs: int) -> str:
    """Time both ends, and call a commit bad when its median is nearer to the bad end's. Returns the first bad one."""
    levels = []
    for end in (good, bad):
        subprocess.run(["git", "-C", tree, "checkout", "-q", end], check=True)
        levels.append(median_printed(tree, script, runs))
    subprocess.run(["git", "-C", tree, "bisect", "start", bad, good], check=True, capture_output=True)
    step = [sys.executable, __file__, *map(str, (script, runs, *levels))]
    subprocess.run(["git", "-C", tree, "bisect", "run", *step], check=True, capture_output=True)
    return subprocess.check_output(["git", "-C", tree, "rev-parse", "refs/bisect/bad"], text=True).strip()


def hyperfine(trees: list[Path], script: Path, runs: int) -> float | None:
    """The ratio of the process times, since hyperfine does not read what a script prints."""
    if not shutil.which("hyperfine"):
        return None
    names, result = ("PYTHONPATH", "TORCHINDUCTOR_CACHE_DIR", "PYTHONDONTWRITEBYTECODE"), trees[0].with_name("times")
    commands = [
        shlex.join(["env", *(f"{name}={_environment(tree)[name]}" for name in names), sys.executable, str(script)])
        for tree in trees
    ]
    options = ["--warmup=1", f"--runs={runs - 1}", f"--export-json={result}"]
    subprocess.run(["hyperfine", *options, *commands], check=True, capture_output=True)
    before, after = json.loads(result.read_text())["results"]
    return float(after["median"] / before["median"])


def asv(trees: list[Path], script: Path) -> float | None:
    """The ratio of the printed values. For a value that a benchmark returns, asv makes one run a side."""
    if not importlib.util.find_spec("asv"):
        return None
    values = []
    for tree in trees:
        (suite := tree.with_name(f"{tree.name}.asv") / "benchmarks").mkdir(parents=True)
        (suite / "__init__.py").write_text(_ASV_SUITE.format(script=str(script)))
        config = {"version": 1, "repo": str(tree), "branches": ["HEAD"], "environment_type": "existing"}
        (suite.parent / "asv.conf.json").write_text(json.dumps(config))
        for words in (
            ["machine", "--yes"],
            ["run", "-E", "existing", "--set-commit-hash", "HEAD", "-a", "timeout=600"],
        ):
            environment = {**_environment(tree), "HOME": str(suite.parent)}
            command = [sys.executable, "-m", "asv", *words]
            subprocess.run(command, cwd=suite.parent, env=environment, check=True, capture_output=True)
        (result,) = suite.parent.glob("results/*/*-existing*.json")
        values.append(json.loads(result.read_text())["results"]["track_repro"][0][0])
    return float(values[1] / values[0])


if __name__ == "__main__":  # one step of `git bisect run`
    value, good_level, bad_level = median_printed(Path.cwd(), Path(sys.argv[1]), int(sys.argv[2])), *sys.argv[3:]
    sys.exit(abs(value - float(bad_level)) < abs(value - float(good_level)))
