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
_IN_DOUBT = re.compile(r"\b(?:not?|fast|expect\w*|suppos\w+|should|wish\w*|hop\w+|why)\b|\b0\.\d+ ?x")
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


def _clauses(text: str, found: Sequence[Mention]) -> list[tuple[int, int]]:
    cuts = sorted({0, len(text), *(cut.start() for cut in _CLAUSE.finditer(text))})
    for one, other in itertools.pairwise(found):  # "fast on A and slow on B"
        if (joint := text.find(" and ", one.end, other.start)) >= 0 and other.start - one.end > 14:
            cuts = sorted([*cuts, joint])
    return list(itertools.pairwise(cuts))


def _cost_in(*texts: str) -> float | None:
    """Of the first figure with a unit."""
    if not (measured := next(filter(None, map(_MEASURED.search, texts)), None)):
        return None
    meaning = units.with_unit(unit := units.canonical(measured[2]), "")
    if not meaning or meaning.unit == "x":
        return None
    cost = float(measured[1]) * units.dimension(unit)[1]
    return 1 / cost if cost and meaning.better == "higher" else cost


def _by_its_clause(
    mention: Mention, later: Sequence[Mention], sentence: str, text: str, span: tuple[int, int]
) -> Mention:
    (start, end), following = span, next((other.start for other in later if other.is_commit), None)
    beyond = sentence[mention.end : following] if mention.is_commit else ""
    cost = _cost_in(sentence[mention.end : max(end, mention.end)], sentence[start : mention.start], beyond)
    label = _label(text[start : mention.start] + "@" + text[mention.end : end], mention.start - start)
    if label and _THAN.search(text[: mention.start][-60:]):  # what is slower than X makes X the fast one
        label = "bad" if re.search(r"\bfaster\b", text[: mention.start]) else "good"
    return replace(mention, label=label, cost=cost)


def _compared(one: Mention, other: Mention, text: str) -> tuple[Label | None, Label | None]:
    """The labels in "A is slower than B". Two commits get none unless the sentence is plain."""
    is_plain = re.search(r"\b(?:faster|slow\w*|longer|worse|regress\w*)\b", text) and not _IN_DOUBT.search(text)
    if one.is_commit and not is_plain and not (one.cost and other.cost):
        return None, None
    is_just_listed = not re.search(r"\b(?:than|compar\w+|relative|from)\b", text[one.end : other.start])
    is_rising = is_just_listed and not one.is_commit and one.version < other.version
    return ("good", "bad") if is_rising or re.search(r"\bfaster\b", text[: other.start]) else ("bad", "good")


def _related(one: Mention, other: Mention, text: str) -> tuple[Label | None, Label | None] | None:
    """The labels that the words between two neighbours give them, if those relate the two."""
    between, lead = text[one.end : other.start], text[: one.start][-40:]
    is_a_comparison = _THAN.search(between[-60:])
    is_a_range = re.search(r"between (?:\w+ ){0,2}$", lead) and "and" in between
    if one.is_commit != other.is_commit:
        return None
    if is_a_range or (_FROM_TO.fullmatch(between[:60]) and not is_a_comparison):
        return ("bad", "good") if re.search(r"downgrad|back|revert", lead + between) else ("good", "bad")
    return _compared(one, other, text) if is_a_comparison else None


def _labelled(sentence: str, context: Context) -> list[Mention]:
    if not (found := [mention for mention in mentions_in(sentence, context) if mention.package in (None, "torch")]):
        return []
    text = lower(sentence).replace("_", " ").replace("n’t", " no").replace("n't", " no")
    clauses = _clauses(text, found)
    for at, mention in enumerate(found):
        span = next(span for span in clauses if span[0] <= mention.start < span[1])
        found[at] = _by_its_clause(mention, found[at + 1 :], sentence, text, span)
    for at, (one, other) in enumerate(itertools.pairwise(list(found))):
        if labels := _related(one, other, text):
            found[at : at + 2] = replace(one, label=labels[0]), replace(other, label=labels[1])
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


def _by_version(mentions: list[Mention]) -> list[list[Mention]]:
    """Oldest first. The dates of nightlies and the numbers of releases cannot be ordered together."""
    dates = [mention for mention in mentions if len(mention.version.release) == 1 and mention.name not in MOVING]
    mentions = dates if len({date.version for date in dates}) > 1 else [m for m in mentions if m not in dates] or dates
    found: dict[Version, list[Mention]] = {}
    for mention in mentions:
        found.setdefault(Version(mention.version.public), []).append(mention)
    return [found[version] for version in sorted(found)]


def _split_by_costs(ordered: Sequence[Sequence[Mention]], signs: Sequence[int]) -> tuple[int, int] | None:
    """At the steepest rise. Two figures alone do not outweigh labels on both."""
    costs = (next((m.cost for m in same if m.cost), None) for same in ordered)
    known = [(at, cost) for at, cost in enumerate(costs) if cost]
    jump = max(itertools.pairwise(known), key=lambda pair: pair[1][1] / pair[0][1], default=None)
    is_telling = len(known) > 2 or set(signs) != {1, -1}
    return (jump[0][0], jump[1][0]) if jump and jump[1][1] > jump[0][1] and is_telling else None


def _split_by_labels(signs: Sequence[int]) -> tuple[int, int] | None:
    """Between the neighbours that most of the labels agree with. None where the wording leaves it open."""
    is_reversed = 1 in signs and -1 in signs and -1 not in signs[: signs.index(1)]
    if is_reversed or len(set(signs)) == 1:
        return None
    scores = list(itertools.accumulate(-sign for sign in signs[:-1]))
    split = scores.index(max(scores))
    good = next((at for at in range(split, -1, -1) if signs[at] < 0), split)
    bad = next((at for at in range(split + 1, len(signs)) if signs[at] > 0), split + 1)
    return good if min(signs[:bad]) < 0 else bad - 1, bad


def _among_versions(mentions: list[Mention]) -> Pair:
    ordered = _by_version(mentions)
    names = [max(reversed(same), key=lambda one: (one.label is not None, len(one.text))).text for same in ordered]
    if len(ordered) < 2:
        label = next((mention.label for same in ordered for mention in same if mention.label), None)
        return (names[0], None) if label == "good" else (None, names[0] if label else None)
    votes = [sum((m.label == "bad") - (m.label == "good") for m in same[:1] + same[-3:]) for same in ordered]
    signs = [(vote > 0) - (vote < 0) for vote in votes]
    split = _split_by_costs(ordered, signs) or _split_by_labels(signs)
    return (names[split[0]], names[split[1]]) if split else (None, None)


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
