"""From two captures to the list of kernel changes, worst first."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from runner.formats.report import KernelChange, Status
from runner.kernels.capture import Capture
from runner.kernels.facts import changed_facts
from runner.kernels.findings import findings, is_resized, moved_bytes
from runner.kernels.inventory import inventory
from runner.kernels.kernel import TEMPORARY, Kernel
from runner.kernels.match import match

_LONGEST_SOURCE, _LONGEST_DIFF = 3000, 400  # lines; diffing is quadratic at its worst
_MOST_GROUPS_TRIED, _MOST_FACTS = 50, 16


@dataclass(frozen=True)
class KernelEdit:
    """A change as the report holds it, with the kernels that it was made from."""

    shown: KernelChange
    before: list[Kernel]
    after: list[Kernel]

    @property
    def is_resized(self) -> bool:
        return is_resized(self.before, self.after)

    @property
    def is_of_libraries(self) -> bool:
        return all(kernel.language == "library" for kernel in (*self.before, *self.after))


def _status(before: Sequence[Kernel], after: Sequence[Kernel]) -> Status:
    if not before or not after:
        return "added" if after else "removed"
    old, new = before[0], after[0]
    if len(before) != len(after) and all(kernel.language != "library" for kernel in (*before, *after)):
        return "split" if len(after) > len(before) else "fused"
    if len(before) + len(after) > 2:
        return "changed"
    if old.key == new.key and old.launches == new.launches:
        is_retuned = old.tuning and new.tuning and old.tuning.choice != new.tuning.choice
        return "retuned" if is_retuned else "changed" if changed_facts(old.facts, new.facts) else "same"
    nests = new.traits.loop_nests - old.traits.loop_nests
    nests = 0 if nests == len(new.traits.copies) - len(old.traits.copies) else nests  # a copy is no part of the work
    return "split" if nests > 0 else "fused" if nests < 0 else "changed"


def _lines(kernels: Sequence[Kernel]) -> list[str]:
    """A library's kernel has no source but the call of it, if that."""
    sources = (kernel.source for kernel in kernels if kernel.source != kernel.name)
    return [line for source in sources for line in source.split("\n")][:_LONGEST_SOURCE]


def diff_of(before: Sequence[Kernel], after: Sequence[Kernel]) -> str:
    """A unified diff that does not count renumbered temporaries and pointers as a change, unless nothing else
    differs.
    """
    old, new = _lines(before), _lines(after)
    masked = [[re.sub(r"_ptr\d+", "_ptr", TEMPORARY.sub("tmp", line)) for line in side] for side in (old, new)]
    compared = masked if masked[0] != masked[1] else [old, new]
    out = [f"{mark} {', '.join(k.name for k in side) or '(none)'}" for mark, side in (("---", before), ("+++", after))]
    for group in difflib.SequenceMatcher(None, compared[0], compared[1], autojunk=len(old) > 500).get_grouped_opcodes(
        1
    ):
        out.append(
            f"@@ -{group[0][1] + bool(old)},{group[-1][2] - group[0][1]}"
            f" +{group[0][3] + bool(new)},{group[-1][4] - group[0][3]} @@"
        )
        for tag, i1, i2, j1, j2 in group:
            out += [f" {line}" for line in new[j1:j2]] if tag == "equal" else [f"-{line}" for line in old[i1:i2]]
            out += [] if tag == "equal" else [f"+{line}" for line in new[j1:j2]]
    if len(out) > _LONGEST_DIFF:
        out[_LONGEST_DIFF:] = [f"@@ {len(out) - _LONGEST_DIFF} more lines @@"]
    if len(before) == len(after) == 1 and (facts := changed_facts(before[0].facts, after[0].facts)):
        out.append("@@ how it was compiled and launched @@")
        for fact in facts[:_MOST_FACTS]:
            sides = (("-", fact.before), ("+", fact.after))
            out += [f"{mark}# {fact.name}: {value}" for mark, value in sides if value is not None]
    return "\n".join(out) if len(out) > 2 else ""


def _time(kernels: Sequence[Kernel]) -> float | None:
    times = [kernel.us for kernel in kernels if kernel.us is not None]
    return sum(times) if times else None


def changes_between(before: Capture, after: Capture) -> list[KernelEdit]:
    if not (before.profile and after.profile):  # one side's times would make all its library kernels look new
        before, after = (capture.model_copy(update={"profile": None}) for capture in (before, after))
    changes, groups = [], _Groups()
    for old, new in match(inventory(before), inventory(after)):
        status, both = _status(old, new), [*new, *old]
        if status == "same" and both[0].language == "library" and both[0].us is None:
            continue
        diff = "" if status == "same" else diff_of(old, new)
        shown = KernelChange(
            status=status,
            before=tuple(kernel.name for kernel in old),
            after=tuple(kernel.name for kernel in new),
            diff=diff,
            graph=both[0].graph,
            before_us=_time(old),
            after_us=_time(new),
            before_bytes=moved_bytes(old),
            after_bytes=moved_bytes(new),
            findings=() if status == "same" else tuple(map(str, findings(old, new))),
            source_line=next((kernel.source_line for kernel in both if kernel.source_line), None),
            group=groups.number(status, old, new, diff),
        )
        changes.append(KernelEdit(shown, old, new))
    sign = 1 if sum(change.shown.lost_us for change in changes) >= 0 else -1
    return sorted(changes, key=lambda change: (change.shown.status == "same", -sign * change.shown.lost_us))


class _Groups:
    """Numbers the changes, giving those that changed in the same way the same number."""

    def __init__(self) -> None:
        self._known: dict[object, list[tuple[frozenset[str], int]]] = {}
        self._count = 0

    def number(self, status: Status, before: list[Kernel], after: list[Kernel], diff: str) -> int:
        both = [*before, *after]
        operators = frozenset(operator for kernel in both for operator in kernel.operators)
        key: tuple[object, ...] = (status, len(before), len(after), both[0].graph, both[0].language)
        if status == "changed":
            edits = {re.sub(r"\d+", "", line) for line in diff.split("\n")[2:] if line[:1] in "+-"}
            key, operators = (*key, frozenset(edits)), frozenset()
        elif status in ("same", "retuned"):
            key = (*key, self._count)
        for other, number in self._known.setdefault(key, [])[:_MOST_GROUPS_TRIED]:
            if 2 * len(operators & other) >= len(operators | other):
                return number
        self._count += 1
        self._known[key].append((operators, self._count))
        return self._count
