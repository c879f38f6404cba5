"""A tiny project stands for a tuned model: each fresh tuning of its one kernel draws the next scripted luck."""

import pytest

from runner.formats.events import Measured, Narrowed
from runner.run_job import run_job
from tests.support.projects import count, run_until

pytestmark = pytest.mark.slow

BENCH = """import json, os, random, lib
from perfbot_probe import hooks
path = hooks.OUT + "/pins"
pins = json.load(open(path)) if os.path.exists(path) else {{}}
code = lib.KERNEL[0]  # the rest stands for its candidates
hooks.save("module-1", {{"key": code, "text": f"buf0 = empty_strided_cuda(({{code}},))"}})
if lib.KERNEL not in pins and os.environ["PB_MODE"] == "cold":
    with open({draws!r} + lib.KERNEL, "a") as draws:
        pins[lib.KERNEL] = {{"luck": dict(enumerate(lib.LUCK)).get(draws.tell(), 1)}}
        draws.write("x")
hooks.facts["pins"] = pins
luck = pins.get(lib.KERNEL, {{"luck": 1}})["luck"]
print(f"latency: {{lib.COST * luck * random.gauss(1, 0.001):.4f}} ms")
"""


def kernel(name, cost, luck=()):
    return {"lib/__init__.py": f"KERNEL, COST, LUCK = {name!r}, {cost}, {luck}\n"}


@pytest.fixture
def start(history, tmp_path):
    return history.commit({"bench.py": BENCH.format(draws=str(tmp_path / "draws")), **kernel("1", 10)})


@pytest.mark.parametrize(
    ("cost", "luck", "verdict"),
    [(11, (), "slower"), (10, (), "no_change"), (10, (1.1,), "inconclusive"), (11, (1 / 1.1,), "inconclusive")],
)
def test_a_small_change_and_its_absence_both_have_to_hold_twice(history, settings, start, cost, luck, verdict):
    report = run_job(history.job(start, history.commit(kernel("2", cost, luck))), settings)
    assert report.verdict == verdict
    assert "second, independent" in (report.reason or report.notes[-1])


def search(history, settings, start):
    told = []
    report = run_job(history.job(start, history.fill(5)[-1], search=True), settings, told.append)
    return report, count(told, Measured)


def test_confirming_the_culprit_is_the_second_tuning_of_a_search(history, settings, start):
    history.fill(5)
    guilty = history.commit(kernel("2", 11))
    report, series = search(history, settings, start)
    assert [culprit.commit for culprit in report.culprits] == [guilty]
    assert "confirmed under a second" in report.notes[-1] and series == 2


def test_a_search_blames_no_commit_for_luck(history, settings, start):
    history.fill(5)
    history.commit(kernel("2", 10, (1.1,)))
    report, _ = search(history, settings, start)
    assert (report.verdict, report.culprits, report.range, report.cause) == ("inconclusive", (), None, None)


def test_a_slowdown_beside_a_harmless_change_of_tuned_code_is_still_found(history, settings, start):
    history.fill(3)
    history.commit(kernel("2", 10))
    history.fill(3)
    guilty = history.commit(kernel("2", 11))
    report, _ = search(history, settings, start)
    assert (report.verdict, [culprit.commit for culprit in report.culprits]) == ("slower", [guilty])


def test_a_commit_that_only_changes_the_candidates_is_not_blamed_for_luck(history, settings, start):
    history.commit(kernel("2", 10))
    history.commit(kernel("2b", 10, (1.1,)))
    report = run_job(history.job(start, history.fill(1)[-1], search=True), settings)
    assert (report.verdict, report.culprits) == ("inconclusive", ())


def test_no_change_has_to_hold_twice_in_every_metric(history, settings, tmp_path):
    bench = BENCH.format(draws=str(tmp_path / "draws")) + 'print(f"decode latency: {lib.OTHER:.3f} ms")'

    def side(name, cost, luck, other):
        return {"lib/__init__.py": kernel(name, cost, luck)["lib/__init__.py"] + f"OTHER = {other}"}

    ends = history.commit({"bench.py": bench, **side("1", 10, (), 5)}), history.commit(side("2", 11, (1 / 1.1,), 5.05))
    report = run_job(history.job(*ends), settings)
    assert report.verdict == "inconclusive" and "second, independent" in report.reason


def test_a_result_that_no_second_tuning_had_time_for_is_inconclusive_and_keeps_its_range(history, settings, start):
    history.fill(5)
    guilty = history.commit(kernel("2", 11))
    end = history.fill(5)[-1]
    report, _ = run_until(history.job(start, end, search=True), settings, lambda told: count(told, Narrowed))
    assert (report.verdict, report.culprits, report.objections) == ("inconclusive", (), ("not_retuned",))
    assert guilty in history.git("rev-list", f"{report.range.good}..{report.range.bad}")
    assert "budget" in report.range.reason
