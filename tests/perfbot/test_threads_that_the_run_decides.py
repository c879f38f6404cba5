"""Threads with no revisions, whose reading is settled by running them."""

import re
from pathlib import Path

import pytest

from tests.support.projects import perfbot, perfbot_json

SHOW = "import random\ndef show(name, ms):\n    print(f'{name}: {ms * random.gauss(1, 0.003):.4f} ms')\n"


def thread(*scripts, text="Odd timings"):
    Path("thread.md").write_text(f"# {text}\n\n" + "\n".join(f"```python\n{script}\n```\n" for script in scripts))
    return "thread.md", "--sandbox", "local"


def names(report):
    return [build["variant"] for build in report["builds"]]


def test_two_printed_timings_are_compared_whatever_the_text_says():
    reply = perfbot("repro", *thread(SHOW + "show('a @ b.T', 90)\nshow('einsum', 10)")).stdout
    assert "9.0 times as long as `einsum`" in reply and "eproduced" not in reply


def test_the_options_pick_two_timings_and_set_a_value():
    asked = thread(SHOW + "batch = 1\nshow('one', 10)\nshow('two', 20 * batch)\nshow('three', 900)")
    report = perfbot_json("repro", *asked, "--compare", "one", "--with", "two", "--set", "batch=3")
    assert sorted(names(report)) == ["one", "two"] and report["metrics"][0]["ratio"] == pytest.approx(6, rel=0.05)


def test_a_script_that_fails_after_its_timings_is_answered_and_an_unused_import_is_no_obstacle():
    script = f"import not_installed_anywhere\n{SHOW}show('loop', 50)\nshow('batched', 5)\nraise RuntimeError('no CUDA')"
    report = perfbot_json("repro", *thread(script))
    assert (report["verdict"], names(report)) == ("slower", ["batched", "loop"]) and "no CUDA" in str(report["notes"])


def test_a_reading_that_does_not_run_gives_way_to_the_next():
    broken = "import time\nstart = time.time()\nmodel(inputs)\nprint('took', time.time() - start, 's')"
    report = perfbot_json("repro", *thread(broken, SHOW + "show('loop', 50)\nshow('batched', 5)"))
    assert (report["verdict"], names(report)) == ("slower", ["batched", "loop"])


def test_the_statements_of_a_script_with_no_clock_are_timed():
    script = "numbers = list(range(400_000))\nsum(numbers[:2000])\nsorted(numbers, key=str)"
    report = perfbot_json("repro", *thread(script, text="sorted is much slower than sum"))
    assert report["verdict"] == "slower" and "sorted" in names(report)[1]


def test_a_large_claim_that_the_runs_rule_out_is_not_reproduced():
    asked = thread(SHOW + "show('gather', 10)\nshow('indexing', 10)", text="gather is 60x slower than indexing")
    reply = perfbot("repro", *asked).stdout
    assert reply.startswith("**Not reproduced") and "60" in reply


def test_the_reply_says_when_the_reporters_figures_are_the_other_way_round_and_for_which_case():
    script = SHOW + "for n in (1, 2):\n    show(f'topk n={n}', 10)\n    show(f'sort n={n}', 30 * n)"
    reply = perfbot("repro", *thread(script, text="Odd timings\n\n```\ntopk n=2: 80 ms\nsort n=2: 10 ms\n```")).stdout
    assert re.search(r"perfbot measured [56]\.\d+ at `n=2`. So here it is the other way round", reply)


def test_a_command_that_would_publish_is_left_out_with_a_word():
    Path("thread.md").write_text("Slow.\n\n```sh\npython -c \"print('step: 1.5 ms')\"\ngit push origin main\n```\n")
    report = perfbot_json("repro", "thread.md", "--sandbox", "local")
    assert report["verdict"] == "measured" and "git push" in str(report["notes"])


# A library that loads on its first use, and has a setting.
LIBRARY = """import os, time
def work(ms):
    if not os.environ.get("LOADED"):
        os.environ.update(LOADED="1"), time.sleep(LOAD_S)
    time.sleep(ms / 1000)
def timed(name, ms):
    start = time.perf_counter()
    work(ms)
    print(f"{name}: {(time.perf_counter() - start) * 1e3:.2f} ms")
"""


def test_the_cost_of_a_first_call_is_not_passed_off_as_the_claim():
    script = LIBRARY.replace("LOAD_S", "0.4") + "timed('det', 20)\ntimed('product', 60)"
    asked = thread(script, text="det is much slower than product")
    report = perfbot_json("repro", *asked)
    (use,) = report["first_uses"]
    assert use["variants"] == ["det"] and use["after"] < use["before"] and "only once" in report["cause"]["summary"]
    headline = perfbot("repro", *asked).stdout.partition("\n")[0]
    assert "first call" in headline and "eproduced" not in headline


def test_a_way_that_is_slow_in_every_call_is_reproduced():
    script = LIBRARY.replace("LOAD_S", "0") + "timed('det', 200)\ntimed('product', 40)"
    reply = perfbot("repro", *thread(script, text="det is much slower than product")).stdout
    assert reply.startswith("**Reproduced") and "first call" not in reply


def test_a_setting_that_is_made_between_two_timings_is_not_taken_for_a_first_call():
    step = "timed('{}', 20 if os.environ.get('QUICK') else 200)\n"
    script = (
        LIBRARY.replace("LOAD_S", "0") + step.format("default") + "os.environ['QUICK'] = '1'\n" + step.format("tuned")
    )
    report = perfbot_json("repro", *thread(script, text="default is much slower than tuned"))
    assert (report["verdict"], report["first_uses"]) == ("slower", None)


def test_a_script_that_cannot_run_twice_is_not_said_to_reproduce_the_claim():
    script = (
        LIBRARY.replace("LOAD_S", "0.2") + "assert not os.environ.get('LOADED')\ntimed('det', 5)\ntimed('product', 5)"
    )
    reply = perfbot("repro", *thread(script, text="det is much slower than product")).stdout
    assert reply.startswith("**`det` takes") and "could not go through the script twice" in reply


def test_statements_are_compared_where_a_hint_of_a_history_leads_nowhere():
    script = "numbers = list(range(400_000))\nsum(numbers[:2000])\nsorted(numbers, key=str)"
    report = perfbot_json("repro", *thread(script, text="Sorting got slow with a key"))
    assert report["verdict"] == "slower" and "sorted" in names(report)[1]


def test_the_steps_of_one_loop_are_not_split_into_two_ways():
    loop = "for step in range(40):\n    print(f'step {step} | time {clocked(1) * 1e3:.2f} ms | ok')"
    assert perfbot_json("repro", *thread(CLOCKED + loop))["verdict"] == "measured"


def test_two_scripts_are_compared_though_each_names_its_timing_in_its_own_way():
    one, other = (f"{SHOW}show('{name} time', {ms})  # timed" for name, ms in (("einsum", 80), ("bmm", 10)))
    Path("thread.md").write_text(f"# einsum is slower than bmm\n\n```python\n{one}\n```\n\n```python\n{other}\n```\n")
    report = perfbot_json("repro", "thread.md", "--sandbox", "local")
    assert report["verdict"] == "slower" and report["metrics"][0]["ratio"] == pytest.approx(8, rel=0.05)


CLOCKED = """import random, time, timeit
def nap(ms):
    time.sleep(ms / 1000)
def clocked(ms):
    start = time.perf_counter()
    nap(ms)
    return time.perf_counter() - start
"""


@pytest.mark.parametrize(
    ("script", "title", "ways", "cases"),
    [
        (
            "for device, scale in (('cpu', 1), ('cuda', 4)):\n"
            "    print('QR time:', clocked(20 * scale), 'Device:', device)\n"
            "    print('SVD time:', clocked(30 * scale), 'Device:', device)",
            "Slower on GPU than on CPU",
            ["cpu", "cuda"],
            {"QR time", "SVD time"},
        ),
        (
            "def run():\n    print('avg_time:', clocked(n))\nn = 20\nrun()\nn = 90\nrun()",
            "Odd timings",
            ["n = 20", "n = 90"],
            {"time"},
        ),
        (
            "def both(n):\n"
            "    t = timeit.Timer('nap(n)', globals={'nap': nap, 'n': n})\n    print('Time', t.timeit(1))\n"
            "    t = timeit.Timer('doze(4 * n)', globals={'doze': nap, 'n': n})\n    print('Time', t.timeit(1))\n"
            "both(15)\nboth(25)",
            "doze is slower than nap",
            ["nap", "doze(4 * n)"],
            {"both(15)", "both(25)"},
        ),
        (
            "for name, ms in (('max', 20), ('max-over-dim', 50), ('sort-over-dim', 110)):\n"
            "    print(f'{name}: {clocked(ms):.5f} s')",
            "max-over-dim is slower than max",
            ["max", "max-over-dim"],
            {"time"},
        ),
        (
            "for layout, ms in (('contiguous', 6), ('channels_last', 25)):\n    print(layout)\n    %timeit nap(ms)",
            "Odd timings",
            ["contiguous: nap(ms)", "channels_last: nap(ms)"],
            {"time"},
        ),
        (
            "for host, device in ((2.1, 2.2), (77.5, 22.0)):\n"
            "    print(f'Self CPU time total: {host + random.random() / 100:.4f}ms')\n"
            "    print(f'Self CUDA time total: {device + random.random() / 100:.5f}ms')",
            "Odd timings",
            ["Self CUDA time total #1", "Self CUDA time total #2"],
            {"time"},
        ),
        (
            "print(f'Self CPU time total: {48 + random.random():.3f}ms')\n"
            "print(f'Self CPU time total: {248 + random.random():.3f}us')",
            "Odd timings",
            ["Self CPU time total #2", "Self CPU time total #1"],
            {"time"},
        ),
        (
            "def run():\n    print('avg_time:', clocked(ms))\nms = 20\nn = 5\nrun()\nms = ms * 4\nn = 9\nrun()",
            "Odd timings",
            ["ms = 20; n = 5", "ms = ms * 4; n = 9"],
            {"time"},
        ),
    ],
    ids=["words", "a value", "a statement", "a name in another", "a heading", "profiles", "two units", "two values"],
)
@pytest.mark.slow
def test_timings_that_are_printed_alike_are_told_apart_and_paired(script, title, ways, cases):
    report = perfbot_json("repro", *thread(CLOCKED + script, text=title))
    assert names(report) == ways and {metric["name"] for metric in report["metrics"]} == cases
