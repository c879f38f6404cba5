"""Every sentence and page that a user reads. Internal."""

import functools
import json
import math
import re
import tomllib
from pathlib import Path

import jinja2

FOLDER = Path(__file__).parent
_COUNTS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]


def code(value: object, limit: int = 160) -> str:
    """Users' text as one code span that it cannot leave."""
    text = " ".join(str(value).replace("`", "'").split()) or " "
    return f"`{text if len(text) <= limit else text[: limit - 1] + '…'}`"


def number(value: float) -> str:
    """Three significant digits or more, without an exponent where a person would not write one."""
    if value == 0 or abs(value) >= 100 or math.isclose(value, round(value)):
        return f"{value:,.0f}"
    if abs(value) < 1e-4:
        return f"{value:.3g}"
    return f"{value:.{2 - math.floor(math.log10(abs(value)))}f}"


def change(ratio: float) -> str:
    """A ratio as people say it: a percentage while it is small, then a factor."""
    return f"{number(ratio)}×" if ratio >= 2 else f"{(ratio - 1) * 100:+z.1f}%"


def span(interval: tuple[float, float]) -> str:
    """Both ends in the form that the ratio between them has."""
    return " to ".join(
        f"{number(end)}×" if math.prod(interval) >= 4 else f"{(end - 1) * 100:+z.1f}%" for end in interval
    )


def duration(us: float) -> str:
    scale, unit = (1e6, "s") if abs(us) >= 1e6 else (1e3, "ms") if abs(us) >= 1e4 else (1, "µs")
    return f"{number(us / scale)} {unit}"


def size(count: float) -> str:
    scale, unit = next((s, u) for s, u in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (0, "B")) if abs(count) >= s)
    return f"{number(count / (scale or 1))} {unit}"


def amount(value: float, unit: str | None) -> str:
    return duration(value) if unit == "us" else f"{number(value)} {unit or ''}".rstrip()


def by(ratio: float) -> str:
    """How much slower or faster, for a ratio above 1."""
    return f"{number(ratio)}×" if ratio >= 2 else f"{(ratio - 1) * 100:.{0 if ratio >= 1.1 else 1}f}%"


def counted(count: int, noun: str) -> str:
    return f"{_COUNTS[int(count)] if 0 <= count < len(_COUNTS) else f'{count:,.0f}'} {noun}{'' if count == 1 else 's'}"


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def environment(*, html: bool = False) -> jinja2.Environment:
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        autoescape=html,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    env.filters.update(code=code, number=number, change=change, duration=duration, size=size, counted=counted)
    env.filters.update(span=span, by=by, amount=amount, listed=listed)
    env.filters.update(percent=lambda share: f"{share * 100:.0f}%", upfirst=lambda text: text[:1].upper() + text[1:])
    env.filters.update(short_shas=lambda text: re.sub(r"\b([0-9a-f]{7})[0-9a-f]{33,}", r"\1", text))
    env.filters.update(quoted=json.dumps)
    env.globals.update(say=say)
    return env


@functools.cache
def sentences() -> dict[str, str]:
    tables = (tomllib.loads(path.read_text("utf-8")) for path in sorted((FOLDER / "sentences").glob("*.toml")))
    return {key: text for table in tables for key, text in table.items()}


@functools.cache
def _sentence(key: str) -> jinja2.Template:
    return environment().from_string(" ".join(sentences()[key].split()))


def say(key: str, /, **facts: object) -> str:
    """One sentence from `sentences/`: plain text, in which only code spans are markup."""
    return " ".join(_sentence(key).render(facts).split())
