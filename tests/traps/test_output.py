"""Printed numbers that are easy to drop or to misread."""

import pytest

from tests.support.projects import perfbot
from tests.support.traps import BENCH, changed, compare, cost, printing, project, said

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("label", ["loss.backward()", "cross_entropy_loss", "torch.std", "diff", "error_correction"])
def test_a_time_decides_whatever_its_label(label):
    report = printing(f"print(f'forward: {{j(10):.3f}} ms\\n{label}: {{j(@):.3f}} ms')", 12.5, 25)
    assert (report["verdict"], report["metrics"][0]["name"]) == ("slower", label)


@pytest.mark.parametrize(
    "output",
    [
        "setup: {j(@):.3f} ms",
        "waiting for the lock: {j(@):.3f} ms",
        "name,forward_ms,loss_ms\\na,{j(5):.3f},{j(@):.3f}",
        '{{"forward_ms": {j(5)}, "accuracy_check_ms": {j(@)}}}',
    ],
)
def test_a_time_with_a_doubtful_label_or_in_any_form_rules_out_no_change(output):
    report = printing(f"print(f'step: {{j(10):.3f}} ms')\nprint(f'''{output}''')", 12.5, 25)
    assert report["verdict"] in ("slower", "inconclusive")
    assert any(metric["verdict"] == "slower" and metric["ratio"] > 1.9 for metric in report["metrics"])


@pytest.mark.parametrize("line", ["print(j(@))", "print('points', j(@))", "print(f'quality: {j(@):.2f}')"])
def test_a_bare_number_that_follows_no_time_does_not_decide(line):
    report = printing(line, 1500.0, 3000.0)
    assert report["verdict"] == "inconclusive" and "better" in report["reason"]


@pytest.mark.parametrize(
    ("value", "better"), [("took", "lower"), ("took / 4 * 1e3", "lower"), ("4096 / took", "higher")]
)
def test_a_bare_number_decides_once_the_clock_shows_what_it_is(value, better):
    timed = "import time\nstart = time.perf_counter()\ntime.sleep(@)\ntook = time.perf_counter() - start\n"
    report = printing(f"{timed}print({value})", 0.03, 0.09)
    assert (report["verdict"], report["metrics"][0]["better"], report["metrics"][0]["unit"]) == ("slower", better, None)


@pytest.mark.parametrize(
    ("line", "before", "after"),
    [
        ("f'Total time: {j(@):.3f} s'.replace('.', ',')", 0.95, 1.045),
        ("f'Total time: {j(@):.3f} s'.replace('.', ',')", 1.045, 0.95),
        ("f'name;time (s)\\nstep;{j(@):.3f}'.replace('.', ',')", 0.95, 1.045),
        ("f'Total time: {j(@):,.0f} ms'", 950, 1045),
    ],
)
def test_a_comma_is_read_alike_on_both_sides(line, before, after):
    report = printing(f"print({line})", before, after)
    assert report["metrics"][0]["ratio"] == pytest.approx(after / before, rel=0.03)


def test_a_dot_between_thousands_is_not_taken_for_a_thousandfold_change():
    report = printing("print(f'{j(@):,.0f} tokens/s'.replace(',', '.'))", 950, 1045)
    assert report["verdict"] == "inconclusive" and "separator" in report["reason"]


@pytest.mark.parametrize(
    "form",
    [
        "json.dumps({'name': 'decode', 'time': j(value), 'unit': unit})",
        "json.dumps({'name': 'decode', 'real_time': j(value), 'time_unit': unit})",
        "f'name,time,unit\\ndecode,{j(value):.4f},{unit}'",
        "f'name=decode time={j(value):.4f} unit={unit}'",
    ],
)
def test_a_unit_in_a_field_of_its_own_counts(form):
    report = printing(f"import json\nvalue, unit = @\nprint({form})", (900, "us"), (1.8, "ms"))
    assert report["verdict"] == "slower" and report["metrics"][0]["ratio"] == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((50, "tokens/s"), (20, "ms")),
        ((20, "ms"), (50, "it/s")),
        ((900, ""), (1.8, "ms")),
        ((9, "GB/s"), (2, "TFLOPS")),
    ],
)
def test_numbers_of_two_dimensions_are_not_compared(before, after):
    report = printing("value, unit = @\nprint(f'decode speed: {j(value):.3f} {unit}')", before, after)
    assert report["verdict"] == "failed" and "unit" in report["failure"]["message"]


MIXED = "# “careful” ".encode() + "café\n".encode("latin-1")


@pytest.mark.parametrize(
    ("comment", "place"), [(MIXED, 19), (MIXED + b"\n", 19), (b"# \x81 \n", 2), ("# µ\n#".encode() + b"\xe9\n", 6)]
)
def test_settings_that_cannot_be_decoded_are_refused_with_the_file_and_the_byte(tmp_path, comment, place):
    (config := tmp_path / "mine.toml").write_bytes(comment + b"worthwhile_percent = 50\n")
    done = perfbot("compare", "--config", config, "a", "b", "--", "true")
    assert done.returncode == 2 and "mine.toml" in done.stderr and f"offset {place}" in done.stderr


@pytest.mark.parametrize("verb", ["metrics", "extract"])
def test_other_files_that_cannot_be_decoded_are_refused_alike(tmp_path, verb):
    (path := tmp_path / "saved.txt").write_bytes(MIXED + b"latency: 12 ms\n")
    done = perfbot(verb, path)
    assert done.returncode == 2 and "saved.txt" in done.stderr and "0xe9" in done.stderr


SLOW_EXITS = {
    "a cycle": "class Log:\n    def __del__(self, sleep=time.sleep):\n        sleep(@)\nlog = Log()\nlog.own = log",
    "a handler": "import atexit\natexit.register(time.sleep, @)",
    "a library's global": "import sys, types\nsys.modules['sympy'] = module = types.ModuleType('sympy')\n"
    "class Pool:\n    def __del__(self, sleep=time.sleep):\n        sleep(@)\nmodule.pool = Pool()\ndel module",
}


@pytest.mark.parametrize("slow_exit", SLOW_EXITS.values(), ids=SLOW_EXITS)
def test_a_process_that_is_timed_from_outside_keeps_its_whole_exit(slow_exit):
    toy = f"import time\ntime.sleep(0.1)\n{slow_exit}"
    assert changed({"app.py": "import toy\n"}, toy, 0, 0.4, "time python app.py")["verdict"] == "slower"


@pytest.mark.parametrize(
    "toy", ["import atexit\natexit.register(time.sleep, @)", "time.sleep(@)", SLOW_EXITS["a cycle"]]
)
def test_a_process_that_takes_far_longer_is_told_beside_a_steady_time(toy):
    history = project({"bench.py": BENCH, **cost(10)})
    after = history.commit({"toy.py": "import time\nCOST = 10\n" + toy.replace("@", "0.5")})
    report = compare(history, history.first, after)
    assert report["verdict"] == "no_change" and "whole process" in said(report)
    assert next(m for m in report["metrics"] if m["name"] == "process time")["verdict"] == "slower"


def test_a_far_longer_process_gets_more_pairs_where_those_of_the_steady_time_leave_it_open(tmp_path):
    """One run of the quick side meets a busy machine."""
    log = f"open({str(tmp_path / 'runs')!r}, 'a')"
    stall = f"import time\nCOST = 10\n(log := {log}).write('x')\ntime.sleep(0.3 * (log.tell() == 3))\n"
    history = project({"bench.py": BENCH, "toy.py": stall})
    report = compare(history, history.first, history.commit({"toy.py": "import time\nCOST = 10\ntime.sleep(0.6)\n"}))
    assert report["verdict"] == "no_change" and "whole process" in said(report)
