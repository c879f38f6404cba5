"""Threads with no revisions, whose reading is settled by running them."""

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


def test_a_command_that_would_publish_is_left_out_with_a_word():
    Path("thread.md").write_text("Slow.\n\n```sh\npython -c \"print('step: 1.5 ms')\"\ngit push origin main\n```\n")
    report = perfbot_json("repro", "thread.md", "--sandbox", "local")
    assert report["verdict"] == "measured" and "git push" in str(report["notes"])
