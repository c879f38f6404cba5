"""Sentences, and the PRs and commits that they mention."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.threads.blocks import Block

SHA = r"(?<![\w+/.=@-])(?=[a-f]*\d)(?=\d*[a-f])(?!\d+e\d{1,2}\b)[0-9a-f]{7,40}(?![\w/-]|\.\w)"
_REFERENCE = re.compile(
    r"https?://[\w.:-]+/(?P<repo>[\w.-]+/[\w.-]+)/(?:(?:pull/\d+/)?commits?/(?P<commit>[0-9a-f]{7,40})|pull/(?P<pull>\d{1,9}))[^\s)>\]]*+"
    r"|https?://\S++"
    r"|(?<![\w/&.-])(?P<other>[\w.-]{1,60}/[\w.-]{1,100})?(?:#(?P<number>\d{1,9})\b|@(?P<at>[0-9a-f]{7,40})\b)"
    r"|\b(?:PR|[Pp]ull [Rr]equest) ?(?P<spelled>\d{2,9})\b"
    rf"|(?P<sha>{SHA})|(?<=ommit )(?P<plain>[0-9a-f]{{7,40}})\b"
)
_ENVIRONMENT = re.compile(
    r"(?:Is |CUDA |ROCM |GCC |Clang |CMake |Libc |Nvidia |cuDNN |HIP |MIOpen |Python "
    r"|PyTorch )[\w ]{0,30}(?:version|build|platform|PyTorch):"
    r"|(?:OS|Kernel|Flags|Vulnerability [\w ]+|Model name):|cc:? @|\S+ {3,}\d\S+ {3,}\S+"
)
_END = re.compile(r"(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)[.!?] +")
_LONGEST_SENTENCE = 1000


@dataclass(frozen=True)
class Reference:
    label: str  # `#N`, `owner/name#N`, a SHA as written, or `owner/name@SHA`
    start: int
    end: int


def sentences(blocks: Sequence[Block], kinds: tuple[str, ...] = ("prose",)) -> Iterator[str]:
    """Without markup, and without the lines of an environment's description."""
    for block in blocks:
        if block.kind in kinds:
            text = re.sub(r"\[([^\[\]\n]{0,300})\]\((https?://[^\s()]{1,500})\)", _link, block.text)
            text = re.sub(r"(?<=[a-z,]) *\n(?=[a-z#`])(?![\w ]{1,20}:)", " ", re.sub(r"~~[^~]{1,500}~~|[`*]", "", text))
            for line in text.split("\n"):
                if not _ENVIRONMENT.match(line) and "[pip3] " not in line and "[conda] " not in line:
                    yield from (part[:_LONGEST_SENTENCE] for part in _END.split(line) if not _ENVIRONMENT.match(part))


def _link(link: re.Match[str]) -> str:
    """A link to a PR or a commit stands for it, and any other for its words."""
    return link[2] if re.search(r"/(pull|commit|compare)/", link[2]) else link[1]


def references(sentence: str, repo: str | None) -> list[Reference]:
    found = []
    for match in _REFERENCE.finditer(sentence):
        where = match["repo"] or match["other"] or ""
        where = "" if where.lower() == (repo or "").lower() else where
        if number := match["pull"] or match["number"] or match["spelled"]:
            is_ordinal = re.search(
                r"\b(the|step|iteration|run|gpu|rank|case|option|example|line|issue|bug) $",
                sentence[: match.start()][-12:].lower(),
            )
            if not (is_ordinal and match["number"] and (len(number) < 3 or is_ordinal[1] != "the")):
                found.append(Reference(f"{where}#{number}", *match.span()))
        elif sha := match["commit"] or match["at"] or match["sha"] or match["plain"]:
            found.append(Reference(f"{where}@{sha}" if where and repo else sha, *match.span()))
    return found


def same(one: str, other: str) -> bool:
    return one == other or ("#" not in one + other and (one.startswith(other) or other.startswith(one)))
