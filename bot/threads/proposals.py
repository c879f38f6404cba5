"""Rank the ways to read a thread. Wording changes a rank, and the runs decide which reading gives the answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bot.threads.python_code import script_of
from bot.threads.repro import Gathered
from bot.threads.variants import Variants
from runner.formats.job import Repro
from runner.repros.clocks import with_clocks
from runner.repros.localise import is_one_script, scripts_named
from runner.repros.python import ADDED
from runner.repros.uploads import without_publishing
from templates import say

_MOST = 6


@dataclass(frozen=True)
class Option:
    """One reading: what to run, and the two commands that it compares, if any."""

    repro: Repro
    post: int = 0
    variants: Variants | None = None
    remarks: tuple[str, ...] = ()  # all that perfbot left out of what the thread wrote, or added to it
    origin: str = ""  # where in the thread it stands
    number: int = 1  # by which a command can ask for it
    compares_statements: bool = False  # with each other, where an earlier reading compares revisions

    @property
    def last_line(self) -> str:
        """It tells one script from another."""
        lines = [line for text in self.repro.files.values() for line in text.split("\n")]
        return next((line for line in reversed(lines) if line.strip() and ADDED not in line), "")


def _with_clocks(repros: Sequence[Repro], files: dict[str, str], *, for_each_statement: bool) -> dict[str, str]:
    """Scripts get clocks only where none of them has one."""
    started = {name for repro in repros for name in scripts_named(repro.command) if name in files}
    scripts = [script_of(files[name]) for name in started]
    are_alone = len(files) == len(started) and all(is_one_script(repro.command) for repro in repros)
    if not (are_alone and all(script and script.acts and not script.times for script in scripts)):
        return files
    timed = {name: script_of(with_clocks(files[name], for_each_statement=for_each_statement)) for name in started}
    return files | {name: script.completed() for name, script in timed.items() if script}


def _option(gathered: Gathered, variants: Variants | None, clock: str) -> Iterator[Option]:
    commands = [variants.fast.command, variants.slow.command] if variants else [None]
    gathered = replace(gathered, files=gathered.files | (variants.files if variants else {}))
    if not (repros := list(filter(None, map(gathered.repro, commands)))):
        return
    kept = {name: without_publishing(text) for repro in repros for name, text in repro.files.items()}
    files, offer = {name: text for name, (text, _) in kept.items()}, gathered.offer
    files = _with_clocks(repros, files, for_each_statement=clock == "each" and not variants) if clock else files
    lines = (*offer.left_out, *(map(str, offer.launches) if variants and offer.explicit else ())) if offer else ()
    remarks = {
        "lines_left_out": [line for line in lines if not any(line in repro.command for repro in repros)],
        "uploads_left_out": [*gathered.uploads, *(line for _, found in kept.values() for line in found)],
        "lines_added": [name for name, text in files.items() if ADDED in text],
    }
    said = tuple(say(key, names=names) for key, names in remarks.items() if names)
    yield Option(repros[-1].model_copy(update={"files": files}), offer.post if offer else 0, variants, said)


def ranked(gathered: Gathered, variants: Sequence[Variants], clock: str) -> list[Option]:
    """`clock` says what to time in a script that has none: `each` statement, the `whole`, or nothing."""
    ways = [*(one for one in variants if one.is_likely), None, *(one for one in variants if not one.is_likely)]
    others = (replace(gathered, offer=offer, files=files) for offer, files in gathered.others)
    found: list[Option] = []
    for one, way in (*((gathered, way) for way in ways[:_MOST]), *((other, None) for other in others)):
        new = _option(one, way, clock) if len(found) < _MOST else ()
        found += [
            replace(o, number=len(found) + 1)
            for o in new
            if all((o.repro, o.variants) != (known.repro, known.variants) for known in found)
        ]
    return found
