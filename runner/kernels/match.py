"""Match kernels across the sides by content. Names cannot do it: their numbers shift."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable

from runner.kernels.kernel import Kernel

Match = tuple[list[Kernel], list[Kernel]]
_COMMON = 40  # a trait shared by more kernels than this says nothing, and skipping it keeps matching linear
_ALIKE = 0.3  # of their operators, where the kernels carry no source nodes


def _lane(kernel: Kernel) -> bool:
    return kernel.graph == "backward"


def _in_order(
    before: Iterable[Kernel], after: Iterable[Kernel], key: Callable[[Kernel], Hashable]
) -> dict[Kernel, Kernel]:
    """From each kernel of `after` to one of `before` with the same key."""
    waiting: dict[Hashable, deque[Kernel]] = defaultdict(deque)
    for kernel in before:
        waiting[key(kernel)].append(kernel)
    return {kernel: queue.popleft() for kernel in after if (queue := waiting[key(kernel)])}


def _nearest(kernels: Iterable[Kernel], others: list[Kernel]) -> dict[Kernel, Kernel]:
    """For each kernel, the other side's that computes most of the same nodes, or failing that, operators."""
    index: dict[tuple[bool, bool, str], list[Kernel]] = defaultdict(list)
    for other in others:
        for by_nodes, traits in ((True, other.nodes), (False, other.operators)):
            for trait in traits:
                index[_lane(other), by_nodes, trait].append(other)
    have_nodes, found = any(other.nodes for other in others), {}
    for kernel in kernels:
        by_nodes = have_nodes and bool(kernel.nodes)
        own = kernel.nodes if by_nodes else kernel.operators
        lists = (index.get((_lane(kernel), by_nodes, trait), []) for trait in sorted(own))
        shared = Counter(other for candidates in lists if len(candidates) <= _COMMON for other in candidates)
        scores = {other: n / len(own | (other.nodes if by_nodes else other.operators)) for other, n in shared.items()}
        if scores and (best := max(scores, key=scores.__getitem__)) and (by_nodes or scores[best] >= _ALIKE):
            found[kernel] = best
    return found


def match(before: list[Kernel], after: list[Kernel]) -> list[Match]:
    """Every kernel once: alone, in a pair, or in a group that was split or fused."""
    links: dict[Kernel, Kernel] = {}

    def unlinked() -> tuple[list[Kernel], list[Kernel]]:
        taken = {*links, *links.values()}
        return [k for k in before if k not in taken], [k for k in after if k not in taken]

    links |= _in_order(before, after, lambda k: (_lane(k), k.key, k.nodes))
    links |= _in_order(*unlinked(), lambda k: (_lane(k), k.key))
    old, new = unlinked()
    links |= _in_order(old, new, lambda k: (_lane(k), k.name if k.language == "library" else k.shape, k.nodes))
    links |= _in_order(*unlinked(), lambda k: (_lane(k), k.language, k.nodes or k.operators))
    # The parts find their whole, so the side with more kernels goes first: the after side of a split.
    for side in (1, 0) if len(new) >= len(old) else (0, 1):
        seeking, sought = (
            [k for k in ks if k.nodes or k.language != "library"] for ks in (unlinked()[side], (new, old)[side])
        )
        links |= _nearest(seeking, sought)
    links |= _in_order(*unlinked(), lambda k: (_lane(k), k.shape))
    old_left, new_left = ([k for k in side if k.language != "library"] for side in unlinked())
    if len(old_left) == len(new_left) == 1 and _lane(old_left[0]) == _lane(new_left[0]):
        links[new_left[0]] = old_left[0]
    return _groups(before, after, links)


def _groups(before: list[Kernel], after: list[Kernel], links: dict[Kernel, Kernel]) -> list[Match]:
    leaders: dict[Kernel, Kernel] = {}

    def leader(kernel: Kernel) -> Kernel:
        while kernel in leaders:
            leaders[kernel] = leaders.get(leaders[kernel], leaders[kernel])
            kernel = leaders[kernel]
        return kernel

    for one, other in links.items():
        if leader(one) is not leader(other):
            leaders[leader(one)] = leader(other)
    groups: dict[Kernel, Match] = defaultdict(lambda: ([], []))
    for side, kernels in enumerate((before, after)):
        for kernel in kernels:
            groups[leader(kernel)][side].append(kernel)
    return list(groups.values())
