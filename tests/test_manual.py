"""Run the commands of the recipes, the README and the skill file, as they are written there."""

import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

from tests.support.projects import History, perfbot

ROOT = Path(__file__).parents[1]
RECIPES, SKILL = ROOT / "docs/recipes.md", ROOT / "perfbot/skills/perfbot/SKILL.md"
WORK = "def work(size):\n    total = 0\n    for _ in range({}):\n        total = sum(range(size))\n    return total\n"
BENCH = """import sys, time, toy
size = int(sys.argv[1]) if sys.argv[1:] else 200_000
start = time.perf_counter()
total = toy.work(size)
print(f"step: {(time.perf_counter() - start) * 1e3:.5f} ms")
print("checksum", total)
"""
SUITE = """import pytest, toy
@pytest.mark.benchmark(max_time=0.02)
def test_work(benchmark):
    benchmark(toy.work, 2000)
"""
# By the start of a command, the first that fits: its exit status, and what it prints.
EXPECTED = {
    "compare --json": (0, r'"verdict": "faster"(?s:.*)"outcome": "same"'),
    "compare -L": (0, r"faster(?s:.*)size=200000"),
    "compare v1.0": (3, "1 slower, 0 faster"),
    "compare": (0, r"faster(?s:.*)same"),
    "tune": (0, r"toy\.py"),
    "versus": (0, "times as long as"),
    "bisect": (0, r"Be careful"),
}


def commands_in(path):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", path.read_text(), re.DOTALL))
    return re.findall(r"(?m)^perfbot (.*?)(?: +#.*)?$", blocks)


COMMANDS = sorted({command for path in (RECIPES, SKILL, ROOT / "README.md") for command in commands_in(path)})


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_of_the_manual_gives_the_answer_that_it_promises(command, tmp_path):
    suites = re.search(r"```toml\n(.*?)```", RECIPES.read_text(), re.DOTALL)[1]
    files = {"bench.py": BENCH, "toy.py": WORK.format(2), "benchmarks/test_work.py": SUITE}
    history = History(tmp_path / "mine", {**files, ".github/perfbot.toml": suites})
    history.git("tag", "v1.0")
    history.commit({"toy.py": WORK.format(24)}, "Be careful")
    history.commit({"notes.txt": "Nothing that runs."})
    if "--suite" not in command and command.startswith("compare"):
        (history.path / "toy.py").write_text(WORK.format(1))
    status, pattern = next(expected for start, expected in EXPECTED.items() if command.startswith(start))
    done = perfbot(*shlex.split(command), cwd=history.path)
    assert done.returncode == status and re.search(pattern, done.stdout), done.stdout + done.stderr


def test_the_skill_file_has_the_open_format_and_names_only_keys_of_a_report():
    text = perfbot("skill").stdout
    head = yaml.safe_load(text.split("---")[1])
    assert head["name"] == SKILL.parent.name and 0 < len(head["description"]) <= 1024
    schema = json.loads(perfbot("schema").stdout)
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model["properties"]}
    paths = re.findall(r"`(\w+(?:\[0\])?\.\w+)`", text)
    assert paths and {part for path in paths for part in path.replace("[0]", "").split(".")} <= keys


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_each_link_of_the_manual_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], name
