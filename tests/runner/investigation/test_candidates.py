"""Threads whose wording leaves the ends open, gets them wrong, or has nothing to compare."""

from pathlib import Path

import pytest

from runner.formats.job import Job, Repro, Revision, Search, Source
from runner.investigation.candidates import steepest_rise
from runner.run_job import run_job
from tests.support.projects import BENCH, lib, perfbot_json, publish


def repro(history, text):
    Path("thread.md").write_text(f"{text}\n\n```python\n{BENCH}```\n")
    return perfbot_json(
        "repro", "thread.md", "--repo", history.path, "--sandbox", "local", env={"PERFBOT_INDEX_URL": "index"}
    )


def release(history, version, cost):
    """Returns the commit that set the cost."""
    changed = history.commit({**lib(cost), "pyproject.toml": "[project]\nname = 'lib'\n"}, f"Cost {cost}")
    history.git("tag", f"v{version}", history.fill(1)[0])
    publish(Path("index"), "lib", version, lib(cost))
    return changed


@pytest.mark.parametrize(("costs", "pair"), [([0, 0, 1, 1], (1, 2)), ([1, 0, 0.5, 1], (1, 3)), ([2, 1, 0], (0, 2))])
def test_the_narrowest_pair_that_shows_the_rise_is_chosen(costs, pair):
    assert steepest_rise(costs) == pair


def test_timings_choose_the_ends_and_the_commit_that_fixed_it_is_found(history):
    _, _, guilty, _, mend = (release(history, f"1.{minor}.0", cost) for minor, cost in enumerate((10, 10, 20, 20, 10)))
    report = repro(history, "It got slower at some point. I tried 1.0.0, 1.1.0 and 1.3.0.")
    assert (report["verdict"], report["culprits"][0]["commit"], report["first_slow_version"]) == (
        "slower",
        guilty,
        "1.2.0",
    )
    assert [(found["is_fixed"], found["fixed_in"], found["fixed_by"]) for found in report["newest"]] == [
        (True, "1.4.0", mend)
    ]


def test_a_claim_that_is_the_wrong_way_round_is_reversed_and_said_to_be(history):
    _, guilty = release(history, "1.0.0", 10), release(history, "1.1.0", 20)
    history.fill(1)
    report = repro(history, "It is fast on main, but slow on 1.0.0.")
    assert report["culprits"][0]["commit"] == guilty and any("reverse" in note for note in report["notes"])


def test_one_version_is_compared_with_earlier_releases(history):
    _, guilty = release(history, "1.0.0", 10), release(history, "1.1.0", 20)
    report = repro(history, "This has become slow on 1.1.0.")
    assert (report["verdict"], report["culprits"][0]["commit"]) == ("slower", guilty)


def test_a_repro_with_nothing_to_compare_is_measured_and_its_time_is_placed(history, settings):
    script = "import time\ndef slow():\n    sum(range(3_000_000))\nstart = time.time()\nslow()\n"
    script += "print(f'took {time.time() - start:.5f} s')\n"
    job = Job(
        source=Source(location=str(history.path)),
        repro=Repro(command="python b.py", files={"b.py": script}),
        question=Search(),
    )
    report = run_job(job, settings)
    (lead, *_), written = (document := report.model_dump(mode="json"))["metrics"], type(report).load(document)
    assert (report.verdict, lead["before"], lead["ratio"], written) == ("measured", None, None, report)
    assert lead["after"] > 0 and "`slow`" in report.cause.summary


def test_a_candidate_that_does_not_run_is_named_and_the_others_decide(history, settings):
    commits = history.first, history.commit(lib(10, "raise KeyError(1)")), history.commit(lib(20))
    job = history.job(None, None, ends=None, candidates=tuple(Revision(commit=commit) for commit in commits))
    report = run_job(job, settings)
    assert report.verdict == "slower" and any(commits[1][:7] in note and "KeyError" in note for note in report.notes)
