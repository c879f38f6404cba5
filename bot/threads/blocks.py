"""A post as blocks of prose, code and quotation. What a reader of the page cannot see is left out."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": 12}).disable(
    ["inline", "text_join", "reference", "lheading"]
)
_FENCE = re.compile(r"[ \t>]*+(?:[-*+] +|\d+[.)] +)?(`{3,}+|~{3,}+)([^`]*)$")
_LAYOUT = re.compile(r"</?(?:details|summary|p|br|div|h\d|ul|ol|li)\b[^<>]{0,200}>", re.IGNORECASE)
_PRE = re.compile(r"<pre\b[^<>]{0,200}>", re.IGNORECASE)
_STARTS_PYTHON = re.compile(
    r"import [\w.]+(?: as \w+)?(?:, *[\w.]+(?: as \w+)?)*\s*(?:$|[;#])|from [\w.]+ import [\w(*]|@triton[._]|@torch\."
    r"|(?:\w+(?:, \w+)* = )?(?:torch|np|nn|time)\.[\w.]+\(.*\)$|def \w+\(.*:$"
)
_IS_PYTHON = re.compile(
    r"$|[ \t)\]}'\"]|#(?!#+ )|@\w+[.(]|@\w+$|(?:import|from|assert|del) [\w.]+(?:$|[ ,.(\[])|%%?time"
    r"|(?:def|class|if|elif|else|for|while|with|try|except|finally|async)\b.*[:(,] *(?:#.*)?$"
    r"|[\w.\[\]:, ]{1,200}?[-+*/]?=(?!>)|[\w.]+\("
)
_SESSION = re.compile(r">>> |In \[\d+\]: ")


@dataclass(frozen=True)
class Block:
    kind: Literal["prose", "code", "quote"]
    text: str
    info: str = ""  # what follows a fence's opening
    lead: str = ""  # for code: the prose just above it


def _bare_code_end(lines: list[str], start: int) -> int:
    """Where code ends that was pasted without a fence."""
    end, in_string = start + 1, False
    if _SESSION.match(lines[start]):
        while (
            end < len(lines)
            and (lines[end].strip() or _SESSION.match(lines[min(end + 1, len(lines) - 1)]))
            and not _FENCE.match(lines[end])
        ):
            end += 1
        return end
    while end < len(lines) and not _FENCE.match(lines[end]) and (in_string or _IS_PYTHON.match(lines[end])):
        in_string ^= (lines[end].count('"""') + lines[end].count("'''")) % 2 == 1
        end += 1
    while not lines[end - 1].strip() or lines[end - 1].startswith("#"):
        end -= 1
    return end


def _mended(body: str) -> Iterator[str]:
    """The lines, with fences where people meant them, and without HTML comments."""
    lines, at, fence, closer = body.split("\n"), 0, "", ""
    while at < len(lines):
        line, at = lines[at], at + 1
        opened = _FENCE.match(line)
        if closer:
            inside, found, rest = line.partition(closer)
            if closer == "</pre>":
                yield html.unescape(re.sub(r"</?(?:code|span)\b[^<>]{0,200}>", "", inside))
                yield from ["~~~~~~~~"] * bool(found)
            if found:
                closer, lines[at - 1], at = "", rest, at - 1
        elif fence:
            if opened and opened[1].startswith(fence) and not opened[2].strip():
                fence = ""
            elif line.rstrip().endswith(fence) and line.count(fence) == 1 and not opened:  # closed on its last line
                yield line.rstrip()[: -len(fence)]
                line, fence = fence, ""
            yield line
        elif opened:
            fence = opened[1]
            yield line
        elif _SESSION.match(line) or _STARTS_PYTHON.match(line):
            end = _bare_code_end(lines, at - 1)
            yield from ("~~~~~~~~", *lines[at - 1 : end], "~~~~~~~~")
            at = end
        else:
            line = re.sub(r"<!--.{0,2000}?-->", "", line) if "-->" in line else line
            hidden, pre = line.find("<!--"), _PRE.search(line)
            if hidden >= 0 and line.count("`", 0, hidden) % 2 == 0:
                yield line[:hidden]
                closer, lines[at - 1], at = "-->", line[hidden + 4 :], at - 1
            elif pre:
                yield from (_LAYOUT.sub(" ", line[: pre.start()]), "~~~~~~~~")
                closer, lines[at - 1], at = "</pre>", line[pre.end() :], at - 1
            elif (late := re.search(r"(?<=[^`\s]) *(```\w*) *$", line)) and line.count(
                "```"
            ) == 1:  # opened after its lead
                fence = "```"
                yield from (_LAYOUT.sub(" ", line[: late.start()]), late[1])
            else:
                yield from _LAYOUT.sub("\n", re.sub("</?code>", "`", line)).split("\n") if "<" in line else [line]


def _flattened_tables(body: str) -> str:
    """HTML tables as Markdown ones."""
    body = re.sub(r" ?<tr\b[^<>]{0,200}>\s*", "\n| ", re.sub(r"(?<![ \t\n])[ \t\n]++(?=<)", " ", body))
    body = re.sub(r" ?</t[dh]>", " | ", re.sub(r"<t[dh]\b[^<>]{0,200}>", "", body))
    return re.sub(r"</?table\b[^<>]{0,200}>", "\n\n", re.sub(r" ?</?t(?:head|body|r)>", "", body))


def blocks_of(body: str) -> list[Block]:
    parts = re.split(r"(<table\b|</table>)", body) if "</table>" in body else [body]
    body = "".join(
        _flattened_tables(f"<table{part}</table>") if at and parts[at - 1] == "<table" else "" if at % 2 else part
        for at, part in enumerate(parts)
    )
    blocks: list[Block] = []
    quoted = 0
    for token in _PARSER.parse("\n".join(_mended(body))):
        quoted += token.nesting if token.tag == "blockquote" else 0
        if token.type in ("inline", "fence", "code_block") and token.content.strip():
            lead = blocks[-1].text[-300:] if blocks and blocks[-1].kind == "prose" else ""
            kind: Literal["prose", "code", "quote"] = (
                "quote" if quoted else "prose" if token.type == "inline" else "code"
            )
            blocks.append(Block(kind, token.content, token.info.strip(), lead if kind == "code" else ""))
    return blocks
