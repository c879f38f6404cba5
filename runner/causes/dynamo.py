"""What Dynamo and the compiler's own timers report: graph breaks, recompiles, and the phase that grew."""

import re
from collections import Counter

from runner.causes import thresholds
from runner.formats.message import Message
from runner.kernels.capture import Capture, Event


def grown_phase(fast: Capture, slow: Capture) -> Message | None:
    """The innermost of the compiler's nested phases that holds most of the growth."""
    lost = {name: seconds - fast.phases_s.get(name, 0) for name, seconds in slow.phases_s.items()}
    most = max(lost.values(), default=0)
    holding = [name for name in lost if most > 0 and lost[name] >= thresholds.MOST * most]
    name = min(holding, key=slow.phases_s.__getitem__, default=None)
    return Message("reason_phase", name=name, seconds=(fast.phases_s.get(name), slow.phases_s[name])) if name else None


def _new_events(fast: tuple[Event, ...], slow: tuple[Event, ...]) -> list[Event]:
    """Lines move between commits, so an event is known by its file and its reason."""

    def key(event: Event) -> tuple[str, str]:
        return event.where.rpartition(":")[0], re.sub(r"\d+", "", event.reason)

    extra = Counter(map(key, slow)) - Counter(map(key, fast))
    return [event for event in slow if extra[key(event)]] if len(slow) > len(fast) else []


def new_graphs(fast: Capture, slow: Capture, *, slower: bool) -> Message | None:
    breaks, recompiles = (
        _new_events(fast.graph_breaks, slow.graph_breaks),
        _new_events(fast.recompiles, slow.recompiles),
    )
    graphs = (len(fast.modules), len(slow.modules))[:: 1 if slower else -1]
    facts = {"breaks": breaks, "recompiles": recompiles, "graphs": graphs, "slower": slower}
    return Message("cause_dynamo", **facts) if breaks or recompiles else None


def graph_breaks(capture: Capture) -> list[Message]:
    breaks = capture.graph_breaks
    return [Message("has_graph_breaks", first=breaks[0], count=len(breaks))] if breaks else []
