"""What a thread says is slower than what, and the timings that it pastes to show it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.threads.blocks import Block
from bot.threads.python_code import script_of
from bot.threads.references import sentences
from runner.formats import units
from runner.formats.problem import Problem
from runner.metrics.read import read

_WORSE = (
    "slower|worse|longer|loses?|lags?|behind|as slow|as long|more (?:time|memory)|the time|more expensive"
    "|underperforms?|overhead"
)
_BETTER = r"faster|quicker|better|beats?|outperforms?|as fast"
_THAN = r"than|to|as|compared (?:to|with)|comparing (?:to|with)|relative to|vs\.?|versus"
_COMPARISON = re.compile(
    rf"(?i)(.*?)\b(?:({_WORSE})|{_BETTER})\b(.{{0,80}}?)(?:\b(?:{_THAN})\b|(?<=beats)|(?<=performs)|(?<=behind))(.*)"
)
_SLOW_AGAINST = re.compile(
    r"(?i)(.*?)\b(slow\w*|poor\w*|bad|performance|perf|gap|regress\w*)\b(.{0,60}?)"
    r"\b(?:compar\w+ (?:to|with)|vs\.?|versus|relative to)(.*)"
)
_MAKES_SLOW = re.compile(
    r"(?i)(.*?)\b(?:makes?|causes?|yields?|slows?)\b.*\b(?:slow\w*|down)\b|.*\bslow\w*\b.*\b(?:with|when|under|if)\b(.*)"
)
_MOST_SENTENCES, _LONGEST_OUTPUT = 40, 20_000


@dataclass(frozen=True)
class Claim:
    slow: str
    fast: str  # empty where the thread names only what makes it slow


def _claim_in(sentence: str) -> Claim | None:
    if not (found := _COMPARISON.match(sentence[:400]) or _SLOW_AGAINST.match(sentence[:400])):
        return None
    subject, other = f"{found[1]} {found[3]}", found[4]
    is_negated = bool(re.search(r"(?i)(?:\bnot?|n['’]t)\W+(?:\w+ )?$", found[1]))
    return Claim(subject, other) if bool(found[2]) or is_negated else Claim(other, subject)


def claims_in(title: str, blocks: Sequence[Block]) -> list[Claim]:
    """The title's first."""
    prose = [title, *list(sentences([block for block in blocks if block.kind == "prose"]))[:_MOST_SENTENCES]]
    found = list(filter(None, map(_claim_in, prose)))
    made_slow = _MAKES_SLOW.match(title[:400])
    return [*found, *([Claim(made_slow[1] or made_slow[2] or "", "")] if made_slow else [])]


def pasted_timings(blocks: Sequence[Block]) -> list[tuple[str, float]]:
    """Each name with its cost, in the order in which they stand."""
    found = []
    for block in blocks[:100]:
        is_a_script = (
            block.kind == "code" and script_of(block.text) and not re.search(r"per loop|Wall time", block.text)
        )
        if block.kind == "quote" or is_a_script or len(block.text) > _LONGEST_OUTPUT:
            continue
        try:
            readings = read(re.sub(r"(?m)^\$ .*|`", "", block.text))
        except Problem:
            continue
        for name, value, meaning in readings:
            if value and meaning.unit not in ("x", "%") and not name.startswith("CPU times"):
                cost = value * units.dimension(meaning.unit)[1]
                found.append((name, cost if meaning.better == "lower" else 1 / cost))
    return found
