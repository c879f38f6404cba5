"""Find the two ways of running one version that a thread compares, and which of them it calls the slow one."""

import difflib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bot.threads.blocks import Block
from bot.threads.claims import Claim, claims_in, pasted_timings
from bot.threads.python_code import script_of
from bot.threads.repro import CODE_SPAN, Gathered
from bot.threads.shell_code import is_launch
from bot.threads.timing_labels import label_groups
from runner.formats.job import Variant
from runner.metrics.labels import overlap, words_of
from runner.repros import shell
from runner.repros.localise import scripts_named
from runner.repros.shell import Command

_SLOW = re.compile(r"(?i)\b(slow\w*|bad|worse|regress\w*|broken)\b")
_FAST = re.compile(r"(?i)\b(fast\w*|fine|good|ok|quick\w*)\b")
_USUALLY_FAST = re.compile(r"(?i)eager|baseline|reference|default|native|manual|numpy|\bwithout\b")
_FILLER = "the a an is are and or of in on for with than to it as code case time torch py python mode much"
_SETTING = re.compile(r"[A-Z][A-Z\d_]+=[\w.,:-]+|--[a-z][\w-]*(?:[= ][\w.,:-]+)?")
_ALIKE = 0.5  # of their words, for two commands or two scripts to be variants of each other


@dataclass(frozen=True)
class Way:
    """One variant, with all that the thread says beside it."""

    variant: Variant
    words: str  # by which a claim may refer to it
    remark: str = ""
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Variants:
    fast: Variant
    slow: Variant
    files: dict[str, str]
    is_claimed: bool  # the thread says which is the slow one


def _own_words(one: str, other: str) -> list[str]:
    others = set(re.findall(r"[A-Za-z_]\w*", other))
    return [word for word in dict.fromkeys(re.findall(r"[A-Za-z_]\w*", one)) if word not in others]


def _are_alike(one: Sequence[str], other: Sequence[str]) -> bool:
    return one != other and difflib.SequenceMatcher(None, one[:2000], other[:2000], autojunk=False).ratio() >= _ALIKE


def _remark_on(line: str, blocks: Sequence[Block]) -> str:
    """The comment or the short lead that stands directly above a command, or the comment behind it."""
    for block in blocks:
        lines = [block.lead.rpartition("\n")[2], *block.text.split("\n")]
        for above, text in itertools.pairwise(lines):
            if " ".join(text.partition(" #")[0].strip("`$ ").split()) == line:
                remark = text.partition(" #")[2] or (
                    above if above.startswith("#") or above.rstrip().endswith(":") else ""
                )
                return remark.strip("#*: ")[:60]
    return ""


def _of_commands(set_up: Sequence[Command], launches: Sequence[Command], blocks: Sequence[Block]) -> list[Way]:
    ways = []
    for launch, other in zip(launches, launches[::-1], strict=True):
        own = " ".join(word for word in launch.raw if word not in other.raw)
        remark = _remark_on(str(launch), blocks)
        name = own or remark.partition(",")[0] or "without " + " ".join(w for w in other.raw if w not in launch.raw)
        ways.append(Way(Variant(label=name[:60], command=shell.join([*set_up, launch])), own, remark))
    return ways


def _two_commands(gathered: Gathered, blocks: Sequence[Block]) -> Iterator[list[Way]]:
    if gathered.offer and shell.is_plain(commands := list(gathered.offer.commands)):
        launches = [command for command in (*commands, *gathered.offer.other_launches) if is_launch(command)][:8]
        for pair in itertools.combinations(launches, 2):
            if _are_alike(pair[0].raw, pair[1].raw) or scripts_named(str(pair[0])) == scripts_named(str(pair[1])) != []:
                own = [command for command in commands if not any(_are_alike(command.raw, p.raw) for p in pair)]
                set_up = [command for command in own if command not in pair and command.program != "export"]
                exports = [[c for c in _before(commands, launch) if c.program == "export"] for launch in pair]
                ways = [_of_commands([*set_up, *own_exports], pair, blocks) for own_exports in exports]
                yield [ways[0][0], ways[1][1]]


def _before(commands: list[Command], launch: Command) -> list[Command]:
    return commands[: commands.index(launch)] if launch in commands else commands


def _two_scripts(gathered: Gathered) -> Iterator[list[Way]]:
    for pair in itertools.combinations(gathered.offer.scripts[:6] if gathered.offer else (), 2):
        if _are_alike(*(re.findall(r"\w+", script.text) for script in pair)):
            ways = []
            for at, (script, other) in enumerate((pair, pair[::-1])):
                name, own = script.name or f"variant_{at + 1}.py", _own_words(script.text, other.text)
                lead = re.sub(r"(?i)^code for |[*#:`]", "", script.lead.rpartition("\n")[2]).strip()
                lead = lead if len(lead) < 30 else ""
                label = (
                    f"{lead} ({', '.join(own[:3])})" if lead and own and own != [lead] else lead or ", ".join(own[:3])
                )
                variant = Variant(label=(label or name)[:60], command=f"python {name}")
                ways.append(Way(variant, f"{lead} {' '.join(own[:20])}", lead, {name: script.text}))
            yield ways


def _a_commented_line(gathered: Gathered, prose: str) -> Iterator[list[Way]]:
    """The variant has the line put back. It takes the place of a neighbour that assigns to the same name."""
    repro = gathered.repro()
    for name, text in repro.files.items() if repro else ():
        assert repro
        lines = text.split("\n")
        for at, line in enumerate(lines):
            code = re.fullmatch(r"(\s*)# ?((?!import|from|print)[\w.]+(?:\(|\[| = |, ).*|@[\w.]+.*)", line)
            near = " ".join(lines[max(at - 1, 0) : at + 1])
            if not (
                code and re.search(r"(?i)uncomment|comment(?:ed|ing)?\b.{0,30}\bout\b", f"{prose} {near}")
            ) and not (code and (_SLOW.search(line) or _FAST.search(line))):
                continue
            target, other = code[2].partition(" = ")[0], [*lines[:at], code[1] + code[2], *lines[at + 1 :]]
            rivals = [
                n for n in (at - 1, at + 1) if 0 <= n < len(lines) and lines[n].strip().startswith(f"{target} = ")
            ]
            rivals = [n for n in rivals if not re.search(rf"\b{re.escape(target)}\b", code[2].partition(" = ")[2])][:1]
            changed = "\n".join(kept for n, kept in enumerate(other) if n not in rivals)
            if script_of(changed) and name in repro.command:
                new_name, statement = f"uncommented_{name.rpartition('/')[2]}", code[2].partition(" #")
                was = lines[rivals[0]].strip().partition(" #") if rivals else ("", "", "")
                yield [
                    Way(Variant(label=was[0].strip()[:60] or "as written", command=repro.command), was[0], was[2]),
                    Way(
                        Variant(label=statement[0].strip()[:60], command=repro.command.replace(name, new_name)),
                        statement[0] + " uncomment",
                        statement[2],
                        {new_name: changed},
                    ),
                ]


def _a_setting(gathered: Gathered, claims: Sequence[Claim]) -> Iterator[list[Way]]:
    """A variable or a flag that a claim names, with one command that either has it or lacks it."""
    commands = list(gathered.offer.commands) if gathered.offer else []
    for claim in claims if commands and is_launch(commands[-1]) else ():
        for setting in _SETTING.findall(CODE_SPAN.sub(r"\2 ,", f"{claim.slow} , {claim.fast}")):
            launch = commands[-1]
            words = tuple(setting.split())
            words = (
                words
                if all(word in launch.raw for word in words) or f"`{setting}`" in claim.slow + claim.fast
                else words[:1]
            )
            if words[0] in launch.raw:
                other = tuple(word for word in launch.raw if word not in words)
            elif words[0].startswith("-") and not any(words[0] in text for text in gathered.files.values()):
                continue
            else:
                other = (*launch.raw, *words) if words[0].startswith("-") else (*words, *launch.raw)
            yield _of_commands(commands[:-1], [launch, replace(launch, raw=other)], ())


def _labelled(groups: Sequence[Sequence[str]], claims: Sequence[Claim], least: int = 1) -> Iterator[list[Way]]:
    """The two labels of one group that fit a claim best. `least` of the two have to fit it."""

    def fit(pair: tuple[str, str], claim: Claim) -> tuple[int, int]:
        own = [set(words_of(a)) - set(words_of(b)) - set(_FILLER.split()) for a, b in (pair, pair[::-1])]
        found = overlap(own[0], claim.fast), overlap(own[1], claim.slow)
        return sum(map(bool, found)), sum(found)

    pairs = [pair for group in groups for pair in itertools.permutations(group[:12], 2)]
    scored = [(fit(pair, claim), -at, pair) for at, claim in enumerate(claims[:5]) for pair in pairs]
    best = max(scored, key=lambda one: one[:2], default=None)
    if best and best[0][0] >= least:
        yield [Way(Variant(label=label, is_labelled=True), label) for label in sorted(best[2], key=_order_in(groups))]


def _order_in(groups: Sequence[Sequence[str]]) -> Callable[[str], int]:
    return [label for group in groups for label in group].index


def _slow_one(ways: Sequence[Way], claims: Sequence[Claim], timings: Sequence[tuple[str, float]]) -> int | None:
    """By a remark beside it, else by a claim, else by the timings that were pasted."""
    own = [set(words_of(a.words)) - set(words_of(b.words)) - set(_FILLER.split()) for a, b in (ways, ways[::-1])]
    remarks = [bool(_SLOW.search(way.remark)) - bool(_FAST.search(way.remark)) for way in ways]
    leanings: list[float] = [remarks[1] - remarks[0]]
    for claim in claims:
        first, second = (overlap(words, claim.slow) - overlap(words, claim.fast) for words in own)
        leanings.append(second - first)
    named = [
        [cost for name, cost in timings if overlap(words, name) and not overlap(other, name)]
        for words, other in (own, own[::-1])
    ]
    if all(named):
        leanings.append(named[1][-1] - named[0][-1])
    elif len(timings) == 2:
        leanings.append(timings[1][1] - timings[0][1])
    return next((int(leaning > 0) for leaning in leanings if leaning), None)


def variants_of(title: str, blocks: Sequence[Block], gathered: Gathered) -> Variants | None:
    """`blocks` are those of the whole thread."""
    claims, repro = claims_in(title, blocks), gathered.repro()
    prose = " ".join(block.text for block in blocks if block.kind == "prose")
    scripts = [text for name, text in (repro.files if repro else {}).items() if name.endswith(".py")]
    timeits = [label for text in scripts for label in re.findall(r"_timeit\('(.*)', _timed\)", text)]
    timings = pasted_timings(blocks) if claims or timeits[1:] or repro else []
    groups = [group for text in scripts for group in label_groups(text)]
    printed = [list(dict.fromkeys(name for name, _ in timings))]
    says_which = any(_SLOW.search(way.remark) for ways in _two_commands(gathered, blocks) for way in ways)
    found = itertools.chain(
        _labelled([*groups, *printed], claims[:1], least=2) if not _names_a_command(claims, gathered, blocks) else (),
        _two_commands(gathered, blocks) if claims or says_which else (),
        _two_scripts(gathered) if claims else (),
        _a_commented_line(gathered, prose),
        _a_setting(gathered, claims),
        _labelled(groups, claims) if any(map(_times, scripts)) else (),
        [[Way(Variant(label=label, is_labelled=True), label) for label in timeits[:2]]] if len(timeits) == 2 else (),
        _labelled(printed, claims),
    )
    if not (ways := next(found, None)):
        return None
    slow = _slow_one(ways, claims, timings)
    at = slow if slow is not None else int(not _USUALLY_FAST.search(ways[1].variant.label))
    return Variants(ways[1 - at].variant, ways[at].variant, ways[0].files | ways[1].files, slow is not None)


def _names_a_command(claims: Sequence[Claim], gathered: Gathered, blocks: Sequence[Block]) -> bool:
    """False only where the post has two commands, and its first claim has no word of what tells them apart."""
    words = [set(words_of(f"{way.words} {way.remark}")) for ways in _two_commands(gathered, blocks) for way in ways]
    return not words or any(overlap(own, f"{claim.slow} {claim.fast}") for own in words for claim in claims[:1])


def _times(text: str) -> bool:
    return bool((script := script_of(text)) and script.times)


def variants_for(commands: Sequence[str]) -> tuple[Variant, Variant]:
    """Two commands that were given outright. Each is named by the words that the other lacks."""
    own = [" ".join(word for word in a.split() if word not in b.split())[:60] for a, b in (commands, commands[::-1])]
    labels = [
        mine or (f"without {theirs}" if theirs else letter)
        for mine, theirs, letter in zip(own, own[::-1], "AB", strict=True)
    ]
    return Variant(label=labels[0], command=commands[0]), Variant(label=labels[1], command=commands[1])
