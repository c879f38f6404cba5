"""Which facts of an operator are told as having changed."""

from runner.account.charge import Charge
from runner.causes.entries import telling_facts


def operator(calls_by_inputs):
    return [
        Charge("operator", "aten::linear", (), cost=calls, calls=calls, facts={"inputs": inputs})
        for inputs, calls in calls_by_inputs.items()
    ]


def test_one_layer_that_changed_is_told_though_its_line_has_many_shapes():
    before = {"float32[1]": 12, "float32[2]": 12, "float32[3]": 12}
    old, new = telling_facts((operator(before), operator(before | {"float32[3]": 11, "float64[3]": 1})))
    assert old["inputs"].startswith("float32") and new["inputs"] == "float64[3]"


def test_growing_shapes_that_one_side_was_traced_further_into_are_no_change():
    old, new = telling_facts([operator({f"[{n}]": 1 / steps for n in range(steps)}) for steps in (32, 22)])
    assert old == new
