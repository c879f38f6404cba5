"""Make a small git history of the installed torch with one real slowdown in it, and an issue that reports it."""

import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).with_name("extra_copy.py")
REINPLACE = "torch/_inductor/fx_passes/reinplace.py"
ISSUE = """Writing a row into our key cache has become many times slower under `torch.compile`. It started with #102.

```python
{script}```
"""


def installed_sources() -> dict[str, bytes]:
    """Like PyTorch's own repository, the history holds no native library and no version.py."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        sys.exit(f"{sys.executable} has no torch. Install it with: pip install '.[torch]'")
    package = Path(spec.origin).parent
    paths = [*package.rglob("*.py"), *package.rglob("*.jinja")]
    return {
        str(path.relative_to(package.parent)): path.read_bytes() for path in paths if path != package / "version.py"
    }


def without_reinplacing_inputs(source: bytes) -> bytes:
    """A graph's inputs may no longer be written in place, so each write becomes a copy of the whole tensor."""
    changed, count = re.subn(rb'(?<=mutated_arg\.op )in \("placeholder", ("get_attr")\)', rb"== \1", source, count=1)
    if not count:
        sys.exit(f"The demo's change does not fit this torch's {REINPLACE}. Install torch 2.11 to 2.13.")
    return changed


def write_history(path: Path, commits: list[tuple[str, dict[str, bytes]]]) -> None:
    """Each commit is a message and the files that it writes."""
    stream = []
    for hour, (message, changed) in enumerate(commits):
        header = f"commit refs/heads/main\ncommitter Sample <sample@example.com> {1_780_000_000 + 3600 * hour} +0000\n"
        stream.append(f"{header}data {len(message)}\n{message}\n".encode())
        stream += [
            f"M 100644 inline {name}\ndata {len(data)}\n".encode() + data + b"\n" for name, data in changed.items()
        ]
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", path], check=True)
    subprocess.run(["git", "-C", path, "fast-import", "--quiet"], input=b"".join(stream), check=True)


def make(folder: Path) -> None:
    files = installed_sources()
    commits = [
        ("Import torch", files),
        ("Add a README (#101)", {"README.md": b"A sample history.\n"}),
        ("Narrow what may be reinplaced (#102)", {REINPLACE: without_reinplacing_inputs(files[REINPLACE])}),
    ]
    write_history(folder / "history", commits)
    issue = {
        "number": 103,
        "title": "Decoding got slower",
        "body": ISSUE.format(script=SCRIPT.read_text()),
        "comments": [],
    }
    (folder / "issue.json").write_text(json.dumps(issue, indent=2))


if __name__ == "__main__":
    make(Path(sys.argv[1]))
