import json
import re
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.projects import environment_with, lib

ROOT = Path(__file__).parents[1]


@pytest.fixture
def wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as built:
        yield built


def test_the_wheel_holds_every_file_of_the_packages_under_one_name(wheel):
    """The build leaves out whatever .gitignore matches, even a file that is committed."""
    paths = (path for package in ("perfbot", "bot", "runner", "templates") for path in (ROOT / package).rglob("*.*"))
    wanted = {str(path.relative_to(ROOT)) for path in paths if "__pycache__" not in path.parts}
    held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {name if name.startswith("perfbot/") else f"perfbot/_lib/{name}" for name in wanted}


def test_the_installed_wheel_finds_a_culprit_beside_other_packages_with_its_inner_names(wheel, history, tmp_path):
    others = {f"{name}/__init__.py": "raise SystemExit('not ours')" for name in ("bot", "runner", "templates")}
    python = environment_with(tmp_path / "env", {**others, "dependencies.pth": sysconfig.get_path("purelib")})
    wheel.extractall(next(tmp_path.glob("env/lib/*/site-packages")))
    guilty = history.commit(lib(20))
    command = [python, "-I", "-m", "perfbot", "bisect", history.first, history.fill(2)[-1], "--json", "python bench.py"]
    report = json.loads(subprocess.check_output(command, cwd=history.path))
    assert [culprit["commit"] for culprit in report["culprits"]] == [guilty]


def test_the_lock_file_pins_all_that_the_project_and_its_images_install():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = [name for group in declared["dependency-groups"].values() for name in group]
    pins = re.findall(r"(?m)^([\w.-]+)==(\S+)", (ROOT / "requirements.lock").read_text())
    project = declared["project"]
    for wanted in map(Requirement, [*project["dependencies"], *project["optional-dependencies"]["dev"], *groups]):
        assert any(name == canonicalize_name(wanted.name) and version in wanted.specifier for name, version in pins), (
            wanted
        )
    installed = re.findall(r"-c /requirements.lock (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""))
    assert " ".join(installed).split() == groups
