"""The last fast and the first slow version, nightly or commit that a thread names."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from packaging.version import InvalidVersion, Version

from bot.threads.blocks import Block
from bot.threads.references import references, sentences
from runner.measure.output import units

Label = Literal["good", "bad"]
Pair = tuple[str | None, str | None]
_VERSION = re.compile(
    r"(?<![\w.+/#-])(?:(?:py)?torch-?)?(v?\d{1,2}\.\d{1,3}(?:\.\d{1,3})?(?:\.?(?:dev|rc|a|b|post)\d{1,8}){0,2}(?:\+[\w.]*\w)?)(?:\.[x*])?(?![\w%×]|\.\d)"
    r"|(?<![\w.+/#-])((?:dev)?20\d\d-?[01]\d-?[0-3]\d)(?![\w:-]| \d\d:)",
    re.IGNORECASE,
)
_PRODUCTS = (
    "python|py|cuda|cu|cudnn|rocm|ubuntu|debian|centos|macos|os|gcc|clang|driver|numpy|triton|transformers|diffusers|nccl|torchvision"
    "|torchaudio|torchao|vllm|llama|qwen|gemma|flux|onednn|mkl|windows|kernel|capability|sm|section|pytorch|torch|lightning|xformers|jax|sd|gpt"
)
_PRODUCT_BEFORE = re.compile(rf"\b({_PRODUCTS})(?:[ _-]?(?:version|nightly|release|from))*[\s:=(>]*$")
_CUES: dict[Label, re.Pattern[str]] = {
    "good": re.compile(
        r"\b(?:(?:no|not|n't|without|never) (?:\w+ ){0,3}?(?:problems?|issues?|slow\w*|regress\w*|affected|happen\w*|present|occur\w*|reproduc\w+|see)"
        r"|fine|fast(?:er)?|good|ok(?:ay)?|work(?:s|ed|ing)|normal|unaffected|before|previous\w*|used to|(?<!merge )base(?:line)?|old(?:er)?|as on|refer(?:ence)?"
        r"|downgrad\w+|roll\w* back|back to|pinn\w+|expected|quick)\b"
    ),
    "bad": re.compile(
        r"\b(?:slow\w*|regress\w*|bad|after|since|affected|new(?:er)?|broken|worse|degrad\w+|drop\w*|starting|target|current|only|appears?|longer|now)\b"
    ),
}
_CLAUSE = re.compile(r"[;,(] ?(?!\s*(?:and |or )?v?\d+\.\d+(?:\.\d+)?(?:[ ,]+(?:and|or)\b|[,.]?$))|\b(?:but|while|whereas|however|yet)\b")
_FROM_TO = re.compile(r"\W*(?:\w+ ){0,2}?(?:to|->|→|=>|\.\.\.?)\s*(?:\w+ ){0,2}\W*")
_COMPARE = re.compile(r"/compare/([\w.+-]+?)\.{2,3}([\w.+-]*\w)|(?<![\w.])([0-9a-f]{7,40})\.{2,3}([0-9a-f]{7,40})\b")
_BISECT = re.compile(r"(?:git bisect |# )(good|bad|old|new):? \[?([0-9a-f]{7,40}|v\d[\w.]*)|\b([0-9a-f]{7,40}) is the first bad commit|git bisect start '?(\w[\w.]*)'? '?(\w[\w.]*)")
_MEASURED = re.compile(rf"(?<![\w.])(\d{{1,12}}(?:\.\d+)?) ?({units.UNIT.pattern})", re.IGNORECASE)
_ALIASES = {"pytorch": {"pytorch", "torch"}, "ao": {"torchao"}, "vision": {"torchvision"}, "audio": {"torchaudio"}, "benchmark": {"pytorch", "torch"}}


@dataclass(frozen=True)
class Mention:
    text: str
    start: int
    end: int
    is_commit: bool
    label: Label | None = None
    cost: float | None = None  # what was measured on it; higher is worse

    @property
    def version(self) -> Version:
        return Version(as_version(self.text) or "0")


def as_version(written: str) -> str | None:
    """What a release, a nightly or a nightly's date is called on the index. A date is `0.devYYYYMMDD`."""
    if day := re.fullmatch(r"(?:dev|nightly[ -]?)?(20\d\d)-?([01]\d)-?([0-3]\d)", written, re.IGNORECASE):
        return f"0.dev{day[1]}{day[2]}{day[3]}"
    with contextlib.suppress(InvalidVersion):
        return str(Version(written)) if "." in written else None
    return None


def _lower(text: str) -> str:
    """Keeping every character in its place, which `str.lower` does not."""
    return re.sub("[A-Z]+", lambda capitals: capitals[0].lower(), text)


def _mentions(sentence: str, repo: str | None) -> list[Mention]:
    name = (repo or "pytorch/pytorch").rpartition("/")[2].lower()
    own, text = _ALIASES.get(name, {name}), _lower(sentence)
    found = [Mention(r.label, r.start, r.end, True) for r in references(sentence, repo) if re.fullmatch("[0-9a-f]+", r.label)]
    is_foreign, since = False, 0
    for match in _VERSION.finditer(re.sub(r"https?://\S+", lambda url: " " * len(url[0]), sentence)):
        written, before, after = match[1] or match[2], text[: match.start(match.lastindex or 0)][-40:], text[match.end() :][:30]
        product = _PRODUCT_BEFORE.search(before.rstrip("-"))
        is_foreign = product[1] not in own if product else is_foreign and match.start() - since < 8
        since = match.end()
        if match[2]:
            is_version = "nightl" in text or written.startswith("dev")
        else:
            is_plain = bool(re.fullmatch(r"\d+\.\d+", written)) and not product
            is_amount = units.UNIT.match(after.lstrip()) or re.match(r" ?(?:times|[gmk]i?b|hours?|-?b\b|[-–~] ?[\d.]+ ?[x×%ms])", after)
            is_amount = is_amount or (is_plain and re.search(r"(?:[~≈=]|about|around|roughly|takes|took|loss|ratio|speedup|of|by|is) ?$", before))
            is_amount = is_amount or ("torch" in own and not re.match(r"v?[12]\.(?:\d|1\d)(?!\d)" if is_plain else r"v?[0-3]\.", written))
            is_version = not is_amount and not re.match(r" ?(?:to|->|→|vs\.?|and) ?[\d.]+ ?(?:[mµun]?s|x|sec\w*)\b", after if is_plain else "")
        if is_version and not is_foreign and as_version(written):
            found.append(Mention(written, match.start(), match.end(), False))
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
        measured = _MEASURED.search(sentence[mention.end : max(end, mention.end)]) or _MEASURED.search(sentence[start : mention.start])
        meaning = measured and units.with_unit(unit := units.canonical(measured[2]), "")
        cost = float(measured[1]) * units.dimension(unit)[1] if measured and meaning and meaning.unit != "x" else None
        cost = 1 / cost if cost and meaning and meaning.better == "higher" else cost
        found[at] = replace(mention, label=_label(clause, mention.start - start), cost=cost)
    for at, (one, other) in enumerate(itertools.pairwise(list(found))):
        between, lead = text[one.end : other.start], text[: one.start]
        order: tuple[Label, Label] | None = None
        if _FROM_TO.fullmatch(between[:60]) or (re.search(r"between (?:\w+ ){0,2}$", lead[-40:]) and "and" in between):
            order = ("bad", "good") if re.search(r"downgrad|back", lead[-40:] + between) else ("good", "bad")
        elif re.search(r"\b(?:than|compared (?:to|with)|vs\.?|versus|relative to|against)\W+(?:\w+ ){0,3}$", between[-60:]):
            order = ("good", "bad") if re.search(r"\bfaster\b", text[: other.start]) else ("bad", "good")
            order = ("good", "bad") if not one.is_commit and not other.is_commit and one.version < other.version else order
        if order and one.is_commit == other.is_commit:
            found[at : at + 2] = replace(one, label=order[0]), replace(other, label=order[1])
    return found


def _table_rows(text: str, repo: str | None) -> Iterator[str]:
    """Each row as a sentence in which a cell follows its column's name. Rows about other projects are left out."""
    rows = [[cell.strip(" `*") for cell in line.strip().strip("|").split("|")] for line in text.split("\n") if line.count("|") > 1]
    yield from [", ".join(rows[0])[:1000]] if rows else []
    for row in rows[1:200]:
        cells = [f"{head.lower()} {cell}" for head, cell in zip(rows[0], row[:30], strict=False)]
        shas = re.findall(r"\b[0-9a-f]{7,40}\b", " ".join(row))
        is_other = re.fullmatch(_PRODUCTS + "|torchbench", row[0].lower()) and not _mentions(f"{row[0]} 2.0.0", repo)
        if not is_other and (len(shas) < 2 or len(set(shas)) > 1):
            yield (", " if shas else " ").join(cells)[:1000]


def _among_versions(mentions: list[Mention]) -> Pair:
    dates = [mention for mention in mentions if len(mention.version.release) == 1]
    mentions = dates if len({date.version for date in dates}) > 1 else [m for m in mentions if m not in dates] or dates
    by_version: dict[Version, list[Mention]] = {}
    for mention in mentions:
        by_version.setdefault(Version(mention.version.public), []).append(mention)
    ordered = [by_version[version] for version in sorted(by_version)]
    names = [max(reversed(same), key=lambda mention: (mention.label is not None, len(mention.text))).text for same in ordered]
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


def ends_of(posts: Sequence[Sequence[Block]], repo: str | None, suspects: Sequence[str]) -> Pair:
    commits: dict[Label, str] = {}
    versions: list[Mention] = []
    in_code: list[Mention] = []
    installed = None
    for block in (block for blocks in posts for block in blocks if block.kind != "quote"):
        if not re.search(r"\d", block.text):
            continue
        for step in _BISECT.finditer(block.text):
            commits |= {"bad": step[4], "good": step[5]} if step[4] else {"good" if step[1] in ("good", "old") else "bad": step[2] or step[3]}
        installed = installed or re.search(r"^PyTorch version: (\d\S+)", block.text, re.MULTILINE)
        if block.kind == "code":
            for line in re.findall(r"^(?:#+ *|.*pip3? install .*?)?(?:py)?torch(?:==| +v?| version:? )\d.{0,120}|^#+ *v?\d\.\d.{0,80}", block.text[:20_000], re.I | re.M)[:20]:
                in_code += [] if line.startswith("PyTorch version") else [m for m in _labelled(line, repo) if not m.is_commit]
            continue
        for link in _COMPARE.finditer(block.text):
            commits = {"good": link[1] or link[3], "bad": link[2] or link[4]}
        is_table = block.text.count("|") > 5
        for sentence in _table_rows(block.text, repo) if is_table else sentences([block]):
            for mention in _labelled(sentence, repo) if re.search(r"\d\.\d|\d\d\d|[0-9a-f]{7}", sentence) else ():
                if not mention.is_commit:
                    versions.append(mention)
                elif mention.label and not any(suspect.startswith(mention.text[:7]) for suspect in suspects):
                    commits[mention.label] = mention.text
    if len(commits) == 2:
        return commits["good"], commits["bad"]
    good, bad = _among_versions(versions[:500])
    if not (good and bad) and len({mention.version for mention in versions[:500] + in_code[:500]}) > 1:
        good, bad = _among_versions(versions[:500] + in_code[:500])
    if good and not bad and installed and as_version(installed[1]) and Version(Version(installed[1]).public) > Version(as_version(good) or "0"):
        bad = installed[1]
    return (good, bad) if good and bad else (good or commits.get("good"), bad or commits.get("bad"))
