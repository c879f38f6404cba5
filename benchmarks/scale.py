"""How long reading, matching, overlaying and choosing take on large inputs, and at a tenth of the size."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from demo.make_history import write_history
from runner.builds.clones import open_repository
from runner.builds.tree import Tree
from runner.formats.job import Source
from runner.kernels.capture import Capture, Module
from runner.kernels.changes import changes_between
from runner.search.belief import Belief

SAMPLES = Path(__file__).parents[1] / "tests/samples"
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    " print(resource.getrusage(-1).ru_maxrss)"
)


def many_kernels(count: int, *, changed: bool) -> Capture:
    definitions, calls = [], []
    for number in range(count):
        name = f"triton_poi_fused_add_mul_{number + 7 * changed}"
        body = [f"tmp{n + 1} = tmp{n} * {number}.{n}" for n in range(25)] + ["tmp26 = tl.sigmoid(tmp25)"] * changed
        lines = [
            "xnumel = 4096",
            "tmp0 = tl.load(in_ptr0 + (x0), None)",
            *body,
            "tl.store(out_ptr0 + (x0), tmp25, None)",
        ]
        source = f"@triton.jit\ndef {name}(in_ptr0, out_ptr0, xnumel):\n" + "".join(f"    {line}\n" for line in lines)
        definitions.append(f"{name} = async_compile.triton('{name}', '''\n{source}''')\n")
        calls.append(
            f"    # Source Nodes: [add_{number}, mul_{number}], Original ATen: []\n    {name}.run(buf0, buf1, 4096)\n"
        )
    return Capture(modules=(Module(text="".join([*definitions, "def call(args):\n", *calls])),))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command(verb: str, path: Path) -> str:
    """The whole process, start-up included: the median of five."""
    words, peaks = [sys.executable, "-c", _PEAK, sys.executable, "-m", "perfbot", verb, str(path), "--json"], []
    times = [seconds(lambda: peaks.append(int(subprocess.check_output(words)))) for _ in range(5)]
    return f"{statistics.median(times):.2f} s, {max(peaks) / 1024:.0f} MB"


def thread(folder: Path, comments: int, *, whole_reports: bool) -> str:
    paths = [path for path in sorted(SAMPLES.glob("threads/*.json")) if "expected" not in path.name]
    samples = [json.loads(path.read_text()) for path in paths]
    bodies = [post["body"] for sample in samples for post in ([sample] if whole_reports else sample["comments"])]
    posts = [{"user": {"login": "someone"}, "body": bodies[number % len(bodies)]} for number in range(comments)]
    (path := folder / "thread.json").write_text(
        json.dumps({"repo": "pytorch/pytorch", "body": "Slow.", "comments": posts})
    )
    return command("extract", path)


def output(folder: Path, line: Callable[[int, float], str], megabytes: int) -> str:
    rng, count = random.Random(0), megabytes * 10**6 // len(line(50_000, 50))
    lines = (line(number, rng.uniform(1, 99)) for number in range(count))
    (path := folder / "output.txt").write_text("| model | batch | time (ms) |\n" + "".join(lines))
    return command("metrics", path)


def overlay(folder: Path, files: int) -> str:
    """PyTorch has about 20,000 files."""
    first = {f"p/d{number % 1500}/f{number}.py": f"{number:<2000}".encode() for number in range(files)}
    edited = {path: data[:-1] + b"#" for path, data in list(first.items())[:20]}
    write_history(folder / f"r{files}", [("Start", first), ("Edit", edited)])
    repository = open_repository(Source(location=str(folder / f"r{files}")), folder)
    (root := folder / f"t{files}").mkdir()
    (tree := Tree(repository)).sync(root, repository.files("main~"))
    return f"{seconds(lambda: tree.sync(root, repository.files('main'))):.2f} s"


def matching(count: int) -> str:
    sides = many_kernels(count, changed=False), many_kernels(count, changed=True)
    return f"{seconds(lambda: changes_between(*sides)):.2f} s"


def choosing(commits: int) -> str:
    return f"{seconds(lambda: Belief(0, [1.0] * commits, set()).next_points()) * 1000:.1f} ms"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        here = Path(name)
        cases: dict[str, tuple[Callable[[int], str], int]] = {
            "`extract`, 1,000 comments": (partial(thread, here, whole_reports=False), 1000),
            "`extract`, 1,000 comments, each a whole report": (partial(thread, here, whole_reports=True), 1000),
            "`metrics`, 10 MB of training log": (
                partial(
                    output, here, lambda n, x: f"step {n} | loss {x / 9:.4f} | {x:.2f} ms | {x * 99:.1f} tokens/s\n"
                ),
                10,
            ),
            "`metrics`, 10 MB of table": (
                partial(output, here, lambda n, x: f"| model_{n} | {n % 64:8} | {x:12.3f} |\n"),
                10,
            ),
            "`metrics`, 10 MB of JSON lines": (
                partial(
                    output, here, lambda n, x: f'{{"name": "op", "step": {n}, "shape": [8, 8], "time_ms": {x:.3f}}}\n'
                ),
                10,
            ),
            "matching 2,000 changed kernels a side": (matching, 2000),
            "the next commit's tree, 20,000 files": (partial(overlay, here), 20_000),
            "choosing among 10,000 commits": (choosing, 10_000),
        }
        print("| work | full size | a tenth |\n|---|--:|--:|")
        for title, (measure, size) in cases.items():
            print(f"| {title} | {measure(size)} | {measure(size // 10)} |", flush=True)
