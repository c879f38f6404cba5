"""A long git history of the installed torch, with one slowdown among harmless edits of real code."""

import ast
import functools
import itertools
import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from demo.make_history import REINPLACE, installed_sources, without_reinplacing_inputs, write_history

Change = tuple[str, Callable[[bytes], bytes]]
_BUSY_FOLDERS = ("torch/_inductor/", "torch/_dynamo/", "torch/_functorch/", "torch/fx/", "torch/optim/")
_NATIVE_FILE = "aten/src/ATen/native/Sample.cpp"


def _with_timed_calls(source: bytes) -> bytes:
    changed, count = re.subn(
        rb"(?<=with autotune_cache_context):", b', torch._dynamo.utils.dynamo_timed("call"):', source
    )
    assert count == 1, "this change was written for torch 2.13"
    return changed


def _without_shared_cat_inputs(source: bytes) -> bytes:
    """A `cat` is fused into its readers only if nothing else reads its inputs."""
    sole_reader = rb"if all(len(n.users) == 1 for n in V.current_node.args[0]) and (\1):"
    changed, count = re.subn(rb"if (fuse_pointwise_use or .*):", sole_reader, source)
    assert count == 1, "this change was written for torch 2.11"
    return changed


def host_delay(rounds: int) -> Change:
    """An idle loop in every call of a custom operator."""

    def edit(source: bytes) -> bytes:
        call = b"        return self._opoverload(*args, **kwargs)\n"
        assert source.count(call) == 1, "this change was written for torch 2.11 to 2.13"
        return source.replace(call, b"        for _ in range(%d):\n            pass\n" % rounds + call)

    return "torch/_library/custom_ops.py", edit


SPLIT_CAT: Change = "torch/_inductor/lowering.py", _without_shared_cat_inputs
EXTRA_COPY: Change = REINPLACE, without_reinplacing_inputs
HOST_OVERHEAD: Change = "torch/_inductor/output_code.py", _with_timed_calls


def _plain_functions(source: bytes) -> list[tuple[bytes, bytes]]:
    """The name and the closing `return` line of each function that an unused local cannot disturb."""
    lines = source.split(b"\n")
    return [
        (node.name.encode(), lines[node.body[-1].lineno - 1])
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef)
        and not node.decorator_list
        and isinstance(node.body[-1], ast.Return)
        and node.body[-1].col_offset == 4
        and not any(b"locals()" in line for line in lines[node.lineno : node.end_lineno])
    ]


def _harmless_edits(tree: dict[str, bytes], rng: random.Random) -> Iterator[str]:
    """At each step add a line that does nothing, to a function or, one time in three, to C++. Yields the file."""
    paths = sorted(p for p in tree if p.startswith(_BUSY_FOLDERS) and p.endswith(".py") and "/kernel/" not in p)
    sizes = [len(tree[path]) for path in paths]  # large files change most
    functions_in = functools.cache(lambda path: _plain_functions(tree[path]))
    for number in itertools.count():
        if number % 3 == 2:
            path = _NATIVE_FILE
            tree[path] = tree.get(path, b"") + b"int sample_%d;\n" % number
        else:
            path = next(p for p in rng.choices(paths, sizes, k=100) if functions_in(p))
            name, closing_line = rng.choice(functions_in(path))
            at = tree[path].index(b"\n%s\n" % closing_line, tree[path].rindex(b"\ndef %s(" % name))
            tree[path] = b"%s\n    unused_%d = 0%s" % (tree[path][:at], number, tree[path][at:])
        yield path


def plant(path: Path, change: Change, size: int, rng: random.Random) -> int:
    """Returns the position of the slowdown, from 1 to `size`."""
    tree, guilty = installed_sources(), rng.randint(1, size)
    commits, harmless = [("Import torch", dict(tree))], _harmless_edits(tree, rng)
    for position in range(1, size + 1):
        if position == guilty:
            file, edit = change
            tree[file] = edit(tree[file])
        else:
            file = next(harmless)
        commits.append((f"Edit {Path(file).name} (#{position})", {file: tree[file]}))
    write_history(path, commits)
    return guilty
