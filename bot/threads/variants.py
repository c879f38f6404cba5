"""List the pairs of commands that a thread may be comparing. Timings that one run prints are paired by the runner."""

import ast
import difflib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from bot.threads.blocks import Block
from bot.threads.python_code import script_of
from bot.threads.repro import Gathered
from bot.threads.shell_code import is_launch
from runner.formats.job import Claim, Variant
from runner.metrics.labels import leanings
from runner.repros import shell
from runner.repros.localise import scripts_named
from runner.repros.python import parsed
from runner.repros.shell import Command

_SLOW = re.compile(r"(?i)\b(slow\w*|bad|worse|regress\w*|broken)\b")
_FAST = re.compile(r"(?i)\b(fast\w*|fine|good|ok|quick\w*)\b")
_SETTING = re.compile(r"[A-Z][A-Z\d_]+=[\w.,:-]*\w|--[a-z][\w-]*(?:[= ](?:\d[\w.]*|[\w.-]+(?=`)))?")
_COMMENTED = re.compile(r"(\s*)# ?((?!import|from|print)[\w.]+(?:\(|\[| = |, ).*[\w)\]'\"]|@[\w.]+.*)")
_ALIKE = 0.5  # of their words, for two commands or two scripts to be variants of each other


@dataclass(frozen=True)
class Way:
    """One variant, with all that the thread says beside it."""

    variant: Variant
    words: str = ""  # by which a claim may refer to it
    remark: str = ""
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Variants:
    fast: Variant
    slow: Variant
    files: dict[str, str] = field(default_factory=dict)
    is_claimed: bool = False  # beyond doubt, the thread calls the second one slow
    is_likely: bool = True  # the thread's words point at these two


def variants_for(commands: Sequence[str]) -> tuple[Variant, Variant]:
    """Each is named by the words that the other lacks."""
    own = [" ".join(word for word in a.split() if word not in b.split())[:60] for a, b in (commands, commands[::-1])]
    labels = [
        mine or (f"without {theirs}" if theirs else letter)
        for mine, theirs, letter in zip(own, own[::-1], "AB", strict=True)
    ]
    return Variant(label=labels[0], command=commands[0]), Variant(label=labels[1], command=commands[1])


def _are_alike(one: Sequence[str], other: Sequence[str]) -> bool:
    return one != other and difflib.SequenceMatcher(None, one[:2000], other[:2000], autojunk=False).ratio() >= _ALIKE


def _remark_on(line: str, blocks: Sequence[Block]) -> str:
    """The comment or the short lead that stands directly above a command, or the comment behind it."""
    for block in blocks:
        for above, text in itertools.pairwise([block.lead.rpartition("\n")[2], *block.text.split("\n")]):
            command, _, behind = text.partition(" #")
            if " ".join(command.strip("`$ ").split()) == line:
                return (behind or above * (above.startswith("#") or above.rstrip().endswith(":"))).strip("#*: ")[:60]
    return ""


def _of_commands(lines: Sequence[Sequence[Command]], blocks: Sequence[Block]) -> Iterator[Way]:
    for variant, own in zip(variants_for([shell.join(list(own)) for own in lines]), lines, strict=True):
        remark, is_bare = _remark_on(str(own[-1]), blocks), variant.label.startswith("without ")
        label = (is_bare and remark.partition(",")[0]) or variant.label
        yield Way(variant.model_copy(update={"label": label}), "" if is_bare else variant.label, remark)


def _two_commands(gathered: Gathered, blocks: Sequence[Block]) -> Iterator[list[Way]]:
    """Each keeps the set-up, and the exports that stand above it."""
    if gathered.offer and shell.is_plain(commands := [*gathered.offer.commands, *gathered.offer.other_launches]):
        for pair in itertools.combinations([command for command in commands if is_launch(command)][:8], 2):
            if _are_alike(pair[0].raw, pair[1].raw) or scripts_named(str(pair[0])) == scripts_named(str(pair[1])) != []:
                others = [
                    c
                    for c in gathered.offer.commands
                    if c not in pair and not any(_are_alike(c.raw, p.raw) for p in pair)
                ]
                lines = [
                    [*(c for c in others if c.program != "export" or commands.index(c) < commands.index(p)), p]
                    for p in pair
                ]
                yield list(_of_commands(lines, blocks))


def _two_scripts(gathered: Gathered) -> Iterator[list[Way]]:
    for pair in itertools.combinations(gathered.offer.scripts[:6] if gathered.offer else (), 2):
        words, ways = [re.findall(r"\w+", script.text) for script in pair], []
        for at, script in enumerate(pair if _are_alike(*words) else ()):
            own = [word for word in dict.fromkeys(words[at]) if word not in words[1 - at]]
            lead = re.sub(r"(?i)^code for |[*#:`]", "", script.lead.rpartition("\n")[2]).strip()
            name, lead = script.name or f"variant_{at + 1}.py", lead if len(lead) < 30 else ""
            label = f"{lead} ({', '.join(own[:3])})" if lead and own and own != [lead] else lead or ", ".join(own[:3])
            variant = Variant(label=(label or name)[:60], command=f"python {name}")
            ways.append(Way(variant, f"{lead} {' '.join(own[:20])}", lead, {name: script.text}))
        yield from [ways] if ways else []


def _a_commented_line(gathered: Gathered) -> Iterator[list[Way]]:
    """The variant has the line put back. It takes the place of a neighbour that assigns to the same name."""
    repro = gathered.repro()
    for name in (name for name in repro.files if name in repro.command) if repro else ():
        assert repro
        lines, new_name = repro.files[name].split("\n")[:500], f"uncommented_{name.rpartition('/')[2]}"
        for at, code in ((at, code) for at, line in enumerate(lines) if (code := _COMMENTED.fullmatch(line))):
            (statement, _, remark), (target, _, value) = code[2].partition(" #"), code[2].partition(" = ")
            rivals = [n for n in (at - 1, at + 1) if lines[n : n + 1] and lines[n].strip().startswith(f"{target} = ")]
            rival = next((n for n in rivals if not re.search(rf"\b{re.escape(target)}\b", value)), None)
            changed = "\n".join(code[1] + code[2] if n == at else line for n, line in enumerate(lines) if n != rival)
            was, _, old_remark = ("" if rival is None else lines[rival]).strip().partition(" #")
            if re.search(r"[=(@]", statement) and isinstance(parsed(changed), ast.Module):
                other = Variant(label=statement.strip()[:60], command=repro.command.replace(name, new_name))
                yield [
                    Way(Variant(label=was.strip()[:60] or "as written", command=repro.command), "", old_remark),
                    Way(other, "uncomment", remark, {new_name: changed}),
                ]


def _a_setting(gathered: Gathered, text: str) -> Iterator[list[Way]]:
    """A variable or a flag that a claim names, with one command that either has it or lacks it."""
    *set_up, launch = gathered.offer.commands if gathered.offer else [Command(())]
    for words in (tuple(setting.split()) for setting in _SETTING.findall(text) if is_launch(launch)):
        other = (*launch.raw, *words) if words[0].startswith("-") else (*words, *launch.raw)
        other = tuple(word for word in launch.raw if word not in words) if words[0] in launch.raw else other
        if words[0] in launch.raw or words[0][0] != "-" or any(words[0] in file for file in gathered.files.values()):
            yield list(_of_commands([[*set_up, launch], [*set_up, replace(launch, raw=other)]], ()))


def _in_order(ways: Sequence[Way], claim: Claim, prose: str) -> Variants:
    """By a remark beside them, else by the claim."""
    remarks = [bool(_SLOW.search(way.remark)) - bool(_FAST.search(way.remark)) for way in ways]
    lean = leanings(f"{ways[0].words} {ways[0].remark}", f"{ways[1].words} {ways[1].remark}", claim)
    fast, slow = ways[:: -1 if (remarks[1] - remarks[0] or lean[1] - lean[0]) < 0 else 1]
    is_one_setting = not all(way.words for way in ways)
    is_claimed = remarks[0] != remarks[1] or bool(
        claim.fast and (lean[0] * lean[1] < 0 or (is_one_setting and any(lean)))
    )
    is_asked_for = ways[1].words == "uncomment" and re.search(
        r"(?i)uncomment|comment(?:ed|ing)?\b.{0,30}\bout\b", prose
    )
    scripts = [script_of(text) for way in ways for text in way.files.values()]
    are_bare = len(scripts) == 2 and not any(script and script.times for script in scripts)
    is_likely = is_claimed or any(lean) or bool(is_asked_for) or bool(claim.fast and are_bare)
    return Variants(fast.variant, slow.variant, ways[0].files | ways[1].files, is_claimed, is_likely)


def variants_of(blocks: Sequence[Block], gathered: Gathered, claim: Claim) -> list[Variants]:
    """`blocks` are those of the whole thread."""
    prose = " ".join(block.text for block in blocks if block.kind != "quote")
    found = itertools.chain(
        _two_commands(gathered, blocks),
        _two_scripts(gathered),
        _a_commented_line(gathered),
        _a_setting(gathered, f"{claim.slow} , {claim.fast}"),
    )
    return [_in_order(ways, claim, prose) for ways in itertools.islice(found, 20)]
