"""The last fast and the first slow version, nightly or commit that a thread names."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from packaging.version import InvalidVersion, Version

from bot.threads.blocks import Block
from bot.threads.references import references, sentences
from runner.formats import units

Label = Literal["good", "bad"]
Pair = tuple[str | None, str | None]
_VERSION = re.compile(
    r"(?<![\w.+/#-])(?:(?:py)?torch-?)?(v?\d{1,2}\.\d{1,3}(?:\.\d{1,3})?(?:\.?(?:dev|rc|a|b|post)\d{1,8}){0,2}(?:\+[\w.]*\w|-(?:cu|rocm|cpu)\d*(?:\.\d+)?)?)(?:\.[x*])?(?![\w%×]|\.\d)"
    r"|(?<![\w.+/#-])((?:dev)?20\d\d-?[01]\d-?[0-3]\d)(?![\w:-]| \d\d:)",
    re.IGNORECASE,
)
_PRODUCTS = (
    "python|py|cuda|cu|cudnn|rocm|ubuntu|debian|centos|macos|os|gcc|clang|driver|numpy|triton|transformers|diffusers|nccl|torchvision"
    "|torchaudio|torchao|vllm|llama|qwen|gemma|flux|onednn|mkl|windows|kernel|capability|sm|section|pytorch|torch|lightning|xformers|jax|sd|gpt"
)
_PRODUCT_BEFORE = re.compile(rf"\b({_PRODUCTS})(?:[ _-]?(?:version|nightly|release|from|commit))*[\s:=(>'\"]*$")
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
_COMPARE = re.compile(r"/compare/([\w.+-]+?)\.{2,3}([\w.+-]*\w)|(?<![\w.])([0-9a-f]{7,40})\.{2,3}([0-9a-f]{7,40})\b")
_BISECT = re.compile(
    r"(?:git bisect |# )(good|bad|old|new):? \[?([0-9a-f]{7,40}|v\d[\w.]*)"
    r"|\b([0-9a-f]{7,40}) is the first bad commit|git bisect start '?(\w[\w.]*)'? '?(\w[\w.]*)"
)
_MEASURED = re.compile(rf"(?<![\w.])(\d{{1,12}}(?:\.\d+)?) ?({units.UNIT.pattern})", re.IGNORECASE)
_ALIASES = {"pytorch": {"pytorch", "torch"}, "ao": {"torchao"}, "vision": {"torchvision"}, "audio": {"torchaudio"}}
_LABELLED_LINE = re.compile(r"^[^\n]{0,40}\b(?:good|bad) commit: [0-9a-f]{7,40}", re.IGNORECASE | re.MULTILINE)
_VERSION_LINE = re.compile(
    r"(?:^#+ *|^|(?<=install )|(?<=-q )|(?<=['\"]))(?:py)?torch(?:==|:? v?"
    r"|[ _]version['\"]?:? ['\"]?)\d[^\n,]{0,120}|^#+ *v?\d\.\d.{0,80}",
    re.IGNORECASE | re.MULTILINE,
)
_MOST_MENTIONS = 500


@dataclass(frozen=True)
class Ends:
    good: str | None = None
    bad: str | None = None
    of_torch: bool = False  # they are PyTorch's, and the thread is another project's


@dataclass(frozen=True)
class Mention:
    text: str
    start: int
    end: int
    is_commit: bool
    label: Label | None = None
    cost: float | None = None  # what was measured on it; higher is worse
    of_torch: bool = False  # PyTorch's, in a thread of another project

    @functools.cached_property
    def version(self) -> Version:
        return Version(as_version(self.text) or "0")


def as_version(written: str) -> str | None:
    """What a release, a nightly or a nightly's date is called on the index. A date is `0.devYYYYMMDD`."""
    if day := re.fullmatch(r"(?:dev|nightly[ -]?)?(20\d\d)-?([01]\d)-?([0-3]\d)", written, re.IGNORECASE):
        return f"0.dev{day[1]}{day[2]}{day[3]}"
    with contextlib.suppress(InvalidVersion):
        return str(Version(re.sub("-(?=cu|rocm|cpu)", "+", written))) if "." in written else None
    return None


def _lower(text: str) -> str:
    """Keeping every character in its place, which `str.lower` does not."""
    return re.sub("[A-Z]+", lambda capitals: capitals[0].lower(), text)


def _mentions(sentence: str, repo: str | None) -> list[Mention]:
    name = (repo or "pytorch/pytorch").rpartition("/")[2].lower()
    own, text = _ALIASES.get(name, {name}), _lower(sentence)
    found = [
        Mention(r.label, r.start, r.end, True) for r in references(sentence, repo) if re.fullmatch("[0-9a-f]+", r.label)
    ]
    found = [
        replace(m, of_torch="torch" not in own and bool(re.search(r"\b(py)?torch commit\W*$", text[: m.start])))
        for m in found
    ]
    owner, since = None, 0
    for match in _VERSION.finditer(re.sub(r"https?://\S+", lambda url: " " * len(url[0]), sentence)):
        written, before, after = (
            match[1] or match[2],
            text[: match.start(match.lastindex or 0)][-40:],
            text[match.end() :][:30],
        )
        product = _PRODUCT_BEFORE.search(before.rstrip("-"))
        owner = product[1] if product else owner if match.start() - since < 8 else None
        of_torch = owner in ("torch", "pytorch") and owner not in own
        since = match.end()
        if match[2]:
            is_version = "nightl" in text or written.startswith("dev")
        else:
            is_plain = bool(re.fullmatch(r"\d+\.\d+", written)) and not product
            is_amount: object = (written.count(".") == 1 and units.UNIT.match(after.lstrip())) or re.match(
                r" ?(?:times|[gmk]i?b|hours?|-?b\b|[-–~] ?[\d.]+ ?[x×%ms])", after
            )
            is_amount = is_amount or (
                is_plain
                and re.search(
                    r"(?:[~≈=]|\d->|\b(?:about|around|roughly|takes|took|loss|ratio|speedup|time|of|by|is)) ?$", before
                )
            )
            is_amount = is_amount or (
                "torch" in own
                and (repo is not None or is_plain)
                and not re.match(r"v?[12]\.(?:\d|1\d)(?!\d)" if is_plain else r"v?[0-3]\.1?\d(?!\d)", written)
            )
            is_version = not is_amount and not re.match(
                r" ?(?:to|->|→|vs\.?|and) ?[\d.]+ ?(?:[mµun]?s|x|sec\w*)\b", after if is_plain else ""
            )
        if is_version and (owner is None or owner in own or of_torch) and as_version(written):
            found.append(Mention(written, match.start(), match.end(), False, of_torch=of_torch))
    return sorted(found, key=lambda mention: mention.start)[:12]


def _label(clause: str, at: int) -> Label | None:
    """By the nearest cue, where a negated one such as "not slow" outranks the word inside it."""
    good = [cue.span() for cue in _CUES["good"].finditer(clause)]
    bad = [cue.span() for cue in _CUES["bad"].finditer(clause) if not any(a <= cue.start() < b for a, b in good)]
    labelled: list[tuple[Label, list[tuple[int, int]]]] = [("good", good), ("bad", bad)]
    cues = [(min(abs(a - at), abs(b - at)), label) for label, spans in labelled for a, b in spans]
    return min(cues)[1] if cues else None


def _labelled(sentence: str, repo: str | None) -> list[Mention]:
    if not (found := _mentions(sentence, repo)):
        return []
    text = _lower(sentence).replace("_", " ").replace("n’t", " no").replace("n't", " no")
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
        following = found[at + 1].start if at + 1 < len(found) else None
        measured = measured or (_MEASURED.search(sentence[mention.end : following]) if mention.is_commit else None)
        meaning = measured and units.with_unit(unit := units.canonical(measured[2]), "")
        cost = float(measured[1]) * units.dimension(unit)[1] if measured and meaning and meaning.unit != "x" else None
        cost = 1 / cost if cost and meaning and meaning.better == "higher" else cost
        found[at] = replace(mention, label=_label(clause, mention.start - start), cost=cost)
    for at, (one, other) in enumerate(itertools.pairwise(list(found))):
        between, lead = text[one.end : other.start], text[: one.start]
        order: tuple[Label, Label] | None = None
        if _FROM_TO.fullmatch(between[:60]) or (re.search(r"between (?:\w+ ){0,2}$", lead[-40:]) and "and" in between):
            order = ("bad", "good") if re.search(r"downgrad|back", lead[-40:] + between) else ("good", "bad")
        elif re.search(
            r"\b(?:than|compared (?:to|with)|vs\.?|versus|relative to|against)\W+(?:\w+ ){0,3}$", between[-60:]
        ):
            order = ("good", "bad") if re.search(r"\bfaster\b", text[: other.start]) else ("bad", "good")
            order = (
                ("good", "bad") if not one.is_commit and not other.is_commit and one.version < other.version else order
            )
        if order and one.is_commit == other.is_commit:
            found[at : at + 2] = replace(one, label=order[0]), replace(other, label=order[1])
    return found


def _table_rows(text: str, repo: str | None) -> Iterator[str]:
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
        is_other = re.fullmatch(_PRODUCTS + "|torchbench", row[0].lower()) and all(
            m.of_torch for m in _mentions(f"{row[0]} 2.0.0", repo)
        )
        if not is_other and (len(shas) < 2 or len(set(shas)) > 1):
            yield (", " if shas else " ").join(cells)[:1000]


def _among_versions(mentions: list[Mention]) -> Pair:
    dates = [mention for mention in mentions if len(mention.version.release) == 1]
    mentions = (
        dates
        if len({date.version for date in dates}) > 1
        else [m for m in mentions if len(m.version.release) > 1] or dates
    )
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
    if jump and jump[1][1] > jump[0][1] and (len(known) > 2 or not any(signs)):
        return names[jump[0][0]], names[jump[1][0]]
    scores = list(itertools.accumulate(-sign for sign in signs[:-1]))
    split = scores.index(max(scores))
    good = next((at for at in range(split, -1, -1) if signs[at] < 0), split)
    bad = next((at for at in range(split + 1, len(signs)) if signs[at] > 0), split + 1)
    return names[good if min(signs[:bad]) < 0 else bad - 1], names[bad]


def _in_prose(blocks: Sequence[Block], repo: str | None) -> Iterator[Mention]:
    """A mention without a cue of its own takes that of a short line above it, such as `Before:`."""
    above: Label | None = None
    for block in blocks:
        if block.kind == "code":
            lines = _LABELLED_LINE.findall(block.text[:20_000])[:20]
            yield from (mention for line in lines for mention in _labelled(line, repo) if mention.is_commit)
        elif block.kind == "prose":
            for sentence in _table_rows(block.text, repo) if block.text.count("|") > 5 else sentences([block]):
                found = _labelled(sentence, repo) if re.search(r"\d\.\d|\d\d\d|[0-9a-f]{7}", sentence) else []
                yield from (
                    replace(mention, label=mention.label or above) if len(found) == 1 else mention for mention in found
                )
                above = _label(_lower(sentence), 0) if not found and len(sentence) < 25 else None


def _among_commits(blocks: Sequence[Block], mentions: list[Mention], suspects: Sequence[str]) -> dict[str, str]:
    """By label. What is said later is taken to be narrower."""
    named = [m for m in mentions if m.is_commit and not any(suspect.startswith(m.text[:7]) for suspect in suspects)]
    timed = sorted((mention for mention in named if mention.cost), key=lambda mention: mention.cost or 0)
    commits = {"good": timed[0].text, "bad": timed[-1].text} if len({mention.text for mention in timed}) == 2 else {}
    commits |= {mention.label: mention.text for mention in named if mention.label and not (commits and mention.cost)}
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


def ends_of(posts: Sequence[Sequence[Block]], repo: str | None, suspects: Sequence[str]) -> Ends:
    blocks = [block for post in posts for block in post if block.kind != "quote"]
    mentions = list(itertools.islice((mention for post in posts for mention in _in_prose(post, repo)), _MOST_MENTIONS))
    commits = _among_commits(blocks, mentions, suspects)
    if len(commits) == 2:
        return Ends(commits["good"], commits["bad"], any(m.of_torch and m.text == commits["bad"] for m in mentions))
    lines = [
        line for block in blocks if block.kind == "code" for line in _VERSION_LINE.findall(block.text[:20_000])[:20]
    ]
    in_code = [
        mention
        for line in lines[:_MOST_MENTIONS]
        if not line.startswith("PyTorch version")
        for mention in _labelled(line, repo)
    ]
    for said in (mentions, mentions + in_code):
        versions = [mention for mention in said if not mention.is_commit]
        majors = {mention.version.major for mention in versions if mention.of_torch}
        for of_torch in (False, True):
            good, bad = _among_versions([m for m in versions if (m.version.major in majors) == of_torch])
            if good and bad:
                return Ends(good, bad, of_torch)
    good, bad = _among_versions([mention for mention in mentions if not mention.is_commit and not mention.of_torch])
    installed = next(
        filter(None, (re.search(r"^PyTorch version: (\d+\.\d\S*)", block.text, re.MULTILINE) for block in blocks)), None
    )
    if good and installed and (version := as_version(installed[1])) and (repo or "/pytorch").endswith("/pytorch"):
        bad = installed[1] if Version(Version(version).public) > Version(as_version(good) or "0") else None
    return Ends(good or commits.get("good"), bad or commits.get("bad"))
