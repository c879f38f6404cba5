"""Each side's own packages, from a package index in a folder."""

import pytest
from packaging.version import Version

from runner.builds import versions
from runner.formats.job import Revision, Span
from runner.run_job import run_job
from tests.support.projects import BENCH, History, environment_with, lib, publish

pytestmark = pytest.mark.slow

PROJECT = {"pyproject.toml": "[project]\nname = 'lib'\n"}
USES = {"lib/__init__.py": "import engine, other\ncost = lambda: engine.COST\n"}


def between(history, good, bad, **more):
    return history.job(None, None, ends=Span(before=Revision(version=good), after=Revision(version=bad)), **more)


def test_of_several_packages_that_changed_the_slow_one_is_found_and_the_same_ones_are_shared(
    history, settings, tmp_path
):
    history.commit(PROJECT)
    publish(tmp_path / "index", "common", "1.0", {"common.py": ""})
    for version, cost in (("1.0", 10), ("2.0", 20)):
        publish(tmp_path / "index", "engine", version, {"engine.py": f"COST = {cost}\n"})
        publish(tmp_path / "index", "other", version, {"other.py": ""})
        publish(tmp_path / "index", "lib", version, USES, [f"engine=={version}", f"other=={version}", "common==1.0"])
    report = run_job(between(history, "1.0", "2.0", search=True), settings)
    assert [(found.name, found.before, found.after) for found in report.dependencies] == [("engine", "1.0", "2.0")]
    copies = list((settings.data_dir / "store").rglob("common.py"))
    assert len(copies) > 2 and len({copy.stat().st_ino for copy in copies}) == 1


def test_a_release_takes_no_package_from_the_nightly_index_and_a_companion_follows_its_side(
    history, settings, tmp_path
):
    history.commit(PROJECT | {"bench.py": "import vision\n" + BENCH})
    publish(tmp_path / "index", "engine", "3.8.0", {"engine.py": ""})
    publish(tmp_path / "nightlies", "engine", "3.8.0+git1234567", {"engine.py": ""})
    for version in ("1.0", "2.0"):
        publish(tmp_path / "index", "lib", version, lib(10), ["engine==3.8.0"])
        publish(tmp_path / "index", "vision", f"0.{version}", {"vision.py": ""}, [f"lib=={version}"])
    more = {"nightly_index_url": str(tmp_path / "nightlies"), "allowed_packages": ("vision",)}
    report = run_job(between(history, "1.0", "2.0"), type(settings)(**dict(settings) | more))
    assert [(build.lock["engine"], build.lock["vision"]) for build in report.builds] == [
        ("3.8.0", "0.1.0"),
        ("3.8.0", "0.2.0"),
    ]


@pytest.mark.parametrize(
    ("installed", "ends", "chosen"), [("cu128", ["2.6.0", "2.7.0"], "cu126"), ("cpu", ["2.6.0", "2.7.0+cu999"], "cpu")]
)
def test_both_sides_get_one_flavour_that_suits_the_machine(installed, ends, chosen):
    available = {Version(f"{v}+{flavour}") for v in ("2.6.0", "2.7.0") for flavour in ("cpu", "cu126", "xpu")} | {
        Version("2.7.0+cu128")
    }
    flavours = versions.preferred_flavours(installed, ends, available)
    assert [versions.closest(end, available, flavours).local for end in ends] == [chosen] * 2


def test_declared_packages_are_installed_for_each_side_and_no_setup_script_runs(history, settings, tmp_path):
    for version, cost in (("1.0", 10), ("2.0", 20)):
        publish(tmp_path / "index", "engine", version, {"engine.py": f"COST = {cost}\n"})
    mark = f"open({str(tmp_path / 'mark')!r}, 'w')\n"
    files = {"lib/__init__.py": "import engine\ncost = lambda: engine.COST\n", "setup.py": mark, "local/setup.py": mark}
    extras = f"--index-url https://example.invalid\n-e .\n./local\nhelper @ {(history.path / 'local').as_uri()}\n"
    before, after = (history.commit(files | {"requirements.txt": f"{extras}engine=={v}\n"}) for v in ("1.0", "2.0"))
    assert run_job(history.job(before, after), settings).verdict == "failed"
    report = run_job(history.job(before, after), settings.model_copy(update={"allow_declared_packages": True}))
    assert (report.verdict, [build.lock for build in report.builds]) == (
        "slower",
        [{"engine": "1.0"}, {"engine": "2.0"}],
    )
    assert not (tmp_path / "mark").exists()


def native_project(tmp_path):
    """Two releases, whose Python each needs a name that only its own wheel's generated code has."""

    def python(api, cost):
        return {"lib/__init__.py": f"from lib.generated import {api}\n\n\n\ndef cost():\n    return {cost}\n"}

    def wheel(api, cost):
        return python(api, cost) | {"lib/generated.py": f"{api} = 1\n", "lib/_native.so": ""}

    history = History(tmp_path / "native", {"bench.py": BENCH, "csrc/a.cpp": "", **PROJECT, **python("OLD", 10)})
    history.git("tag", "v1.0")
    publish(tmp_path / "index", "lib", "1.0", wheel("OLD", 10))
    installed = wheel("OLD", 10) | {"lib-1.0.dist-info/METADATA": "Name: lib\nVersion: 1.0\n"}
    return history, python, wheel, environment_with(tmp_path / "env", installed)


@pytest.mark.parametrize("is_before_the_jump", [True, False])
def test_each_commit_runs_on_the_wheel_that_it_fits(settings, tmp_path, is_before_the_jump):
    history, python, wheel, environment = native_project(tmp_path)
    history.fill(2)
    early = history.commit(python("OLD", 20 if is_before_the_jump else 10))
    history.fill(2)
    history.commit(python("NEW", 20 if is_before_the_jump else 10) | {"csrc/a.cpp": "// new"})
    history.fill(2)
    late = history.commit(python("NEW", 20))
    history.git("tag", "v2.0", history.fill(2)[-1])
    publish(tmp_path / "index", "lib", "2.0", wheel("NEW", 20))
    job = history.job(history.first, history.git("rev-parse", "main"), search=True)
    report = run_job(job, settings.model_copy(update={"python": environment}))
    assert [culprit.commit for culprit in report.culprits] == [early if is_before_the_jump else late], (
        report.failure,
        report.reason,
        report.range,
        report.notes,
    )
    assert [build.wheel for build in report.builds] == ["lib 1.0", "lib 2.0"]


def test_a_commit_that_fits_no_wheel_is_not_blamed_on_the_repro(settings, tmp_path):
    history, python, _, environment = native_project(tmp_path)
    job = history.job(history.first, history.commit(python("NEW", 20) | {"csrc/a.cpp": "// new"}))
    message = run_job(job, settings.model_copy(update={"python": environment})).failure.message
    assert "no fault of the repro" in message and "`lib 1.0`" in message and "NEW" in message


def test_a_scikit_build_core_project_is_built_with_the_documented_command(settings, tmp_path):
    from tests.runner.builds.test_kinds import EXTENSION

    files = {
        "pyproject.toml": "[build-system]\nbuild-backend = 'scikit_build_core.build'\nrequires = []\n"
        "[project]\nname = 'lib'\nversion = '1'\n",
        "CMakeLists.txt": (
            "cmake_minimum_required(VERSION 3.18)\nproject(lib C)\n"
            "find_package(Python COMPONENTS Interpreter Development.Module)\n"
            "python_add_library(_c MODULE csrc/c.c WITH_SOABI)\ninstall(TARGETS _c DESTINATION lib)\n"
        ),
        "lib/__init__.py": "from lib._c import cost\n",
        "csrc/c.c": EXTENSION % 10,
        "bench.py": BENCH,
    }
    history = History(tmp_path / "c", files)
    command = "pip wheel --no-build-isolation --no-deps -w dist ."
    job = history.job(history.first, history.commit({"csrc/c.c": EXTENSION % 20}))
    report = run_job(job, settings.model_copy(update={"build_command": command}))
    assert (report.verdict, [build.kind for build in report.builds]) == ("slower", ["source"] * 2), report.failure


def test_a_changed_pin_of_triton_that_was_not_installed_is_never_no_change(history, settings):
    before, after = (history.commit({".ci/docker/ci_commit_pins/triton.txt": digit * 40}) for digit in "ab")
    report = run_job(history.job(before, after), settings)
    assert report.verdict == "inconclusive" and "triton" in report.reason.lower()


def test_a_torch_from_before_numpy_2_gets_numpy_1(history, settings, tmp_path):
    history.commit({"pyproject.toml": "[project]\nname = 'torch'\n", "bench.py": "import torch\n" + BENCH})
    publish(tmp_path / "index", "numpy", "1.26.4", {"numpy.py": ""})
    for version in ("2.2.1", "2.3.0"):
        publish(tmp_path / "index", "torch", version, {"torch/__init__.py": ""})
    python = environment_with(tmp_path / "env", {"numpy-2.1.0.dist-info/METADATA": "Name: numpy\nVersion: 2.1.0\n"})
    report = run_job(between(history, "2.2.1", "2.3.0"), settings.model_copy(update={"python": python}))
    assert [build.lock.get("numpy") for build in report.builds] == ["1.26.4", None]
