"""Labelled lines. A line is studied with its digits masked, so that a million like it cost one study."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from runner.formats import units
from runner.formats.units import COUNTER, JUNK, PARAMETER, UNIT, Meaning, plain
from runner.metrics.readings import NUMBER, SPACED_NUMBER

Spans = tuple[slice, ...]
_LOG_PREFIX = re.compile(
    r"(?:\s*(?:\[[^\]]{0,60}0[:-]00[^\]]{0,40}\]|\[(?:rank ?|default)?0+\]|\[[a-z_]+\](?= *\[?0000)"
    r"|0000[-/]00[-/]00T?|00-00"
    r"|00:00:00(?:[.,]0+)?Z?|WARNING:[\w.]+:"
    r"|\[?(?:INFO|DEBUG)\]?(?::[\w.]+:)?|[\w.]+ +[-|] +(?=INFO|DEBUG)|\[?[\w./]+\.py:0+\]?"
    r"|I0000 [0:.]+ +0+|\([\w ]+ pid=0+\)|[-:|#*>]))*\s*"
)
_NOISE = re.compile(
    r"^(?:\[rank0+\]: ?)?[WEV]0000 00:00|Warning:|\bWARN(?!ING:[\w.]+:\w)"
    r"|^\s*(?:File \"|Traceback|Range \(min|Ran 0+ test|0+ measurements?, 0+ runs"
    r"|AUTOTUNE |benchmark: [0.]+ \(defaults)"
    r"|\b0+ (?:passed|failed|skipped)\b|^\s*(?:triton_\w+|b?mm|addmm|bias_addmm) 0+\.0+ ms 0+\.0%|AUTOTUNE benchmarking"
)
_PROGRESS_BAR = re.compile(r".{0,200}?(?:0%\||0it \[|\| *0+/0+ \[)[^\]]{0,400}(?:\]|$)")
_NUMBER = re.compile(rf"(?<![\w.^])(?:(?:(?<=[:=] )|(?<=is )|^){SPACED_NUMBER}|{NUMBER})(?!\.?\d)")
_COUNTER = re.compile(
    rf"(?i)\b(?:global[ _])?{COUNTER}[ _:=#\[]{{0,9}}(0++(?:,000)*+)(?: ?(?:/|of) ?0+)?\]?(?![\w.]0)"
    r"|^\[? *(0+) ?/ ?0+\]?"
)
_COUNT = re.compile(rf"(?i)\b0[0,]* {COUNTER}s\b|\b0[0,]* calls\b|\b0x[0a-f]{{6,}}|\[=*>?\.*\]|\(0[0.]*%\)")
_VALUE = re.compile(rf"([A-Za-z_][\w/@]*(?: norm| rate)?)['\"]?[ :=]{{1,9}}({NUMBER})%?")
_SEPARATOR = re.compile(r"[,;|\t](?!0)|\s{2,}(?=[^\s0:=])| - |(?<=\S) \((?=[A-Za-z][\w ]*[:=] ?$)")
_TRAILER = re.compile(r"(?:/[a-z]++| ?\(?(?!mean ±)[A-Za-z][A-Za-z_.-]*+\)?){1,4}(?= *(?:$|[,;|]|\(mean))")
_SPREAD = re.compile(r"(?:±|\+/?-|…|σ ?[=:]?|\.\.\.? ?(?<=0\.\. )) *$")
_CONNECTOR = re.compile(r"(?i)(?:[\s:=~≈'\"(\[{*,;|-]|\b(?:is|was|of|at|in|takes)\b|->)+$")
_IS_NO_TIMING = re.compile(
    r"\b(result|sum|output|value|score|checksum|norm|python|cuda|scale|eps|tol\w*|prob\w*)s?\b|^(py)?torch$"
)
_SETTING_BEHIND = re.compile(r"(?<![\w.])[A-Za-z][\w.]{0,30}(?::0+)?(?=[)\]]? *(?:$|[,;|]))")
_LONGEST_HEADING = 100
_MOST_NUMBERS = 64


@dataclass(frozen=True, slots=True)
class Find:
    value: slice
    name: Spans
    fixed_name: str | None  # where the name has no digits, and so is the same in every such line
    meaning: Meaning


@dataclass(frozen=True, slots=True)
class Study:
    finds: tuple[Find, ...] = ()
    counter: slice | None = None
    heading: Spans | None = None
    bare: slice | None = None  # a line that is one number, with at most a label that says nothing about it
    is_cut: bool = False  # it has more numbers than are read
    settings: Spans = ()  # that follow its last metric, as in `time: 2 ms, device: cuda`


def text_of(line: str, spans: Spans) -> str:
    return line[spans[0]] if len(spans) == 1 else " ".join([line[span] for span in spans])


def _blank(text: str, start: int, end: int) -> str:
    return text[:start] + "\0" * (end - start) + text[end:]


def _spans(text: str, start: int, end: int) -> Spans:
    """The words between two places that were not blanked, without the punctuation around them."""
    found: list[slice] = []
    for part in re.finditer(r"[^\0]+", text[start:end]):
        inner = _CONNECTOR.sub("", part[0][-200:]) if len(part[0]) <= 200 else part[0][:200]
        inner = re.sub(r"(?i)\s+(?:for|over|on)$", "", inner)
        lead = len(inner) - len(inner.lstrip(" \t,;|:-=*#)]}'\"{/"))
        for run in re.finditer(r"\S+(?: \S+)*", inner[lead:]):
            found.append(slice(start + part.start() + lead + run.start(), start + part.start() + lead + run.end()))
    return tuple(found)


def _meaning(masked: str, number: re.Match[str], label: str) -> tuple[Meaning | None, int]:
    """What this number means, if it is a metric, and where its unit ends. `label` is what stands since the last one."""
    local = _SEPARATOR.split(label[-300:])[-1]
    rest = masked[number.end() :]
    spread = re.match(rf" ?(?:±|\+/-) ?{NUMBER}", rest)
    after = number.end() + (spread.end() if spread else 0)
    unit = UNIT.match(masked, after + len(masked[after : after + 2]) - len(masked[after : after + 2].lstrip()))
    if (
        unit
        and masked[after] == " "
        and re.match(r"[:=] *0", masked[unit.end() :])
        and re.search(r"[:=] *$", label[-9:])
    ):
        unit = None  # the next number's label: `tps: 5432 tflops: 314`
    end = unit.end() if unit else number.end()
    near = " ".join(plain(re.split(r"0[^A-Za-z]*+(?=[A-Za-z]{3})", local[-120:])[-1]).split()[-3:])
    is_a_time = unit and units.dimension(units.canonical(unit[0]))[0] == "time"
    key_is_a_time = (own := units.of_label(local[-60:].strip())) and units.dimension(own.unit)[0] == "time"
    is_junk = units.is_junk(local[-60:], "s") if is_a_time else JUNK.search(near) and not key_is_a_time
    if _SPREAD.search(label[-8:]) or (is_junk and "mean" not in near):
        return None, end
    if unit:
        name = units.canonical(unit[0])
        if name == "x" and number[0].isdigit() and re.match(r" ?0| (?!faster|slower|speed)\w", masked[end:]):
            return None, end  # a count, as in "8x H100"
        if spread := re.match(rf" ?(?:±|\+/-) ?{NUMBER}(?: ?[mµμun]?s\b|%)?", masked[end : end + 40]):
            end += spread.end()
        return units.with_unit(name, f"{local} {masked[end : end + 12]}"), end
    words = _CONNECTOR.sub("", local[-200:].replace("\0", " "))
    is_assigned = bool(re.search(r"(?:[:=]|\bis|\bwas)[\s'\"]*$", local[-40:]))
    if re.match(r"[:\w]|\.0|/0| +(?:instructions|cycles)\b", rest):
        return (Meaning(None, "lower") if rest.startswith(" ") else None), end
    key = re.split(r"[:=] ?0[0.,]*|\s0+\s(?=\w)", words)[-1]
    last = (plain(key).split() or [""])[-1]
    meaning = units.of_label(key.strip())
    if not meaning and re.fullmatch(f"{COUNTER}s", last):  # "time over 100 runs: 0.5"
        meaning = units.of_label(words) if is_assigned and not number[0].isdigit() else None
    if (
        meaning
        and number[0].isdigit()
        and (not is_assigned or (PARAMETER.fullmatch(last) and last not in ("count", "s")))
    ):
        return None, end
    return (meaning if is_assigned or not PARAMETER.fullmatch(last) or last == "s" else None), end


def _without_changing_parts(text: str, has_counter: bool, metrics: Collection[int] = ()) -> str:
    """A name must be the same in every run, so results and counts are left out. `metrics` are where those start."""
    for found in _VALUE.finditer(text):
        is_result = JUNK.search(plain(found[1])) or (has_counter and not found[2].isdigit())
        if is_result and found.start(2) not in metrics:
            text = _blank(text, *found.span())
    for found in _COUNT.finditer(text):
        text = _blank(text, *found.span())
    return text


def study(masked: str) -> Study:
    if _NOISE.search(masked):
        return Study()
    bar = _PROGRESS_BAR.match(masked) if "|" in masked or "it [" in masked else None
    prefix = _LOG_PREFIX.match(masked, bar.end() if bar else 0)
    assert prefix
    start = prefix.end() - (masked[prefix.end() - 1 : prefix.end() + 1] == "-0")
    text, counter = _blank(masked, 0, start), None
    for found in _COUNTER.finditer(masked[start:]):
        if not re.match(r"[.,]0| ?[mµun]?s\b", masked[start + found.end() :]):
            counter = slice(*(start + at for at in found.span(found.lastindex or 0)))
            text = _blank(text, start + found.start(), start + found.end())
    places: list[tuple[int, re.Match[str], int, Meaning]] = []
    since = start
    numbers = list(_NUMBER.finditer(text))
    for number in numbers[:_MOST_NUMBERS]:
        if number.start() >= since:
            meaning, end = _meaning(text, number, text[since : number.start()])
            if meaning:
                places.append((since, number, end, meaning))
            if meaning or _SPREAD.search(text[since : number.start()][-8:]):
                since = end
    if places:
        starts = {number.start() for _, number, _, _ in places}
        finds = _named(_without_changing_parts(text, counter is not None, starts), places)
        named = max([since, *(span.stop for span in finds[-1].name)])
        settings = () if counter else tuple(slice(*one.span()) for one in _SETTING_BEHIND.finditer(masked, named))
        return Study(finds, counter, is_cut=len(numbers) > _MOST_NUMBERS and len(finds) > 1, settings=settings)
    if re.fullmatch(r"0+\.0+(?:e-0+)?", masked.strip()):
        return Study(bare=slice(start, len(masked.rstrip())))
    labelled = re.fullmatch(r"([A-Za-z][\w .()+/-]{0,60}?)(?: ?[:=] *| +)(0+\.0+(?:e-0+)?) *", masked[start:])
    if labelled and not bar and not (JUNK.search(words := plain(labelled[1])) or _IS_NO_TIMING.search(words)):
        label, value = (slice(*(start + at for at in labelled.span(group))) for group in (1, 2))
        return Study(bare=value, heading=(label,))
    is_heading = len(masked) - start <= _LONGEST_HEADING and not re.search(r"0[.,]0|://", masked[start:]) and not bar
    heading = _spans(_without_changing_parts(text, False), start, len(text)) if is_heading else ()
    return Study(heading=heading if re.search(r"[^\W\d_]", text_of(masked, heading)) else None)


def _named(text: str, places: list[tuple[int, re.Match[str], int, Meaning]]) -> tuple[Find, ...]:
    """Later numbers of a line share the first one's subject: `bert eager: 2 ms, compiled: 1 ms`."""
    finds: list[Find] = []
    lead: list[slice] = []
    used = 0
    for since, number, end, meaning in places:
        own = _spans(text, max(since, used), number.start())
        trailer = _TRAILER.match(text, end)
        used = trailer.end() if trailer else end
        own_words = len(text_of(text, own).split())
        if not finds:
            lead = [
                slice(span.start + w.start(), span.start + w.end())
                for span in own
                for w in re.finditer(r"\S+", text[span])
            ]
        elif shared := lead[: max(len(lead) - own_words, 0)]:
            own = (*_spans(text, shared[0].start, shared[-1].stop), *own)
        words = text_of(number.string, name := (*own, *_spans(text, end, used)))
        finds.append(Find(slice(*number.span()), name, None if "0" in words or "\0" in words else words, meaning))
    return tuple(finds)
