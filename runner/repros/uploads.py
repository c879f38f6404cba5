"""Keep a stranger's repro from uploading or publishing anything. The local sandbox has the network."""

import ast
import itertools
import re
from dataclasses import replace

from runner.repros.python import LEFT_OUT, nodes_of, replaced
from runner.repros.shell import Command

_VERB = r"(?:upload|publish|push|deploy|release|submit|gh[-_]pages)"
_PROGRAM = re.compile(
    rf"^(?:scp|rsync|sftp|twine|wandb|aws|gsutil|gh)\b|^curl\b.* (?:-[TFd]|-X ?P|--(?:upload|data|form))"
    rf"|^\S+ (?:-m \S+ )?{_VERB}\b|^(?:\S+ (?:-m )?)?(?:[\w./]*[/_.-])?{_VERB}(?:[_-][\w-]*)?(?:\.py|\.sh)(?!\S)"
)
_FLAG = re.compile(rf"--(?:{_VERB}(?<!release)(?:[-_][\w-]*)?|report[-_]to|(?:use[-_])?wandb[\w-]*)(=.*)?")
_CALL = re.compile(r"\b(?:push_to_hub|upload_\w+|create_repo|wandb\.\w+)$")


def without_uploads(command: Command) -> tuple[Command, str]:
    """The command, which may now have no words, and what was taken out of it."""
    raw = list(command.raw)
    for start in (0, *(at + 1 for at, word in enumerate(raw) if word == "|")):
        if _PROGRAM.search(" ".join(Command(tuple(itertools.takewhile("|".__ne__, raw[start:]))).argv)[:1000]):
            return replace(command, raw=tuple(raw[: max(start - 1, 0)])), " ".join(raw[start:])
    flags = {at: found for at, word in enumerate(raw) if (found := _FLAG.fullmatch(word))}
    values = {
        at + 1 for at, found in flags.items() if not found[1] and re.match(r"[^-|>&\d]", "".join(raw[at + 1 : at + 2]))
    }
    gone = sorted(
        {*flags, *values}
        - {at + n for at in flags for n in (0, 1) if re.search(r"(?i)\b(none|false)$", " ".join(raw[at : at + 2]))}
    )
    return replace(command, raw=tuple(w for at, w in enumerate(raw) if at not in gone)), " ".join(
        raw[at] for at in gone
    )


def without_publishing(text: str) -> tuple[str, list[str]]:
    """A script without its statements that upload something, and those statements."""
    calls = [
        (node, node.value.func)
        for node in nodes_of(text)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    ]
    found = [node for node, called in calls if _CALL.search(ast.unparse(called))]
    for node in sorted(found, key=lambda node: (-node.lineno, -node.col_offset)):
        text = replaced(text, node, "pass", f"{LEFT_OUT}an upload")
    return text, list(map(ast.unparse, found))
