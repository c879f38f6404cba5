"""A small change in tuned kernels may be the tuner's luck, and so may its absence: each has to show twice."""

import math
from dataclasses import replace

from runner.compare.comparison import Comparer, Comparison, Failed
from runner.compare.trial import Trial
from runner.kernels.fingerprint import tuned_kernels_differ
from runner.runs.lab import RunFailed
from templates import say

# Another tuning of the same code has been seen to move a whole model by 5%; a change four times that is no luck.
TUNING_LUCK = math.log(1.2)


def may_be_luck(found: Comparison) -> bool:
    is_small = found.verdict != "inconclusive" and abs(math.log(found.metrics[found.lead].ratio)) < TUNING_LUCK
    return is_small and not found.retuned and found.trial.kind != "cold" and tuned_kernels_differ(*found.captures)


def after_second_tuning(comparer: Comparer, first: Comparison) -> Comparison:
    expected = first.metrics[first.lead].ratio
    if comparer.out_of_time():
        return first.doubted(say("no_time_to_retune", ratio=expected))
    keys = first.plan.deciding if first.verdict == "no_change" else [first.lead]
    comparer.lab.tune_afresh()
    trial = Trial(comparer.lab, first.builds, first.trial.kind, first.plan, keys, math.log(expected))
    try:
        trial.settle(len(keys), comparer.rule, comparer.out_of_time)
    except RunFailed as failed:
        raise Failed.of(failed, first.builds) from failed
    again = {key: found for key in keys if (found := trial.metric(key, "decides", len(keys), comparer.rule))}
    worst = max(again, key=lambda key: (again[key].verdict != first.verdict, again[key].cost_ratio))
    metric, second = first.metrics[worst], again[worst]
    if second.verdict != first.verdict:
        return first.doubted(say("tuning_luck", first=metric.ratio, second=second.ratio))
    held = say("held_after_tuning", name=metric.name, ratio=second.ratio)
    return replace(first, notes=(*first.notes, held), retuned=trial)
