"""A maintainer's command: `@perfbot repro base=… head=…`, perhaps with a fenced block to run."""

import difflib
import re
import shlex
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, ValidationError, model_validator

from bot.threads.blocks import blocks_of
from bot.threads.references import references
from bot.threads.repro import CODE_SPAN
from bot.threads.shell_code import straightened
from runner.formats.job import Better, Sweep
from runner.formats.problem import Problem
from runner.formats.stored import Frozen

Verb = Literal["repro", "bisect", "versus", "tune", "watch", "unwatch", "help", "status", "cancel", "retry"]
_SYNONYMS = {"good": "base", "before": "base", "bad": "head", "after": "head", "pr": "suspect", "commit": "suspect"}


class Overrides(Frozen):
    base: str | None = None
    head: str | None = None
    suspect: str | None = None
    metric: str | None = None
    better: Better | None = None
    gpu: str | None = Field(default=None, pattern=r"^[\w.-]{1,40}$")
    timeout: float | None = Field(default=None, gt=0)
    reading: int | None = Field(default=None, gt=0)
    compare: str | None = None
    with_: str | None = Field(default=None, alias="with")
    set: tuple[Annotated[str, Field(pattern=r"^\s*[A-Za-z_]\w*\s*=\s*\S")], ...] = ()
    sweep: Sweep | None = None

    model_config = ConfigDict(populate_by_name=True)

    @model_validator(mode="after")
    def _names_both_timings(self) -> Self:
        if bool(self.compare) != bool(self.with_):
            raise Problem("compare_needs_with")
        return self

    @property
    def timings(self) -> tuple[str, str] | None:
        return (self.compare, self.with_) if self.compare and self.with_ else None

    @property
    def values(self) -> dict[str, str]:
        return {name.strip(): value.strip() for name, _, value in (one.partition("=") for one in self.set)}


class Order(Frozen):
    verb: Verb
    overrides: Overrides = Overrides()
    commands: tuple[str, ...] = ()  # the two of `versus`


def _nearest(word: str, words: list[str], cutoff: float = 0) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower()[:40], words, n=1, cutoff=cutoff)), None)


def order_in(body: str, name: str = "perfbot") -> Order | None:
    """None where the comment gives none. A mention in a quote, a fence or a code span is not one."""
    if f"@{name}".lower() not in body.lower():
        return None
    mention = re.compile(
        rf"(?<![\w/@-])@{re.escape(name)}(?:\[bot\])?(?![\w/-])[:,]? *(?:please +)?([\w-]*)(.*)", re.IGNORECASE
    )
    for block in blocks_of(body):
        text = (
            CODE_SPAN.sub(lambda span: "" if "@" in span[2] else span[0], block.text) if block.kind == "prose" else ""
        )
        for written in text.split("\n"):
            line = CODE_SPAN.sub(r"\2", written)
            if found := mention.search(line[:2000]):
                word, verbs = found[1].lower(), list(get_args(Verb))
                if word == "versus":
                    return _versus((mention.search(written) or found)[2])
                if word in verbs:
                    return Order.model_validate({"verb": word, "overrides": _overrides(found[2])})
                if not word and line.strip() == found[0].strip() and not found[2].strip():
                    return Order(verb="help")
                is_addressed = not found.start() and len(found[2].split()) < 2
                if word and (nearest := _nearest(word, verbs, 0 if is_addressed else 0.7)):
                    raise Problem("unknown_command", word=word, nearest=nearest, verbs=verbs)
    return None


def _versus(text: str) -> Order:
    """Each command is in quotation marks or in a code span."""
    quoted = re.compile(r"""(?<!\S)(?:"([^"]+)"|'([^']+)'|`([^`]+)`)""")
    commands = tuple(map("".join, quoted.findall(text := straightened(text))))
    if len(commands) != 2:
        raise Problem("versus_needs_two", count=len(commands))
    return Order(verb="versus", commands=commands, overrides=_overrides(quoted.sub("", text)))


def _overrides(text: str) -> Overrides:
    text = straightened(text)
    try:
        words = shlex.split(re.sub(r"(?<=[A-Za-z])'(?=[a-z]{1,2}\b)", "", text))
    except ValueError as error:
        raise Problem("unclosed_quote") from error
    given: dict[str, Any] = {}
    if "-L" in words:
        name, values = [*words[(at := words.index("-L")) + 1 : at + 3], "", ""][:2]
        given["sweep"], words = Sweep.of(name, values), [*words[:at], *words[at + 3 :]]
    plain = [word for word in words if "=" not in word or "://" in word.partition("=")[0]]
    if len(plain) == 1 and references(plain[0], None):  # beside other words, it is only a remark
        given["suspect"] = plain[0].rstrip(",.")
    keys = [field.alias or name for name, field in Overrides.model_fields.items() if name != "sweep"]
    for word in (word for word in words if word not in plain):
        key, _, value = word.removeprefix("--").partition("=")
        if (key := _SYNONYMS.get(key.lower(), key.lower())) not in keys:
            raise Problem("unknown_option", word=key, nearest=_nearest(key, keys), keys=keys)
        if not value:
            raise Problem("bad_option", key=key, error="it is empty")
        is_text = key in ("metric", "compare", "with")
        given[key] = (*given.get(key, ()), value) if key == "set" else value if is_text else value.rstrip(",.")
    return overrides_of(given)


def overrides_of(given: dict[str, Any]) -> Overrides:
    try:
        return Overrides.model_validate(given)
    except ValidationError as error:
        key, message = error.errors()[0]["loc"][0], error.errors()[0]["msg"]
        raise Problem("bad_option", key=key, error="it should be NAME=VALUE" if key == "set" else message) from error
