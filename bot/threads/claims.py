"""What a thread says is slower than what, by how much, and the figures that it pastes to show it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from bot.threads.blocks import Block
from bot.threads.python_code import script_of
from bot.threads.references import sentences
from runner.formats.job import Claim, Figure
from runner.formats.problem import Problem
from runner.formats.units import dimension
from runner.metrics.numbers import numbers_in
from runner.metrics.read import read

_WORSE = "slow(?:er)?|worse|longer|loses?|lags?|as slow|as long|more time|the time|more expensive|underperforms?"
_BETTER = r"faster|quicker|better|beats?|outperforms?|as fast"
_THAN = r"than|then|(?<=loses )to|(?<=long )as|(?<=slow )as|(?<=fast )as|compar\w+ (?:to|with)|relative to|vs\.?|versus"
_COMPARISON = re.compile(
    rf"(?i)(.*?)\b(?:({_WORSE})|{_BETTER})\b(.{{0,80}}?)(?:\b(?:{_THAN})\b|(?<=beats)|(?<=performs))(.+)"
)
_IS_HEDGED = re.compile(r"(?i)\b(?:not?|never|should|ought|expect\w*|would|could|suppos\w+|whether|if)\b|n['’]t\b")
_FACTOR = re.compile(
    r"(?i)(?<![\w.])(?:(\d[\d,]{0,6}(?:\.\d+)?)\+? ?(x|×|times|%)|(twice))"
    r"\W{0,3}(?:slower|faster|longer|as |the time|slowdown)"
)
_GPU = re.compile(r"(?i)\b(?:gpus?|cuda|cudnn|mps|rocm|xpu|[ahv][12]00)\b")
_MOST_SENTENCES, _LONGEST_OUTPUT, _MOST_FIGURES = 40, 20_000, 80


def _figures_in(text: str, *, is_output: bool) -> Iterator[Figure]:
    """In prose, a number needs its unit."""
    with suppress(Problem):
        readings = list(read(text := re.sub(r"(?m)^\$ .*|^CPU times.*|`", "", text)))
        found = [(name, value, meaning.unit, meaning.better) for name, value, meaning in readings]
        found = found or [(one.name, one.value, one.unit, one.better) for one in numbers_in(text).values()]
        for name, value, unit, better in found:
            if value and (unit or is_output) and dimension(unit)[0] not in ("speedup", "%", "memory"):
                yield Figure(name=name, value=value, unit=unit, better=better)


def _figures(blocks: Sequence[Block]) -> tuple[Figure, ...]:
    """Pasted output goes before what the prose says."""
    found: dict[str, list[Figure]] = {"code": [], "prose": [], "quote": []}
    for block in (block for block in blocks[:100] if len(block.text) <= _LONGEST_OUTPUT):
        if not re.search(r"Python version|PyTorch [vV]ersion", block.text):
            script = script_of(block.text) if block.kind == "code" else None
            found[block.kind] += _figures_in(script.output if script else block.text, is_output=block.kind != "prose")
    return tuple((found["code"] or found["quote"] or found["prose"])[:_MOST_FIGURES])


def _ratio(sentence: str) -> float | None:
    if not (found := _FACTOR.search(sentence)):
        return None
    size = float(found[1].replace(",", "")) if found[1] else 2
    return ratio if (ratio := 1 + size / 100 if found[2] == "%" else size) > 1 else None


def claim_of(title: str, blocks: Sequence[Block]) -> Claim:
    """From the title, or else the first sentence that says outright that one thing is slower than another."""
    prose = [sentence[:400] for sentence in (title, *list(sentences(blocks))[:_MOST_SENTENCES])]
    plain = (found for sentence in prose if (found := _COMPARISON.match(sentence)) and not _IS_HEDGED.search(sentence))
    slow, fast, said = title[:400], "", title[:400]
    if found := next(plain, None):
        subject, said = f"{found[1]} {found[3]}", found.string
        slow, fast = (subject, found[4]) if found[2] else (found[4], subject)
    return Claim(
        slow=slow,
        fast=fast,
        ratio=_ratio(said) or _ratio(title[:400]),
        figures=_figures(blocks),
        is_about_a_gpu=bool(_GPU.search(f"{title} {said}"))
        and not re.search(r"(?i)\bcpu\b", f"{title} {said}".replace(fast or "\0", "")),
    )
