"""A commit's hunks, the files with some of them undone, and the fewest whose undoing restores the speed."""

import ast
import difflib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from runner.search import thresholds

Part = TypeVar("Part")


@dataclass(frozen=True)
class Edit:
    file: str
    start: int  # the lines of the commit's text, from 0
    end: int
    was: tuple[bytes, ...]


def edits_of(file: str, old: bytes, new: bytes) -> list[Edit]:
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    if b"\0" in old + new:
        return [Edit(file, 0, len(after), tuple(before))]
    same = next((at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), 0)
    opcodes = difflib.SequenceMatcher(None, before[same:], after[same:]).get_opcodes()
    return [
        Edit(file, same + j1, same + j2, tuple(before[same + i1 : same + i2]))
        for tag, i1, i2, j1, j2 in opcodes
        if tag != "equal"
    ]


def undone(texts: Mapping[str, bytes], edits: Sequence[Edit]) -> dict[str, bytes]:
    files = {edit.file: texts[edit.file].splitlines(keepends=True) for edit in edits}
    for edit in sorted(edits, key=lambda edit: -edit.start):
        files[edit.file][edit.start : edit.end] = edit.was
    return {file: b"".join(lines) for file, lines in files.items()}


def carried(edits: Sequence[Edit], texts: Mapping[str, bytes], later: Mapping[str, bytes]) -> list[Edit] | None:
    """The same edits, placed in the files of a later commit. None if the lines of any have changed since."""
    since = {file: edits_of(file, later[file], texts[file]) for file in later if later[file] != texts[file]}
    moved = []
    for edit in edits:
        others = since.get(edit.file, [])
        if any(_collide(edit, other) for other in others):
            return None
        shift = sum(len(other.was) - (other.end - other.start) for other in others if other.end <= edit.start)
        moved.append(replace(edit, start=edit.start + shift, end=edit.end + shift))
    return moved


def _collide(edit: Edit, other: Edit) -> bool:
    """An edit that only deleted has no lines, so its place counts as changed with either neighbour."""
    if edit.start == edit.end:
        return other.start <= edit.start <= other.end
    return other.start < edit.end and edit.start < other.end


def patch_of(texts: Mapping[str, bytes], edits: Sequence[Edit]) -> str:
    """For `git apply` on the commit."""
    out = []
    for file, text in undone(texts, edits).items():
        if b"\0" not in text + texts[file]:
            old, new = (
                [line.decode(errors="replace") for line in side.splitlines(keepends=True)]
                for side in (texts[file], text)
            )
            for line in difflib.unified_diff(
                old, new, f"a/{file}" if old else "/dev/null", f"b/{file}" if new else "/dev/null"
            ):
                out.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(out)


def fewest(parts: Sequence[Part], restores: Callable[[Sequence[Part]], bool]) -> list[Part]:
    """Delta debugging. Undoing all of the parts is known to restore the speed."""
    kept, count, tried = list(parts), 2, set[tuple[Part, ...]]()
    while len(kept) > 1:
        size = -(-len(kept) // count)
        chunks = [kept[at : at + size] for at in range(0, len(kept), size)]
        rests = [[part for part in kept if part not in chunk] for chunk in chunks] if len(chunks) > 2 else []
        for candidate in (*chunks, *rests):
            if len(tried) >= thresholds.MOST_UNDO_TRIES:
                return kept
            if tuple(candidate) not in tried:
                tried.add(tuple(candidate))
                if restores(candidate):
                    kept, count = candidate, 2 if candidate in chunks else max(count - 1, 2)
                    break
        else:
            if size == 1:
                break
            count = min(count * 2, len(kept))
    return kept


def functions_around(text: bytes, edits: Sequence[Edit]) -> list[set[str]]:
    """For each edit of a file, the names of the functions that it lies inside. It is empty at the top level."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = [
                node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            ]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        found = []
    return [
        {node.name for node in found if node.lineno <= edit.start + 1 and edit.end <= (node.end_lineno or 0)}
        for edit in edits
    ]
