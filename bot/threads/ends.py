"""The last fast and the first slow version, nightly or commit that a thread names."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from bot.threads.blocks import Block
from bot.threads.mentions import MOVING, PRODUCTS, Context, Label, Mention, lower, mentions_in
from bot.threads.references import references, sentences
from bot.threads.suspects import is_a_contrast
from runner.formats import units

Pair = tuple[str | None, str | None]
_CUES: dict[Label, re.Pattern[str]] = {
    "good": re.compile(
        r"\b(?:(?:no|not|n't|without|never) (?:\w+ ){0,3}?(?:problems?|issues?|slow\w*|regress\w*|affected"
        r"|happen\w*|present|occur\w*|reproduc\w+|see)"
        r"|fine|fast(?:er)?|good|ok(?:ay)?|work(?:s|ed|ing)|normal|unaffected|before|previous\w*|used to"
        r"|(?<!merge )base(?:line)?|old(?:er)?|as on|refer(?:ence)?"
        r"|downgrad\w+|roll\w* back|back to|pinn\w+|expected|quick|begin|start)\b"
    ),
    "bad": re.compile(
        r"\b(?:slow\w*|regress\w*|bad|after|since|affected|new(?:er)?|broken|worse|degrad\w+|drop\w*|starting|target|current|only|appears?|longer|now|end)\b"
    ),
}
_CLAUSE = re.compile(
    r"[;,(] ?(?!\s*(?:and |or )?v?\d+\.\d+(?:\.\d+)?(?:[ ,]+(?:and|or)\b|[,.]?$))|\b(?:but|while|whereas|however|yet)\b"
)
_FROM_TO = re.compile(r"\W*(?:\w+ ){0,2}?(?:to|->|→|=>|\.\.\.?)\s*(?:\w+ ){0,2}\W*")
_THAN = re.compile(
    r"\b(?:than|compar\w+ (?:to|with)|regress\w* from|vs\.?|versus|relative to|against)\W+(?:\w+ ){0,3}$"
)
_COMPARE = re.compile(r"/compare/([\w.+-]+?)\.{2,3}([\w.+-]*\w)|(?<![\w.])([0-9a-f]{7,40})\.{2,3}([0-9a-f]{7,40})\b")
_BISECT = re.compile(
    r"(?:git bisect |# )(good|bad|old|new):? \[?([0-9a-f]{7,40}|v\d[\w.]*)"
    r"|\b([0-9a-f]{7,40}) is the first bad commit|git bisect start '?(\w[\w.]*)'? '?(\w[\w.]*)"
)
_MEASURED = re.compile(rf"(?<![\w.])(\d{{1,12}}(?:\.\d+)?) ?({units.UNIT.pattern})", re.IGNORECASE)
_LABELLED_LINE = re.compile(r"^[^\n]{0,40}\b(?:good|bad) commit: [0-9a-f]{7,40}", re.IGNORECASE | re.MULTILINE)
_VERSION_LINE = re.compile(
    r"(?:^#+ *|^|(?<=install )|(?<=-q )|(?<=['\"]))(?:py)?torch(?:==|:? v?"
    r"|[ _]version['\"]?:? ['\"]?)\d[^\n,]{0,120}|^#+ *v?\d\.\d.{0,80}",
    re.IGNORECASE | re.MULTILINE,
)
_LISTED_VERSION = re.compile(r"(?im)^\W{0,4}[\w-]{2,30}`? version(?: \(GPU\?\))?: \S{1,60}")
_NOT_ON_THE_INDEX = {
    "python", "py", "cuda", "cu", "cudnn", "rocm", "ubuntu", "debian", "centos", "macos", "os", "gcc", "clang",
    "driver", "nccl", "windows", "kernel", "capability", "sm", "llama", "qwen", "gemma", "mkl", "onednn", "section",
}  # fmt: skip
_MOST_MENTIONS, _MOST_CANDIDATES = 500, 20


@dataclass(frozen=True)
class Ends:
    good: str | None = None
    bad: str | None = None
    of_torch: bool = False  # they are PyTorch's, and the thread is another project's
    mentioned: tuple[Mention, ...] = ()  # every candidate for an end, the likeliest first
    pins: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())  # of other packages that changed along with the ends

    @property
    def are_several(self) -> bool:
        """A listing of the environment names one version in several ways."""
        return len({one.name if one.is_commit else one.version.public for one in self.mentioned}) > 1


def _label(clause: str, at: int) -> Label | None:
    """By the nearest cue, where a negated one such as "not slow" outranks the word inside it."""
    good = [cue.span() for cue in _CUES["good"].finditer(clause)]
    bad = [cue.span() for cue in _CUES["bad"].finditer(clause) if not any(a <= cue.start() < b for a, b in good)]
    labelled: list[tuple[Label, list[tuple[int, int]]]] = [("good", good), ("bad", bad)]
    cues = [(min(abs(a - at), abs(b - at)), label) for label, spans in labelled for a, b in spans]
    return min(cues)[1] if cues else None


def _labelled(sentence: str, context: Context) -> list[Mention]:
    everyone = mentions_in(sentence, context)
    if not (found := [mention for mention in everyone if mention.package in (None, "torch")]):
        return []
    text = lower(sentence).replace("_", " ").replace("n’t", " no").replace("n't", " no")
    cuts = sorted({0, len(text), *(cut.start() for cut in _CLAUSE.finditer(text))})
    for one, other in itertools.pairwise(found):  # "fast on A and slow on B"
        if (joint := text.find(" and ", one.end, other.start)) >= 0 and other.start - one.end > 14:
            cuts = sorted([*cuts, joint])
    for at, mention in enumerate(found):
        start, end = next(span for span in itertools.pairwise(cuts) if span[0] <= mention.start < span[1])
        clause = text[start : mention.start] + "@" + text[mention.end : end]
        measured = _MEASURED.search(sentence[mention.end : max(end, mention.end)]) or _MEASURED.search(
            sentence[start : mention.start]
        )
        following = next((other.start for other in found[at + 1 :] if other.is_commit), None)
        measured = measured or (_MEASURED.search(sentence[mention.end : following]) if mention.is_commit else None)
        meaning = measured and units.with_unit(unit := units.canonical(measured[2]), "")
        cost = float(measured[1]) * units.dimension(unit)[1] if measured and meaning and meaning.unit != "x" else None
        cost = 1 / cost if cost and meaning and meaning.better == "higher" else cost
        label = _label(clause, mention.start - start)
        if label and _THAN.search(text[: mention.start][-60:]):  # what is slower than X makes X the fast one
            label = "bad" if re.search(r"\bfaster\b", text[: mention.start]) else "good"
        found[at] = replace(mention, label=label, cost=cost)
    for at, (one, other) in enumerate(itertools.pairwise(list(found))):
        between, lead = text[one.end : other.start], text[: one.start]
        order: tuple[Label, Label] | None = None
        if (_FROM_TO.fullmatch(between[:60]) and not _THAN.search(between[-60:])) or (
            re.search(r"between (?:\w+ ){0,2}$", lead[-40:]) and "and" in between
        ):
            order = ("bad", "good") if re.search(r"downgrad|back|revert", lead[-40:] + between) else ("good", "bad")
        elif _THAN.search(between[-60:]):
            order = ("good", "bad") if re.search(r"\bfaster\b", text[: other.start]) else ("bad", "good")
            is_just_listed = not re.search(r"\b(?:than|compar\w+|relative|from)\b", between)
            order = ("good", "bad") if is_just_listed and not one.is_commit and one.version < other.version else order
            is_plain = re.search(r"\b(?:faster|slow\w*|longer|worse|regress\w*)\b", text) and not re.search(
                r"\b(?:not?|fast|expect\w*|suppos\w+|should|wish\w*|hop\w+|why)\b|\b0\.\d+ ?x", text
            )
            if one.is_commit and other.is_commit and not is_plain and not (one.cost and other.cost):
                order, found[at : at + 2] = None, (replace(one, label=None), replace(other, label=None))
        if order and one.is_commit == other.is_commit:
            found[at : at + 2] = replace(one, label=order[0]), replace(other, label=order[1])
    # Where the wording does not tell the two of a contrast apart, their timings will.
    is_open = {mention.label for mention in found} != {"good", "bad"} and all(mention.is_commit for mention in found)
    if is_open and is_a_contrast(sentence, references(sentence, context.repo)):
        return [replace(mention, label=None) for mention in found]
    return found


def _table_rows(text: str, context: Context) -> Iterator[str]:
    """Each row as a sentence in which a cell follows its column's name. Rows about other projects are left out."""
    rows = [
        [cell.strip(" `*") for cell in line.strip().strip("|").split("|")]
        for line in text.split("\n")
        if line.count("|") > 1
    ]
    yield from [", ".join(rows[0])[:1000]] if rows else []
    for row in rows[1:200]:
        cells = [f"{head.lower()} {cell}" for head, cell in zip(rows[0], row[:30], strict=False)]
        shas = re.findall(r"\b[0-9a-f]{7,40}\b", " ".join(row))
        is_other = re.fullmatch(PRODUCTS + "|torchbench", row[0].lower()) and row[0].lower() not in context.own_names
        if not is_other and (len(shas) < 2 or len(set(shas)) > 1):
            yield (", " if shas else " ").join(cells)[:1000]


def _among_versions(mentions: list[Mention]) -> Pair:
    dates = [mention for mention in mentions if len(mention.version.release) == 1 and mention.name not in MOVING]
    mentions = dates if len({date.version for date in dates}) > 1 else [m for m in mentions if m not in dates] or dates
    by_version: dict[Version, list[Mention]] = {}
    for mention in mentions:
        by_version.setdefault(Version(mention.version.public), []).append(mention)
    ordered = [by_version[version] for version in sorted(by_version)]
    names = [
        max(reversed(same), key=lambda mention: (mention.label is not None, len(mention.text))).text for same in ordered
    ]
    if len(ordered) < 2:
        label = next((mention.label for same in ordered for mention in same if mention.label), None)
        return (names[0], None) if label == "good" else (None, names[0] if label else None)
    # The split between neighbours that most of the labels agree with; a jump in measured cost counts as two.
    votes = [sum((m.label == "bad") - (m.label == "good") for m in same[:1] + same[-3:]) for same in ordered]
    costs = [next((m.cost for m in same if m.cost), None) for same in ordered]
    signs = [(vote > 0) - (vote < 0) for vote in votes]
    known = [(at, cost) for at, cost in enumerate(costs) if cost]
    jump = max(itertools.pairwise(known), key=lambda pair: pair[1][1] / pair[0][1], default=None)
    if jump and jump[1][1] > jump[0][1] and (len(known) > 2 or set(signs) != {1, -1}):
        return names[jump[0][0]], names[jump[1][0]]
    is_reversed = 1 in signs and -1 in signs and -1 not in signs[: signs.index(1)]
    if is_reversed or not any(signs) or set(signs) in ({1}, {-1}):  # the wording leaves it open
        return None, None
    scores = list(itertools.accumulate(-sign for sign in signs[:-1]))
    split = scores.index(max(scores))
    good = next((at for at in range(split, -1, -1) if signs[at] < 0), split)
    bad = next((at for at in range(split + 1, len(signs)) if signs[at] > 0), split + 1)
    return names[good if min(signs[:bad]) < 0 else bad - 1], names[bad]


def _in_prose(blocks: Sequence[Block], context: Context) -> Iterator[Mention]:
    """A mention without a cue of its own takes that of a short line above it, such as `Before:`."""
    above: Label | None = None
    for block in blocks:
        if block.kind == "code":
            lines = _LABELLED_LINE.findall(block.text[:20_000])[:20]
            yield from (mention for line in lines for mention in _labelled(line, context) if mention.is_commit)
        elif block.kind == "prose":
            is_a_table = block.text.count("|") > 5
            text = "\n".join(line for line in block.text.split("\n") if not is_a_table or line.count("|") < 2)
            for sentence in (
                *sentences([Block("prose", text)]),
                *(_table_rows(block.text, context) if is_a_table else ()),
            ):
                found = (
                    _labelled(sentence, context)
                    if re.search(r"\d[./]\d|\d\d\d|[0-9a-f]{7}|main|master|HEAD|atest|ightly", sentence)
                    else []
                )
                yield from (
                    replace(mention, label=mention.label or above) if len(found) == 1 else mention for mention in found
                )
                above = _label(lower(sentence), 0) if not found and len(sentence) < 30 else None


def _is_a_list(labelled: Sequence[Mention]) -> bool:
    """Whether several commits in a row are called the same, as against a later remark that narrows the range."""
    return (
        any(a.label == b.label and a.text[:7] != b.text[:7] for a, b in itertools.pairwise(labelled))
        and len(labelled) > 2
    )


def _among_commits(blocks: Sequence[Block], mentions: list[Mention], suspects: Sequence[str]) -> dict[str, str]:
    """By label. What is said later is taken to be narrower."""
    named = [m for m in mentions if m.is_commit and not any(suspect.startswith(m.text[:7]) for suspect in suspects)]
    timed = sorted((mention for mention in named if mention.cost), key=lambda mention: mention.cost or 0)
    commits = {"good": timed[0].text, "bad": timed[-1].text} if len({mention.text for mention in timed}) == 2 else {}
    labelled = [mention for mention in named if mention.label and not (commits and mention.cost)]
    commits |= {mention.label: mention.text for mention in labelled if mention.label}
    if len({mention.text for mention in timed}) > 2 or _is_a_list(labelled):
        commits = {}  # only their order in the history can tell which two are neighbours
    for block in blocks:
        for link in _COMPARE.finditer(block.text if block.kind == "prose" and ".." in block.text else ""):
            commits = {"good": link[1] or link[3], "bad": link[2] or link[4]}
        for step in _BISECT.finditer(block.text if re.search("good|bad|bisect", block.text) else ""):
            commits |= (
                {"bad": step[4], "good": step[5]}
                if step[4]
                else {"good" if step[1] in ("good", "old") else "bad": step[2] or step[3]}
            )
    return commits


def _in_code(blocks: Sequence[Block], context: Context) -> list[Mention]:
    """In comments and install commands. A listing of the environment says nothing about speed."""
    lines = [line for b in blocks if b.kind == "code" for line in _VERSION_LINE.findall(b.text[:20_000])[:20]]
    said = (line for line in lines[:_MOST_MENTIONS] if not line.startswith("PyTorch version"))
    return [mention for line in said for mention in _labelled(line, context)]


def _installed(blocks: Sequence[Block], context: Context) -> list[Mention]:
    """The versions in the listings of the environment."""
    lines = (line for block in blocks for line in _LISTED_VERSION.findall(block.text[:20_000])[:6])
    return [
        m for line in itertools.islice(lines, 20) for m in mentions_in(line, context) if _is_listed(m, line, context)
    ]


def _is_listed(mention: Mention, line: str, context: Context) -> bool:
    return mention.of_torch or any(name in line.lower() for name in context.own_names if not mention.package)


def _by_wording(blocks: Sequence[Block], mentions: list[Mention], context: Context, suspects: Sequence[str]) -> Ends:
    commits = _among_commits(blocks, mentions, suspects)
    if len(commits) == 2:
        return Ends(commits["good"], commits["bad"], any(m.of_torch and m.text == commits["bad"] for m in mentions))
    for said in (mentions, mentions + _in_code(blocks, context)):
        versions = [mention for mention in said if not mention.is_commit]
        majors = {mention.version.major for mention in versions if mention.of_torch}
        for of_torch in (False, True):
            good, bad = _among_versions([m for m in versions if (m.version.major in majors) == of_torch])
            if good and bad:
                return Ends(good, bad, of_torch)
    good, bad = _among_versions([mention for mention in mentions if not mention.is_commit and not mention.of_torch])
    installed = [mention for mention in _installed(blocks, context) if "torch" in context.own_names]
    if good and installed and not commits:
        newest = max(installed, key=lambda mention: (mention.is_commit, mention.version))
        fast = next(mention for mention in mentions if mention.text == good)
        bad = newest.text if newest.is_commit or Version(newest.version.public) > fast.version else None
    return Ends(good or commits.get("good"), bad or commits.get("bad"))


def _pins(blocks: Sequence[Block], ends: Ends, context: Context) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Another package's version that stands beside one end alone, where a different one stands beside the other."""
    beside: tuple[dict[str, str], dict[str, str]] = {}, {}
    for sentence in itertools.islice(sentences(blocks), _MOST_MENTIONS) if ends.good and ends.bad else ():
        for clause in re.split(r";|\b(?:but|while|whereas|than|to)\b|->|→", sentence) if "." in sentence else ():
            found = mentions_in(clause, context)
            sides = [side for side, end in enumerate((ends.good, ends.bad)) if any(m.text == end for m in found)]
            others = (m for m in found if m.package and m.package not in _NOT_ON_THE_INDEX and m.name[0].isdigit())
            for mention in others if len(sides) == 1 and not ends.of_torch else ():
                beside[sides[0]][mention.package or ""] = mention.version.public
    names = [name for name in beside[0] if beside[1].get(name, beside[0][name]) != beside[0][name]]
    good, bad = (tuple(f"{name}=={side[name]}" for name in names) for side in beside)
    return good, bad


def ends_of(posts: Sequence[Sequence[Block]], repo: str | None, suspects: Sequence[str]) -> Ends:
    blocks = [block for post in posts for block in post if block.kind != "quote"]
    year = next(filter(None, (re.search(r"\.dev(20\d\d)\d{4}", block.text) for block in blocks)), None)
    context = Context(repo, year and year[1])
    said = list(itertools.islice((mention for post in posts for mention in _in_prose(post, context)), _MOST_MENTIONS))
    ends = _by_wording(blocks, said, context, suspects)
    everyone = [*said, *_in_code(blocks, context), *_installed(blocks, context)]
    of_torch, others = ({m.text for m in everyone if m.of_torch == wanted} for wanted in (True, False))
    if not (ends.good or ends.bad or suspects) and len(others) < 2 <= len(of_torch):
        ends = Ends(of_torch=True)
    own = [
        mention for mention in everyone if mention.of_torch == ends.of_torch or mention.text in (ends.good, ends.bad)
    ]
    own.sort(key=lambda m: (m.text not in (ends.good, ends.bad), not (m.label or m.cost)))
    once = {mention.text: mention for mention in reversed(own)}
    mentioned = tuple(once[text] for text in dict.fromkeys(mention.text for mention in own))[:_MOST_CANDIDATES]
    return replace(ends, mentioned=mentioned, pins=_pins(blocks, ends, context))
