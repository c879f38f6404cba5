"""Which lines hold the memory at its peak."""

import itertools
from collections import Counter
from dataclasses import replace

from runner.account.account import Account, Recorded
from runner.account.charge import Charge, merged, path_of


def account_of_the_peak(run: Recorded) -> Account:
    """`run.number` is in bytes. The moment nearest to it counts, since a script may have reset its peak on the way."""
    recording = max(run.recordings, key=lambda one: sum(size for _, size in one.memory if size > 0))
    totals = list(itertools.accumulate(size for _, size in recording.memory))
    moment = min(range(len(totals)), key=lambda at: abs(totals[at] - run.number), default=-1)
    held: Counter[int] = Counter()
    for node, size in recording.memory[: moment + 1]:
        held[node] += size
    line = Charge("memory", "", (), 0)
    charges = (replace(line, path=path_of(recording.stack(node)), cost=size) for node, size in held.items() if size > 0)
    return Account(run.number, merged(charges))
