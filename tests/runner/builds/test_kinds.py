import pytest

from runner.formats.job import Held, Job, Repro, Revision, Search, Source, Span
from runner.run_job import run_job
from tests.support.projects import BENCH, History, environment_with, lib, publish

pytestmark = pytest.mark.slow

WHEEL = {
    "lib/__init__.py": "from lib.version import NEW_API\n\n\n\ndef cost():\n    return 10\n",
    "lib/_native.so": "",
    "lib/version.py": "NEW_API = 1\n",
    "lib/old.py": "",
    "lib-1.0.dist-info/METADATA": "Name: lib\nVersion: 1.0\n",
}
EXTENSION = """#include <Python.h>
static PyObject *cost(PyObject *self, PyObject *args) { return PyLong_FromLong(%d); }
static PyMethodDef methods[] = {{"cost", cost, METH_NOARGS, ""}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_c", "", -1, methods};
PyMODINIT_FUNC PyInit__c(void) { return PyModule_Create(&module); }
"""
SETUP = (
    "from setuptools import Extension, setup\nsetup(name='lib', packages=['lib'],"
    " ext_modules=[Extension('lib._c', ['lib/c.c'])])\n"
)


def versions(history, good, bad, **more):
    return history.job(None, None, ends=Span(before=Revision(version=good), after=Revision(version=bad)), **more)


def test_an_overlay_keeps_generated_files_and_drops_deleted_ones(history, settings, tmp_path):
    source = (
        "import importlib.util, lib.version\ndef cost():\n    return 10 if importlib.util.find_spec('lib.old')"
        " else 20\n"
    )
    before = history.commit({"lib/__init__.py": source, "lib/old.py": ""})
    after = history.commit({"lib/old.py": None})
    report = run_job(
        history.job(before, after), settings.model_copy(update={"python": environment_with(tmp_path / "env", WHEEL)})
    )
    assert report.verdict == "slower"
    assert [(build.kind, build.wheel, build.exact) for build in report.builds] == [("overlay", "lib 1.0", False)] * 2


def test_an_overlay_on_the_wheel_of_its_own_native_code_is_exact(history, settings, tmp_path):
    python = environment_with(tmp_path / "env", WHEEL | {"lib/version.py": f"git_version = '{history.first}'\n"})
    report = run_job(
        history.job(history.first, history.commit(lib(20))), settings.model_copy(update={"python": python})
    )
    assert [build.exact for build in report.builds] == [True, True]


@pytest.mark.parametrize("in_wheel", [10, 20])
def test_a_change_that_no_wheel_fits_is_transplanted(history, settings, tmp_path, in_wheel):
    old = "from lib.version import OLD_API\n\n\n\ndef cost():\n    return 10\n"
    before, after = (
        history.commit({"lib/__init__.py": old}),
        history.commit({"lib/__init__.py": old.replace("10", "20")}),
    )
    wheel = WHEEL | {"lib/__init__.py": WHEEL["lib/__init__.py"].replace("10", str(in_wheel))}
    report = run_job(
        history.job(before, after), settings.model_copy(update={"python": environment_with(tmp_path / "env", wheel)})
    )
    assert (report.verdict, report.builds[1].kind, report.builds[1].exact) == ("slower", "transplant", False)
    assert report.culprits[0].commit == after


def test_a_native_change_that_was_not_built_is_never_no_change(history, settings):
    native = history.commit({"lib/kernel.cu": "// slower"})
    report = run_job(history.job(history.first, history.fill(1)[0]), settings)
    assert report.verdict == "inconclusive" and native[:7] in report.reason


def test_faster_python_does_not_clear_native_code_that_was_not_built(history, settings):
    job = history.job(history.first, history.commit({"lib/kernel.cu": "// slower", **lib(8)}))
    report = run_job(job, settings)
    assert report.verdict == "faster" and any("Python changes alone" in note for note in report.notes)
    assert run_job(job.model_copy(update={"question": Search(ends=job.ends)}), settings).verdict == "inconclusive"


def test_a_c_extension_is_built_from_source_once_per_commit(settings, tmp_path):
    files = {
        "bench.py": BENCH,
        "setup.py": SETUP,
        "lib/__init__.py": "from lib._c import cost\n",
        "lib/c.c": EXTENSION % 10,
    }
    history, log = History(tmp_path / "c", files), tmp_path / "builds"
    guilty = history.commit({"lib/c.c": EXTENSION % 20})
    job = history.job(history.first, history.fill(1)[0], search=True)
    settings = settings.model_copy(update={"build_command": f"echo >> {log} && python setup.py -q build_ext --inplace"})
    for _ in range(2):
        report = run_job(job, settings)
        assert (report.builds[0].kind, report.culprits[0].commit, report.culprits[0].hunks[0].file) == (
            "source",
            guilty,
            "lib/c.c",
        )
        assert log.read_text() == "\n" * 3


def test_a_build_command_that_fails_is_reported(history, settings):
    after = history.commit({"lib/c.c": "int x;"})
    report = run_job(
        history.job(history.first, after), settings.model_copy(update={"build_command": "echo no compiler; false"})
    )
    assert report.verdict == "failed" and "no compiler" in report.failure.log


def test_versions_are_narrowed_by_release_and_then_by_commit(history, settings, tmp_path):
    history.commit({"pyproject.toml": "[project]\nname = 'lib'\n"})
    for minor, cost in enumerate((10, 10, 10, 20, 20)):
        history.fill(2)
        if minor == 3:
            guilty = history.commit(lib(20))
            history.fill(2)
        history.git("tag", f"v1.{minor}.0")
        publish(tmp_path / "index", "lib", f"1.{minor}.0", lib(cost))
    report = run_job(versions(history, "1.0", "1.4.0+cu128", search=True), settings)
    assert [(build.kind, build.version) for build in report.builds] == [("wheel", "1.0.0"), ("wheel", "1.4.0")]
    assert [culprit.commit for culprit in report.culprits] == [guilty]


def test_nightlies_are_found_by_date_and_bring_what_they_pin(settings, tmp_path):
    nightlies = tmp_path / "nightlies"
    for day, cost in ((1, 10), (2, 10), (3, 20), (4, 20)):
        publish(nightlies, "engine", f"{day}.0", {"engine.py": f"COST = {cost}\n"})
        publish(
            nightlies,
            "lib",
            f"2.0.0.dev2025010{day}",
            {"lib/__init__.py": "import engine\ncost = lambda: engine.COST\n"},
            [f"engine=={day}.0"],
        )
    job = Job(
        source=Source(location=(tmp_path / "gone").as_uri(), name="o/lib"),
        repro=Repro(command="python b.py", files={"b.py": BENCH}),
        question=Search(ends=Span(before=Revision(version="0.dev20250101"), after=Revision(version="0.dev20250104"))),
    )
    report = run_job(job, type(settings)(**{**dict(settings), "nightly_index_url": nightlies.as_uri()}))
    assert (report.verdict, report.range.good, report.range.bad) == ("slower", "2.0.0.dev20250102", "2.0.0.dev20250103")


def test_a_version_that_the_index_lacks_is_named(history, settings, tmp_path):
    publish(tmp_path / "index", "project", "1.0", lib(10))
    history.commit({"pyproject.toml": "[project]\nname = 'project'\n"})
    assert "no wheel of `project` `9.9`" in run_job(versions(history, "1.0", "9.9"), settings).failure.message


def test_needed_packages_come_only_from_the_allow_list_and_never_replace_the_one_under_test(
    history, settings, tmp_path
):
    publish(tmp_path / "index", "helper", "1.0", {"helper.py": ""}, ["lib"])
    publish(tmp_path / "index", "lib", "9.0", lib(999))
    before = history.commit({"bench.py": "import helper\n" + BENCH, "pyproject.toml": "[project]\nname = 'lib'\n"})
    job = history.job(
        before, history.commit(lib(20)), repro=Repro(command="python bench.py", requirements=("lib==9.0",))
    )
    refused = run_job(job, settings)
    assert "`helper`" in refused.failure.message and "does not list them: `helper`" in refused.notes[0]
    allowed = run_job(job, settings.model_copy(update={"allowed_packages": ("*",)}))
    assert allowed.metrics[0].ratio == pytest.approx(2, rel=0.02) and allowed.notes[:1] == (
        "Installed for both sides: `helper`.",
    )


def test_a_suspect_in_another_repository_varies_while_the_threads_own_is_held(history, settings, tmp_path):
    app = History(
        tmp_path / "app",
        {"app/__init__.py": "FACTOR = 3\n", "run.py": "import app, lib\nprint('t:', app.FACTOR * lib.cost(), 'ms')\n"},
    )
    held = Held(source=Source(location=str(app.path)), commit=app.first)
    report = run_job(history.job(history.first, history.commit(lib(20)), "python run.py", held=held), settings)
    assert (report.metrics[0].before, report.metrics[0].after) == (30, 60)


def test_a_remote_repository_is_cloned_once(history, settings):
    source = Source(location=history.path.as_uri())
    for cost in (20, 30):
        assert (
            run_job(history.job(history.first, history.commit(lib(cost)), source=source), settings).verdict == "slower"
        )
    assert len(list((settings.data_dir / "repos").iterdir())) == 1
