"""Which line of one side counts as which of the other's."""

import pytest

from runner.account.account import Account
from runner.account.recording import CodePlace
from runner.causes.lines import Lines

WHOLE = ["return self.head(self.norm(x[:, -1]))"]
SPLIT = ["last = self.norm(x[:, -1])", "return self.head(last)"]


def compared(*sides, in_a_loop=()):
    """The lines of two sides, each of which runs once or in a loop, and what each counts as."""
    places = [
        [CodePlace(file="m.py", function="forward", line=at + 1, text=text, role="own") for at, text in enumerate(own)]
        for own in sides
    ]
    counts = ({place: 1000 if place.text in in_a_loop else 1 for place in own} for own in places)
    lines = Lines(tuple(Account(1, counts=own) for own in counts), are_versions=True)
    return lines, [[lines.key(side, place) for place in own] for side, own in enumerate(places)]


@pytest.mark.parametrize(
    "sides", [(WHOLE, SPLIT), (SPLIT, WHOLE), (["return a @ b + c"], ["product = a @ b", "total = product + c"])]
)
def test_a_line_that_was_split_or_joined_is_one_line_that_runs_as_often(sides):
    lines, (before, after) = compared(*sides)
    (key,) = {*before, *after}
    assert lines.counts(key) == (1, 1)


@pytest.mark.parametrize("new", ["last = sorted(last)", "last = self.norm(last)", "last = other.head(last)"])
def test_a_line_that_adds_work_stays_new_beside_a_split(new):
    lines, (_, after) = compared(WHOLE, [SPLIT[0], new, SPLIT[1]])
    assert after[0] == after[2] != after[1] and lines.counts(after[1]) == (None, 1)


def test_work_that_was_moved_into_a_loop_is_not_joined_with_the_loops_line():
    looped = "out.append(table[i])", "out.append(build(cfg)[i])"
    lines, (_, after) = compared(["table = build(cfg)", looped[0]], [looped[1]], in_a_loop=looped)
    assert lines.counts(after[0]) == (1, 1000)
