"""The early slowdown covers the middle of each history, so that a bisection comes upon it first."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.replies.comment import reply
from bot.replies.place import Place
from runner.formats.events import Measured
from runner.formats.job import Revision, Span, Suspect
from runner.run_job import run_job
from runner.search import hunks
from tests.support.projects import count, lib, publish, run_until

pytestmark = pytest.mark.slow


def part(name, value):
    return {f"lib/{name}.py": f"X = {value}\n"}


@pytest.fixture
def start(history):
    """The cost is 10 + a + b, unless the switch is off, which leaves `a` out."""
    cost = "from lib import a, b, switch\ndef cost():\n    return 10 + a.X * switch.X + b.X\n"
    return history.commit({"lib/__init__.py": cost, **part("a", 0), **part("b", 0), **part("switch", 1)})


@pytest.fixture
def early(history, start):
    history.fill(2)
    commit = history.commit(part("a", 10))
    history.fill(14)
    return commit


def bisect(history, start, settings, **more):
    return run_job(history.job(start, history.fill(2)[-1], search=True, **more), settings)


def named(report):
    return [culprit.commit for culprit in report.culprits]


@pytest.mark.parametrize("mend", [part("a", 0), part("a", "10 - 10"), part("switch", 0)], ids=str)
def test_a_slowdown_that_was_mended_gives_way_to_the_one_that_stands(history, settings, start, early, mend):
    mended = history.commit(mend)
    history.fill(4)
    guilty = history.commit(part("b", 10))
    report = bisect(history, start, settings)
    assert (named(report), report.range) == ([guilty], None)
    assert any(early[:7] in note and f"won back in `{mended[:7]}`" in note for note in report.notes)


def test_a_revert_is_seen_although_a_later_slowdown_hides_it(history, settings, start, early):
    guilty = history.commit(part("b", 10))
    history.fill(1)
    history.git("revert", "--no-edit", early)
    parent = Revision(commit=history.git("rev-parse", f"{early}~"))
    report = bisect(
        history, start, settings, suspects=(Suspect(label="#1", before=parent, after=Revision(commit=early)),)
    )
    assert (named(report), report.suspects[0].outcome) == ([guilty], "unknown")


@pytest.mark.parametrize("mend", [part("a", "0  # mended"), part("switch", 0)], ids=str)
def test_a_slowdown_from_before_the_mend_is_not_taken_for_the_rest_of_the_first(history, settings, start, early, mend):
    guilty = history.commit(part("b", 3))
    history.commit(mend)
    history.fill(5)
    assert named(bisect(history, start, settings)) == [guilty]


def test_a_culprit_stands_when_its_hunk_is_reverted_but_its_cost_moves_elsewhere(history, settings, start, early):
    history.commit(part("a", 0) | part("b", 6))
    assert named(bisect(history, start, settings)) == [early]


def test_culprits_are_ranked_by_what_is_left_of_them(history, settings, start, early):
    history.commit(part("a", 2.5))
    later = history.commit(part("b", 7.5))
    assert named(bisect(history, start, settings)) == [later, early]


def test_a_reverted_commit_is_not_named_when_the_budget_ends_there(history, settings, start, early):
    history.git("revert", "--no-edit", early)
    job = history.job(start, history.commit(part("b", 10)), search=True)
    report, _ = run_until(job, settings, lambda told: count(told, Measured) >= 2)
    assert named(report) == [] and "budget" in report.range.reason and "no longer has its lines" in report.notes[0]


def test_each_culprit_of_a_merge_is_followed_by_its_own_size(history, settings, start):
    history.git("checkout", "-qb", "topic")
    small, large = history.commit(part("a", 3)), history.commit(part("b", 17))
    history.commit(part("b", "17  # reworded"))
    history.git("checkout", "-q", "main")
    history.git("merge", "-q", "--no-ff", "topic", "-m", "Merge topic")
    innocent = history.fill(3)[0]
    history.git("revert", "--no-edit", small)
    report = bisect(history, start, settings)
    assert named(report) == [large] and not any(innocent[:7] in note for note in report.notes)


def test_a_drop_from_a_level_that_does_not_repeat_is_no_fix(history, settings, start, tmp_path):
    """One commit is twice as slow for a while, and is as slow as the others once the culprit has run again."""
    log = f"open({str(tmp_path / 'log')!r}, 'a+')"
    guilty = history.commit({"lib/a.py": f"{log}.write('a')\nX = 70\n"})
    history.fill(12)
    seen = f"{log}.write('b')\nruns = open({str(tmp_path / 'log')!r}).read()\n"
    history.commit({"lib/b.py": seen + "X = 0 if 'aa' in runs.partition('abab')[2] else 70\n"})
    history.commit(part("a", "70 + 0") | part("b", 0))
    assert named(bisect(history, start, settings)) == [guilty]


def test_a_merge_that_was_reverted_is_not_named(history, settings, start):
    history.git("checkout", "-qb", "topic")
    history.commit(part("a", 10))
    history.git("checkout", "-q", "main")
    history.fill(2)
    history.git("merge", "-q", "--no-ff", "topic", "-m", "Merge topic")
    merge = history.git("rev-parse", "HEAD")
    history.fill(14)
    history.git("revert", "--no-edit", "-m1", merge)
    guilty = history.commit(part("b", 10))
    assert named(bisect(history, start, settings)) == [guilty]


def test_a_culprit_stands_when_its_lines_move(history, settings, start, early):
    history.commit({"lib/a.py": "import os\n\nX = 10\n"})
    report = bisect(history, start, settings)
    assert (named(report), report.notes) == ([early], ())
    assert "apply the patch" in reply(report, Place())


def test_a_culprit_stands_when_its_lines_are_reworded(history, settings, start, early):
    reworded = history.commit(part("a", "5 + 5"))
    report = bisect(history, start, settings)
    assert named(report) == [early] and f"changed since, first in `{reworded[:7]}`" in report.notes[0]


def test_a_culprit_stands_when_only_part_of_it_is_mended(history, settings, start, early):
    history.commit(part("a", 2))
    report = bisect(history, start, settings)
    assert named(report) == [early] and report.culprits[0].rewritten
    assert int(re.search(r"(\d+)% of the time that it added was won", report.notes[0])[1]) == pytest.approx(80, abs=3)
    assert "apply the patch" not in reply(report, Place())
    assert report.culprits[0].hunk_share == pytest.approx(0.26, abs=0.03)  # log 1.2 of log 2


def test_it_says_when_undoing_the_culprit_no_longer_helps(history, settings, start, early):
    history.commit(part("switch", 0) | part("b", 10))
    report = bisect(history, start, settings)
    assert named(report) == [early] and "does not restore the speed" in report.notes[0]


@pytest.mark.parametrize(("last", "guilty"), [((20, 10, 10, 20), 8), ((23, 13, 13, 13), 5)])
def test_a_slow_release_that_a_later_one_mended_is_not_blamed(history, settings, tmp_path, last, guilty):
    history.commit({"pyproject.toml": "[project]\nname = 'lib'\n"})
    commits = []
    for minor, cost in enumerate((10, 20, 20, 20, 20, *last)):
        commits.append(history.commit(lib(cost)))
        history.git("tag", f"v1.{minor}")
        publish(tmp_path / "index", "lib", f"1.{minor}", lib(cost))
    ends = Span(before=Revision(version="1.0"), after=Revision(version="1.8"))
    assert named(run_job(history.job(None, None, ends=ends, search=True), settings)) == [commits[guilty]]


@given(st.lists(st.sampled_from(["keep", "drop", "add", "edit"]), min_size=12, max_size=12), st.booleans())
def test_hunks_are_carried_past_edits_of_other_lines_and_never_past_their_own(steps, only_deletes):
    def text(rows):
        return "".join(f"{line}\n" for row in rows for line in row).encode()

    def with_row(rows, row):
        return [*rows[:6], row, *rows[6:]]

    rows = [[f"line {at}"] for at in range(12)]
    later = [
        {"keep": row, "drop": [], "add": [*row, f"new {at}"], "edit": [f"edited {at}"]}[
            "keep" if at in (5, 6) else step
        ]
        for at, (row, step) in enumerate(zip(rows, steps, strict=True))
    ]
    slow = [] if only_deletes else ["slow"]
    texts = {"f": text(with_row(rows, slow))}
    edits = hunks.edits_of("f", text(with_row(rows, ["fast"])), texts["f"])
    kept, reverted = ({"f": text(with_row(later, row))} for row in (slow, ["fast"]))
    assert hunks.undone(kept, hunks.carried(edits, texts, kept)) == reverted
    assert hunks.carried(edits, texts, reverted) is None


def test_a_small_slowdown_behind_a_large_one_that_was_mostly_won_back_is_found(history, settings, start):
    history.fill(2)
    large = history.commit(part("a", 190))
    history.fill(14)
    history.commit(part("a", 30))
    history.fill(3)
    small = history.commit(part("b", 20))
    assert named(bisect(history, start, settings)) == [large, small]


def test_the_patch_fits_the_slow_end_where_the_lines_around_it_have_changed(history, settings, start, tmp_path):
    history.commit({"lib/a.py": "OLD = 1\nY = 2\nX = 0\nZ = 3\n"})
    history.commit({"lib/a.py": "OLD = 1\nY = 2\nX = 10\nZ = 3\n"})
    history.commit({"lib/a.py": "NEW = 1\nY = 2\nX = 10\nZ = 3\n"})
    (tmp_path / "undo").write_text(bisect(history, start, settings).culprits[0].patch)
    history.git("apply", tmp_path / "undo")
    assert (history.path / "lib/a.py").read_text() == "NEW = 1\nY = 2\nX = 0\nZ = 3\n"
