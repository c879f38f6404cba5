"""Which line of one side counts as which of the other's."""

import pytest

from runner.account.account import Account
from runner.account.recording import CodePlace
from runner.causes.lines import Lines

WHOLE = ["return self.head(self.norm(x[:, -1]))"]
SPLIT = ["last = self.norm(x[:, -1])", "return self.head(last)"]


def compared(*sides):
    """The lines of two sides, each of which runs once, and what each counts as."""
    places = [
        [CodePlace(file="m.py", function="forward", line=at + 1, text=text, role="own") for at, text in enumerate(own)]
        for own in sides
    ]
    lines = Lines(tuple(Account(1, counts=dict.fromkeys(own, 1.0)) for own in places), are_versions=True)
    return lines, [[lines.key(side, place) for place in own] for side, own in enumerate(places)]


@pytest.mark.parametrize(
    "sides", [(WHOLE, SPLIT), (SPLIT, WHOLE), (["return a @ b + c"], ["product = a @ b", "total = product + c"])]
)
def test_a_line_that_was_split_or_joined_is_one_line_that_runs_as_often(sides):
    lines, (before, after) = compared(*sides)
    (key,) = {*before, *after}
    assert lines.counts(key) == (1, 1)


@pytest.mark.parametrize("new", ["last = sorted(last)", "last = self.norm(last)"])
def test_a_line_that_adds_work_stays_new_beside_a_split(new):
    lines, (_, after) = compared(WHOLE, [SPLIT[0], new, SPLIT[1]])
    assert after[0] == after[2] != after[1] and lines.counts(after[1]) == (None, 1)
