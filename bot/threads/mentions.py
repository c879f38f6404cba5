"""The revisions that one sentence mentions: releases, nightlies, dates, commits, and names such as `main`."""

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from packaging.version import InvalidVersion, Version

from bot.threads.references import references
from runner.formats import units

Label = Literal["good", "bad"]
_VERSION = re.compile(
    r"(?<![\w.+/#-])(?:(?:py)?torch-?)?(v?\d{1,2}\.\d{1,3}(?:\.\d{1,3})?(?:\.?(?:dev|rc|a|b|post)\d{1,8}){0,2}(?:\+[\w.]*\w|-(?:cu|rocm|cpu)\d*(?:\.\d+)?)?)(?:\.[x*])?(?![\w%×]|\.\d)"
    r"|(?<![\w.+/#-])((?:dev)?20\d\d-?[01]\d-?[0-3]\d)(?![\w:-]| \d\d:)",
    re.IGNORECASE,
)
PRODUCTS = (
    "python|py|cuda|cu|cudnn|rocm|ubuntu|debian|centos|macos|os|gcc|clang|driver|numpy|triton|transformers|diffusers|nccl|torchvision"
    "|torchaudio|torchao|vllm|llama|qwen|gemma|flux|onednn|mkl|windows|kernel|capability|sm|section|pytorch|torch|lightning|xformers|jax|sd|gpt"
)
_AFTER_A_PRODUCT = r"`?(?:[ _-]?(?:version|nightly|release|from|commit))*(?: \(gpu\?\))?[\s:=(<>'\"`]*$"
_ALIASES = {"pytorch": {"pytorch", "torch"}, "ao": {"torchao"}, "vision": {"torchvision"}, "audio": {"torchaudio"}}
# Names that move, and where they stand among the versions.
MOVING = {"latest": "9997", "nightly": "9998", "main": "9999", "master": "9999", "head": "9999"}
_MOVING = re.compile(
    r"(?:^\W*|[,;(|] *|\b(?:on|in|from|to|of|than|with|and|vs\.?|but|while"
    r"|latest|current|the(?= latest| nightly| main branch)) )"
    r"`?(?:(?:py)?torch )?(main|master|HEAD|(?:[Ll]atest|[Nn]ightly)(?! main| master| nightly))"
    r"`?(?= (?:branch|release|version|builds?|stable)\b|[.,:;)|!?]*$|[.,:;)|] | [(|=~\d-]"
    r"| (?:is|was|takes|has|and|but|at|vs|now|got|it|I|we|the|than|gives|runs|to|too)\b)"
)
_MONTH_AND_DAY = re.compile(r"(?<![\w./-])((?:0[1-9]|1[0-2])/?(?:[0-2]\d|3[01]))(?![\w/]|\.\d)")
_MOST_IN_A_SENTENCE = 12


@dataclass(frozen=True)
class Context:
    repo: str | None
    year: str | None = None  # of the nightlies that the thread names in full

    @property
    def own_names(self) -> set[str]:
        name = (self.repo or "pytorch/pytorch").rpartition("/")[2].lower()
        return _ALIASES.get(name, {name})


@dataclass(frozen=True)
class Mention:
    text: str  # as it is written
    name: str  # as git or the index knows it
    start: int
    end: int
    is_commit: bool = False
    package: str | None = None  # where it is another than the thread's own
    label: Label | None = None
    cost: float | None = None  # what was measured on it; higher is worse

    @property
    def of_torch(self) -> bool:
        return self.package == "torch"

    @functools.cached_property
    def version(self) -> Version:
        if self.name.startswith("<"):
            return Version(f"{Version(self.name[1:]).base_version}.dev0")
        return Version(MOVING.get(self.name) or as_version(self.name) or "0")


def as_version(written: str) -> str | None:
    """What a release, a nightly or a nightly's date is called on the index. A date is `0.devYYYYMMDD`."""
    if day := re.fullmatch(r"(?:dev|nightly[ -]?)?(20\d\d)-?([01]\d)-?([0-3]\d)", written, re.IGNORECASE):
        return f"0.dev{day[1]}{day[2]}{day[3]}"
    with contextlib.suppress(InvalidVersion):
        return str(Version(re.sub("-(?=cu|rocm|cpu)", "+", written))) if "." in written else None
    return None


def built_from(written: str) -> str | None:
    """The commit in the version of a source build, such as `2.15.0a0+git1a2b3c4`. No index has a wheel of that name."""
    return match[1] if (match := re.fullmatch(r"v?\d[\w.]*\+(?:git\.?|g)([0-9a-f]{7,40})(?:\.\w+)?", written)) else None


def lower(text: str) -> str:
    """Keeping every character in its place, which `str.lower` does not."""
    return re.sub("[A-Z]+", lambda capitals: capitals[0].lower(), text)


def _package_before(text: str, at: int, context: Context) -> str | None:
    """The package that is named just before this place, if any."""
    before, names = text[:at][-50:], "|".join([*map(re.escape, context.own_names), PRODUCTS])
    named = re.search(rf"\b({names}){_AFTER_A_PRODUCT}", before.rstrip("-")) or re.search(r"([a-z][\w-]+)==$", before)
    return named and ("torch" if named[1] == "pytorch" else named[1])


def _is_an_amount(written: str, before: str, after: str, context: Context, *, is_named: bool) -> bool:
    is_plain = bool(re.fullmatch(r"\d+\.\d+", written)) and not is_named
    has_unit = written.count(".") == 1 and units.UNIT.match(after.lstrip())
    if has_unit or re.match(r" ?(?:times|[gmk]i?b|hours?|-?b\b|[-–~] ?[\d.]+ ?[x×%ms])", after):
        return True
    if is_plain and (
        re.search(
            r"(?:[~≈=]|\d->|\b(?:about|around|roughly|takes|took|loss|ratio|speedup|time|of|by|is|gets?)) ?$", before
        )
        or re.match(r" ?(?:to|->|→|vs\.?|and) ?[\d.]+ ?(?:[mµun]?s|x|sec\w*|\w+/s|tps)\b", after)
        or (
            units.of_label(re.split(r"[,;|.]|\d", before)[-1][-25:]) is not None
            and not re.search(r"\b(?:in|on|since|with|than|from|to) $", before)
        )
    ):
        return True
    is_like_torchs = re.match(r"v?[12]\.(?:\d|1\d)(?!\d)" if is_plain else r"v?[0-3]\.1?\d(?!\d)", written)
    return (
        "torch" in context.own_names and not is_named and (context.repo is not None or is_plain) and not is_like_torchs
    )


def _versions(sentence: str, context: Context) -> Iterator[Mention]:
    """A package's name also holds for a version that follows closely, as in `torch 2.1 and 2.2`."""
    text, owner, since = lower(sentence), None, 0
    for match in _VERSION.finditer(re.sub(r"https?://\S+", lambda url: " " * len(url[0]), sentence)):
        written, at = match[1] or match[2], match.start(match.lastindex or 0)
        before, named = text[:at][-40:], _package_before(text, at, context)
        owner, since = named or (owner if match.start() - since < 8 else None), match.end()
        package = None if owner in context.own_names else owner
        if sha := built_from(written):
            yield Mention(written, sha, match.start(), match.end(), True, package)
        elif not as_version(written):
            continue
        elif match[2]:
            if "nightl" in text or written.startswith("dev") or re.search(r"\b(?:main|master|commit|as of)\b", text):
                yield Mention(written, written, match.start(), match.end(), False, package)
        elif not _is_an_amount(written, before, text[match.end() :][:30], context, is_named=bool(named)):
            name = f"<{written.lstrip('v')}" if re.search(r"(?<![<-])< ?$", before) else written
            yield Mention(name, name, match.start(), match.end(), False, package)


def _days(sentence: str, context: Context) -> Iterator[Mention]:
    """A nightly by its month and day alone, as in `torch 0412` or `06/17`."""
    for match in _MONTH_AND_DAY.finditer(sentence) if context.year else ():
        package = _package_before(lower(sentence), match.start(), context)
        if "/" in match[1] or package == "torch" or "nightl" in lower(sentence):
            name, package = (
                f"{context.year}{match[1].replace('/', '')}",
                None if package in context.own_names else package,
            )
            yield Mention(match[1], name, match.start(), match.end(), False, package)


def _commits(sentence: str, context: Context) -> Iterator[Mention]:
    for found in references(sentence, context.repo):
        if re.fullmatch("[0-9a-f]+", found.label):
            is_torchs = _package_before(lower(sentence), found.start, context) == "torch" not in context.own_names
            yield Mention(found.label, found.label, found.start, found.end, True, "torch" if is_torchs else None)


def mentions_in(sentence: str, context: Context) -> list[Mention]:
    """A name such as `latest` counts only where no revision stands beside it to say what it means."""
    found = [*_versions(sentence, context), *_days(sentence, context)]
    found += [one for one in _commits(sentence, context) if not any(m.start <= one.start < m.end for m in found)]
    for match in _MOVING.finditer(sentence):
        start, end = match.span(1)
        is_spelled_out = any(
            re.fullmatch(r"\W*(?:(?:release|version|build|is|at|commit|branch)\W+)*", sentence[end : m.start])
            and not re.search(r"[;.]|, ?$", sentence[end : m.start])
            for m in found
            if m.start >= end
        )
        is_an_aside = any(re.fullmatch(r" ?\(?", sentence[m.end : start]) for m in found if m.end <= start)
        package = _package_before(lower(sentence), start, context)
        if not (is_spelled_out or is_an_aside):
            found.append(
                Mention(
                    match[1], match[1].lower(), start, end, False, None if package in context.own_names else package
                )
            )
    return sorted(found, key=lambda mention: mention.start)[:_MOST_IN_A_SENTENCE]
