"""When a culprit takes over the cause that was found for the ends, on kernels that were captured on a GPU."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from runner.causes import saved
from runner.causes.finding import Explanation, Finding
from runner.causes.reuse import also_explains
from runner.formats.message import Message
from runner.kernels.capture import Compiled
from tests.support.projects import SAMPLES

BEFORE, AFTER, RETUNED = (
    saved.load(SAMPLES / "captures/dense_cat" / side) for side in ("before", "after", "before_again")
)
WITH_ANOTHER_KERNEL = AFTER.model_copy(update={"handwritten": {"mine": Compiled(source="def mine(): pass")}})


def compared(captures=(BEFORE, AFTER), size=0.1, lead="latency"):
    return SimpleNamespace(captures=captures, size=size, lead=lead)


def explained(kind="kernels"):
    return Explanation((), Finding(kind, Message("cause_unknown")))


def test_the_same_change_of_kernels_at_the_same_cost_has_the_same_cause():
    assert also_explains(explained(), compared(), compared(size=0.11))


@pytest.mark.parametrize(
    "other",
    [
        compared(size=0.06),
        compared(size=0.2),
        compared(lead="step time"),
        compared((BEFORE, BEFORE)),
        compared((RETUNED, AFTER)),
        compared((BEFORE, WITH_ANOTHER_KERNEL)),
    ],
    ids=["smaller", "larger", "another metric", "other code", "another tuning", "a hand-written kernel"],
)
def test_any_difference_needs_profiles_of_its_own(other):
    assert not also_explains(explained(), compared(), other)


def test_a_cause_outside_the_generated_code_holds_only_for_the_comparison_that_it_was_found_in():
    ends, unchanged = compared(), (BEFORE, BEFORE)
    assert also_explains(explained("host"), ends, ends)
    assert not also_explains(explained("host"), ends, compared())
    assert not also_explains(explained(), compared(unchanged), compared(unchanged))
    assert not also_explains(replace(explained(), finding=None), ends, ends)
