"""What changed between matched kernels, in a compiler engineer's terms."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from runner.formats.message import Message
from runner.kernels.capture import Choice
from runner.kernels.facts import changed_facts
from runner.kernels.kernel import Kernel, Traits

_MOST_FACTS = 4
_COSTLY_MATH = re.compile(r"\b(pow|exp\w{0,2}|log\w{0,2}|a?(?:sin|cos|tan)h?|atan2|erf\w*|r?sqrt|lgamma|fmod)\(")


def total(kernels: Sequence[Kernel], part: Callable[[Traits], int | None]) -> int | None:
    """Over one call; None unless it is known for every kernel."""
    values = [part(kernel.traits) for kernel in kernels]
    return (
        None
        if not values or None in values
        else sum((v or 0) * k.launches for v, k in zip(values, kernels, strict=True))
    )


def moved_bytes(kernels: Sequence[Kernel]) -> int | None:
    return total(kernels, lambda t: None if t.read_bytes is None else t.read_bytes + (t.written_bytes or 0))


def is_resized(before: Sequence[Kernel], after: Sequence[Kernel]) -> bool:
    """The same code on other sizes."""
    if len(before) != 1 or len(after) != 1 or before[0].traits.vector_width != after[0].traits.vector_width:
        return False
    return before[0].shape == after[0].shape and before[0].traits.sizes != after[0].traits.sizes


def choice_text(choice: Choice) -> str:
    blocks = [f"{name} {value}" for name, value in choice.items() if not name.startswith("num_")]
    stages = [f"{choice['num_stages']} stages"] if choice.get("num_stages", 1) != 1 else []
    return ", ".join([*blocks, *([f"{choice['num_warps']} warps"] if "num_warps" in choice else []), *stages])


def findings(before: Sequence[Kernel], after: Sequence[Kernel]) -> Iterator[Message]:
    """The likeliest to matter first."""
    if not before or not after:
        return
    old, new = before[0], after[0]
    libraries = [[kernel for kernel in side if kernel.language == "library"] for side in (before, after)]
    if any(libraries):
        yield from _library_findings(before, after, libraries)
        return
    if is_resized(before, after):
        sizes = [(name, a, b) for (name, a), (_, b) in zip(old.traits.sizes, new.traits.sizes, strict=False) if a != b]
        yield Message("found_sizes", sizes=sizes[:3])
    elif len(before) == len(after) == 1:
        yield from _body_findings(old, new)
    else:
        written = [total(side, lambda traits: traits.written_bytes) for side in (before, after)]
        if written[0] is not None and written[1] is not None and written[0] != written[1]:
            yield Message("found_written", extra=written[1] - written[0])
    if len(before) == len(after) == 1 and old.tuning and new.tuning and old.tuning.choice != new.tuning.choice:
        yield Message("found_choice", before=choice_text(old.tuning.choice), after=choice_text(new.tuning.choice))
    elif len(before) == len(after) == 1:
        yield from _fact_findings(old, new)


def _fact_findings(old: Kernel, new: Kernel) -> Iterator[Message]:
    return (Message("found_fact", fact=fact) for fact in changed_facts(old.facts, new.facts)[:_MOST_FACTS])


def _library_findings(
    before: Sequence[Kernel], after: Sequence[Kernel], libraries: list[list[Kernel]]
) -> Iterator[Message]:
    generated = [[kernel for kernel in side if kernel.language != "library"] for side in (before, after)]
    launches = [sum(kernel.launches for kernel in side) for side in libraries]
    if launches[0] > launches[1] and generated[1]:
        yield Message("found_replaced", before=libraries[0][0].name, after=generated[1][0].name, library_first=True)
    elif launches[1] > launches[0] and generated[0]:
        yield Message("found_replaced", before=generated[0][0].name, after=libraries[1][0].name, library_first=False)
    elif launches[0] != launches[1]:
        yield Message("found_count", what="calls", before=launches[0], after=launches[1])
    elif before[0].key != after[0].key:
        yield Message("found_other_library_kernel")
    if len(libraries[0]) == len(libraries[1]) == 1:
        yield from _fact_findings(libraries[0][0], libraries[1][0])


def _body_findings(old: Kernel, new: Kernel) -> Iterator[Message]:
    a, b = old.traits, new.traits
    if (copies := len(b.copies) - len(a.copies)) and copies == b.loop_nests - a.loop_nests:
        yield Message("found_copies", count=copies, bytes=max((*a.copies, *b.copies)))
    elif a.loop_nests != b.loop_nests:
        yield Message(
            "found_nests", before=a.loop_nests, after=b.loop_nests, buffer=b.largest_write, was=a.largest_write
        )
    elif copies:
        yield Message("found_copy_changed", now_computes=copies < 0)
    if a.vector_width != b.vector_width:
        yield Message("found_vector_width", before=a.vector_width, after=b.vector_width)
    if a.parallel != b.parallel:
        yield Message("found_threads", parallel=b.parallel)
    if a.kind and b.kind and a.kind != b.kind:
        yield Message("found_kind", before=a.kind.replace("_", " "), after=b.kind.replace("_", " "))
    if a.dtypes != b.dtypes:
        yield Message("found_dtypes", before=sorted(a.dtypes), after=sorted(b.dtypes))
    old_calls, new_calls = (Counter(_COSTLY_MATH.findall(kernel.source)) for kernel in (old, new))
    for name in sorted(new_calls - old_calls):
        yield Message("found_math", name=name, before=old_calls[name], after=new_calls[name])
    counts = [("launches per call", old.launches, new.launches)]
    if a.loop_nests == b.loop_nests:
        counts += [("loads", a.loads, b.loads), ("stores", a.stores, b.stores)]
    for what, was, now in counts:
        if was != now:
            yield Message("found_count", what=what, before=was, after=now)
