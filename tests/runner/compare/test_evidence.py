"""Ordinary situations in which the numbers alone would give a confident wrong answer."""

import pytest

from runner.run_job import run_job
from tests.support.projects import BENCH, environment_with, lib

pytestmark = pytest.mark.slow

JITTER = "import random\ndef j(x): return x * random.lognormvariate(0, 0.003)\n"
WORKER = """import threading
done = []
def work():
    for item in range(10):
        done.append(item)
        @
(worker := threading.Thread(target=work)).start()
worker.join()
print(f'total time: {j(len(done)):.3f} ms')"""


@pytest.fixture
def compare(history, settings):
    def run(template, before, after):
        """Two commits whose package is the template, with each side's text in place of `@`."""
        sides = [
            {"bench.py": "import lib", "lib/__init__.py": JITTER + template.replace("@", str(s))}
            for s in (before, after)
        ]
        return run_job(history.job(*map(history.commit, sides)), settings)

    return run


@pytest.mark.parametrize(
    ("template", "before", "after", "objection"),
    [
        (WORKER, "pass", "None.x", "traceback_on_one_side"),
        ("print(f'batch_size=@ latency: {j(@ / 3.2):.3f} ms')", 32, 64, "sizes_differ"),
        ("print(f'matmul @: {j(@ / 3.2):.3f} ms')", 512, 256, "sizes_differ"),
        ("print(f'input shape: (@, 3)\\nlatency: {j(@):.3f} ms')", 32, 64, "sizes_differ"),
        (
            "print(f'@')",
            "add: {j(10):.3f} ms\\nmm: {j(9):.3f} ms",
            "add: {j(5):.3f} ms\\nmm_v2: {j(90):.3f} ms",
            "not_all_compared",
        ),
        ("print(f'add: {j(9):.3f} ms\\nmm: {j(@):.3f} ms')", 5, "1e999", "not_all_compared"),
        ("print(f'latency: {@:.0f} ms')", 3.49, 3.51, "too_few_digits"),
        ("print(f'latency: {j(@):.0f} ms')", 2.6, 3.4, "too_few_digits"),
        ("print('{\"latency_ms\": %d}' % @)", 12.9, 13.1, "too_few_digits"),
        ("print('latency: 10.0137 ms')  # @", 1, 2, "never_varied"),
        ("print(f'matmul: {j(10):.3f} ms\\nreference: {j(@):.3f} ms')", 10, 20, "another_is_slower"),
        (
            "import sys; print(f'a: {j(9):.3f} ms'); print(f'b: {j(@):.3f} ms', file=sys.stderr)",
            9,
            20,
            "another_is_slower",
        ),
        ("for t in (@, 2, 3, 4): print(f'time: {j(t):.3f} ms')", 1, 5, "repeat_is_slower"),
        ("for i in range(2100): print(f'op_{i}: {j(@ if i == 2050 else 10):.3f} ms')", 10, 50, "limit_reached"),
    ],
)
def test_no_claim_is_made_that_the_runs_do_not_support(compare, template, before, after, objection):
    report = compare(template, before, after)
    assert (report.verdict, report.culprits) == ("inconclusive", ()) and objection in report.objections


@pytest.mark.parametrize(
    ("template", "before", "after", "ratio"),
    [
        ("print(f'matmul: {j(10):.3f} ms\\ncontrol_flow: {j(@):.3f} ms')", 10, 20, 2),
        ("print(f'compiled: {j(10):.3f} ms\\nto_numpy: {j(@):.3f} ms')", 10, 20, 2),
        ("import sys; print('Model load time: 1.5 s'); print(f'latency: {j(@):.3f} ms', file=sys.stderr)", 10, 20, 2),
        ("print(f'Total time: @ s')", "1 min {j(30):.2f}", "2 min {j(10):.2f}", 130 / 90),
        ("for i in range(41): print(f'step {i}: {j(10 if i % 4 else @):.3f} ms')", 10, 100, 3.25),
        ("print(f'latency: {@:.0f} ms')", 3, 30, 10),
        ("print(f'took: {j(@):#.8g} s')", 0.005, 5, 1000),
        ("print(f'trial {random.randrange(9999)} of job {random.randrange(9999)}: {j(@):.3f} ms')", 10, 20, 2),
        (WORKER.replace("@", "None.x") + "; print(f'latency: {j(@):.3f} ms')", 10, 20, 2),
    ],
)
def test_a_clear_slowdown_gets_a_clear_answer(compare, template, before, after, ratio):
    report = compare(template, before, after)
    assert (report.verdict, len(report.culprits)) == ("slower", 1)
    assert report.metrics[0].ratio == pytest.approx(ratio, rel=0.02)


@pytest.mark.parametrize("before", ["1.5", "float('nan')"])
def test_a_printed_nan_is_a_failure_that_says_so(compare, before):
    report = compare("print('latency:', @, 'ms')", before, "float('nan')")
    assert report.verdict == "failed" and "printed `nan` for `latency`" in report.failure.message


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("requirements.txt", "dep==%s", "inconclusive"),
        ("pyproject.toml", "[project]\nname = 'lib'\ndependencies = ['dep==%s']", "inconclusive"),
        ("setup.py", "setup(install_requires=['dep==%s'])", "inconclusive"),
        ("requirements.txt", "dep<=%s", "no_change"),
        ("requirements-dev.txt", "linter==%s", "no_change"),
    ],
)
def test_a_changed_pin_stands_in_the_way_unless_it_cannot_matter(history, settings, tmp_path, name, text, verdict):
    python = environment_with(tmp_path / "env", {"dep-1.0.dist-info/METADATA": "Name: dep\nVersion: 1.0\n"})
    ends = (history.commit({name: text % version}) for version in ("1.0", "2.0"))
    report = run_job(history.job(*ends), settings.model_copy(update={"python": python}))
    assert (report.verdict, "dep==2.0" in (report.reason or "")) == (verdict, verdict == "inconclusive")


def test_a_started_program_that_changed_is_not_cleared_by_a_change_beside_it(history, settings):
    before = history.commit({"train.py": BENCH})
    after = history.commit({"train.py": BENCH.replace("lib.cost()", "2 * lib.cost()"), **lib(10, "VERSION = 2\n")})
    assert run_job(history.job(before, after, "python train.py"), settings).objections == ("script_replaced",)


@pytest.mark.parametrize(("folder", "verdict"), [("benchmarks", "slower"), ("scripts", "inconclusive")])
def test_a_helper_that_cuts_the_work_does_not_make_slower_code_faster(history, settings, folder, verdict):
    script = "import common\n" + BENCH.replace("lib.cost()", "common.N * lib.cost()")
    before = history.commit({f"{folder}/run.py": script, f"{folder}/common.py": "N = 4"})
    after = history.commit({f"{folder}/common.py": "N = 1", **lib(20)})
    report = run_job(history.job(before, after, f"python {folder}/run.py"), settings)
    assert report.verdict == verdict and "common.py" in (report.reason or report.notes[0])
