"""Choose the repro among all that a thread's posts offer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from bot.threads.blocks import Block
from bot.threads.python_code import PastedScript, is_generated, joined, script_of
from bot.threads.shell_code import Session, is_launch, session_of
from runner.formats.job import Repro, is_inside
from runner.repros import shell
from runner.repros.clocks import HELPERS
from runner.repros.localise import scripts_named
from runner.repros.python import parsed
from runner.repros.shell import Command

DEFAULT_NAME = "repro.py"
CODE_SPAN = re.compile(r"(`{1,3})(?!`)([^`]{1,2000})\1")
_FILE_NAME = re.compile(r"(?<![\w/.:-])(\w[\w./-]{0,100}\.(?:py|sh|ya?ml|json|toml|cu|cpp))\b")
_NOT_CODE = re.compile(r"\A\s*(?:diff --git|--- a/|@@ |Traceback \(most|Collecting environment|PyTorch version:)")
_CORRECTS = re.compile(
    r"\b(correct(ed|ion)?|mistake|my bad|oops|sorry|typo|wrong|should (be|have|read)|instead|updated?|revised"
    r"|ignore|disregard"
    r"|forgot|meant|(small|simpl|short|bett)er|minimal|minimi[sz]ed|reduced|self-contained|standalone|use this"
    r"|fixed (script|version|repro))\b",
    re.IGNORECASE,
)
_ASKS = re.compile(r"\b((can|could|would) you|please (try|run)|work ?around|does it|what about)\b", re.IGNORECASE)
_IS_ASIDE = re.compile(
    r"\b(work ?around|the fix|to fix|patch|for reference|unrelated|not affected|(don't|do not) run)\b[^.\n]*\W*$",
    re.IGNORECASE,
)
_MOST_CELLS, _MOST_OTHERS = 60, 20


@dataclass(frozen=True)
class Whole:
    """A script that can be run by itself."""

    name: str | None
    text: str
    lead: str


@dataclass(frozen=True)
class Offer:
    commands: tuple[Command, ...]
    post: int
    rank: int
    explicit: bool = True  # its author typed the command
    left_out: tuple[str, ...] = ()  # lines beside it that will not run
    other_launches: tuple[Command, ...] = ()  # of the same post
    scripts: tuple[Whole, ...] = ()  # of the same post

    @property
    def launches(self) -> list[Command]:
        return list(filter(is_launch, self.commands))


@dataclass
class Gathered:
    offer: Offer | None = None
    files: dict[str, str] = field(default_factory=dict)
    others: list[tuple[Offer, dict[str, str]]] = field(default_factory=list)  # the likeliest first, with their files
    requirements: list[str] = field(default_factory=list)
    uploads: list[str] = field(default_factory=list)  # commands that were left out for that
    kernels: list[str] = field(default_factory=list)  # generated code, pasted
    undefined: list[str] = field(default_factory=list)  # what the last incomplete script lacks
    syntax_error: str | None = None  # of the last block that begins like a script and does not parse

    def take(self, commands: Sequence[Command], post: int) -> None:
        self.offer = Offer(tuple(commands), post, rank=2) if commands else None

    def repro(self, command: str | None = None) -> Repro | None:
        """The chosen command, or the given one, with the files that it needs and no others."""
        if not (command := command or (shell.join(list(self.offer.commands)) if self.offer else None)):
            return None
        for name in self.files:  # saved at /tmp/x.py by its author, and beside the command here
            command = (
                re.sub(rf"(?<![\w.])(?:~|/[\w.-]+)(?:/[\w.-]+)*/{re.escape(name)}\b", name, command)
                if name in command
                else command
            )
        needed: dict[str, str] = {}
        texts = [command]
        while texts:
            words = set(re.findall(r"[\w.-]+", text := texts.pop()))
            modules = {
                part
                for line in re.findall(r"(?:import|from|-m) +([\w., ]+)", text)
                for part in re.findall(r"\w+", line)
            }
            for name, content in self.files.items():
                base = name.rpartition("/")[2]
                if name not in needed and (base in words or base.removesuffix(".py") in modules):
                    needed[name] = content
                    texts.append(content)
        requirements = tuple(dict.fromkeys(self.requirements))[:50]
        return Repro(command=command, files=needed, requirements=requirements, from_thread=True)


def _rank(commands: Sequence[Command], files: dict[str, str]) -> int:
    """2 for a benchmark, 0 for a test of correctness, 1 for anything else."""
    text = " ".join(word for command in commands for word in command.argv)
    if "--accuracy" in text and "--performance" not in text:
        return 0
    if re.search(r"bench|perf|latency|timeit|time_|speed|throughput", text) or any(
        name in files for name in _FILE_NAME.findall(text)
    ):
        return 2
    return 0 if re.search(r"pytest|unittest|\btests?/|\btest_\w+\.py|run_test", text) else 1


def _name_of(block: Block) -> str | None:
    """From the fence, a comment on the first line, or the words that lead to the block."""
    first = re.match(
        r"\s*(?:#+|//|%%writefile|\$ cat) *(?:file(?:name)?: *|save (?:this )?as )?(\S+) *\n", block.text, re.IGNORECASE
    )
    lead = re.sub(r"https?://\S+", "", block.lead.rpartition("\n")[2])
    names = _FILE_NAME.findall(re.sub(r"^\w+:", "", block.info)) or _FILE_NAME.findall(first[1] if first else "")
    is_naming = len(lead) < 60 or re.search(r"save|call|name|file|script|put|creat|contents", lead, re.IGNORECASE)
    names = names or [name for name in _FILE_NAME.findall(lead)[-1:] if is_naming and name.count("/") < 2]
    return next((name for name in names if is_inside(name) and not name.startswith("torch/")), None)


def _sessions_in_prose(text: str) -> Iterator[Session]:
    for span in CODE_SPAN.finditer(text):
        if " " in span[2] or "/" in span[2]:
            yield session_of(re.sub(r"^(?:bash|sh|shell)\n", "", span[2]))
    if re.search(
        r"(?:^|[:$#%] *)(?:\w+=|python|py\.?test|torchrun|bash |sh |\./|cd |export |pip|!|[a-z]\S* \S*-)",
        text,
        re.MULTILINE,
    ):
        yield session_of(CODE_SPAN.sub("`", text), in_prose=True)


@dataclass
class _Post:
    """What one post offers."""

    scripts: list[tuple[str | None, PastedScript]] = field(default_factory=list)
    leads: dict[str, str] = field(default_factory=dict)  # by a script's text
    wholes: list[Whole] = field(default_factory=list)
    asides: list[Whole] = field(default_factory=list)  # such as a workaround
    files: dict[str, str] = field(default_factory=dict)
    commands: list[tuple[Command, ...]] = field(default_factory=list)
    set_up: list[Command] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def add_session(self, session: Session, gathered: Gathered) -> None:
        self.files |= session.files
        gathered.requirements += session.requirements
        gathered.uploads += session.uploads
        self.left_out += session.left_out
        if launches := session.launches:
            best = max(_rank([launch], self.files) for launch in launches)
            tests = [launch for launch in launches if best and not _rank([launch], self.files)]
            commands = [command for command in session.commands if command not in tests]
            self.left_out += map(str, tests)
            self.commands.append((*(c for c in self.set_up if c not in commands), *commands))
        else:
            self.set_up += [
                replace(c, end="\n")
                for c in session.commands[: 20 - len(self.set_up)]
                if shell.is_plain(session.commands)
            ]

    def add_script(self, name: str | None, script: PastedScript) -> None:
        if self.scripts and not name and len(self.scripts) < _MOST_CELLS:
            last_name, last = self.scripts[-1]
            if script.undefined & last.defines and (
                script.lacking or not last.times or script.undefined & HELPERS.keys()
            ):
                if len(last.text) < 200_000:
                    self.scripts[-1] = last_name, joined(last, script)
                return
        self.scripts.append((name, script))


def _read(blocks: Sequence[Block], gathered: Gathered) -> _Post:
    post = _Post()
    for block in blocks:
        if block.kind == "prose":
            for session in _sessions_in_prose(block.text):
                post.add_session(session, gathered)
        elif block.kind != "code" or block.info == "diff" or _NOT_CODE.match(block.text):
            continue
        elif is_generated(block.text):
            gathered.kernels += [block.text] if "def " in block.text or 'extern "C"' in block.text else []
        else:
            name, text = _name_of(block), re.sub(r"\A\s*\$ cat \S+\n", "", block.text)
            if script := script_of(text):
                post.leads[script.text] = block.lead
                if not _IS_ASIDE.search(block.lead) or script.times:
                    post.add_script(name if name and name.endswith(".py") else None, script)
                elif script.acts and script.imports and not script.lacking:
                    post.asides.append(Whole(None, script.completed(), block.lead))
                post.add_session(session_of(script.shell), gathered)
            else:
                if re.match(r"\s*(?:import|from) \w", text) and isinstance(error := parsed(text), SyntaxError):
                    gathered.syntax_error = f"line {error.lineno}: {error.msg}"
                session = session_of(block.text, is_script=block.info in ("sh", "bash", "shell", "zsh"))
                if name and not name.endswith(".py") and not any(name in str(launch) for launch in session.launches):
                    post.files[name] = text
                post.add_session(session, gathered)
    return post


def _name_scripts(post: _Post, wanted: list[str], gathered: Gathered) -> str | None:
    """Put the post's scripts among its files. Returns the one to start, where no command says."""
    taken = {name for name, _ in post.scripts if name}
    imports = {pair for _, script in post.scripts[:_MOST_CELLS] for pair in script.imports}
    imported = {f"{module}.py" for module, _ in imports}
    mains: list[tuple[str | None, PastedScript]] = []
    for name, script in post.scripts[:_MOST_CELLS]:
        provides = (
            f"{module}.py"
            for module, item in sorted(imports - script.imports)
            if item in script.defines and "." not in module
        )
        name = name or (None if script.acts and script.times else next(provides, None))
        if name:
            post.files[name] = script.completed()
        if script.lacking and script.acts and script.imports:
            gathered.undefined = script.lacking
        if name not in imported and script.is_whole:
            mains.append((name, script))
            post.wholes.append(Whole(name, script.completed(), post.leads.get(script.text, "")))
    if not mains:
        return None
    name, script = max(mains, key=lambda main: main[1].times)
    name = name or next((name for name in wanted if name not in taken and name not in post.files), DEFAULT_NAME)
    post.files[name] = script.completed()
    return f"{'python' if script.acts else 'pytest'} {name}" + ("" if script.times else " ")


def _note_others(gathered: Gathered, post: _Post, offers: Sequence[Offer], number: int, *, is_replaced: bool) -> None:
    """What is not chosen stays a reading. What a correction replaced comes after all others."""
    alone = Offer((*post.set_up, *shell.parse(f"python {DEFAULT_NAME}")), number, 1, explicit=False)
    files = gathered.files | post.files
    unused = [whole for whole in (*post.wholes, *post.asides) if whole.text not in post.files.values()]
    found = [*((offer, files) for offer in offers), *((alone, files | {DEFAULT_NAME: w.text}) for w in unused)]
    at = 0 if is_replaced else len(gathered.others)
    gathered.others[at:at] = found
    del gathered.others[_MOST_OTHERS:]


def _wanted_names(post: _Post, current: Offer | None) -> list[str]:
    """The scripts that a command starts, and that cannot be the repository's."""
    commands = [*post.commands[:50], *([current.commands] if current else [])]
    named = [name for lines in commands for name in scripts_named(shell.join(list(lines))) if name.endswith(".py")]
    return [name.rpartition("/")[2] for name in named if "/" not in name or name[0] in "/~"]


def _offers(post: _Post, number: int, start: str | None, files: dict[str, str]) -> list[Offer]:
    """Its commands, and one that starts its script if none of them does."""
    offers = [Offer(lines, number, _rank(lines, files | post.files)) for lines in post.commands[:50]]
    if start and not any(start.split()[1] in str(command) for offer in offers for command in offer.commands):
        offers.append(
            Offer((*post.set_up, *shell.parse(start)), number, 1 if start.endswith(" ") else 2, explicit=False)
        )
    return offers


def _with_the_rest(best: Offer, offers: Sequence[Offer], post: _Post) -> Offer:
    others = [c for offer in offers for c in offer.commands if is_launch(c) and offer.explicit]
    unused = [line for line in (*post.left_out, *map(str, others)) if line not in map(str, best.commands)]
    launches = tuple(command for command in others if str(command) in unused)
    return replace(best, left_out=tuple(dict.fromkeys(unused)), other_launches=launches, scripts=tuple(post.wholes))


def _names_the_script(gathered: Gathered, best: Offer, post: _Post, wanted: Sequence[str]) -> bool:
    """The author's own command for a script replaces the one that perfbot made up for it."""
    if not (wanted and best.explicit and gathered.offer and not gathered.offer.explicit):
        return False
    if DEFAULT_NAME in gathered.files and wanted[0] not in gathered.files | post.files:
        gathered.files[wanted[0]] = gathered.files[DEFAULT_NAME]
    return True


def _weigh(gathered: Gathered, post: _Post, number: int, *, corrects: bool, by_author: bool) -> Offer | None:
    """Take the post's best offer in place of the current one, if it is better. Returns that offer, taken or not."""
    current, wanted = gathered.offer, _wanted_names(post, gathered.offer)
    start = _name_scripts(post, wanted, gathered)
    offers = _offers(post, number, start, gathered.files)
    best, is_better = max(offers, key=lambda offer: offer.rank, default=None), False
    if best:
        names_script = by_author and _names_the_script(gathered, best, post, wanted)
        is_better = not current or corrects or best.rank > current.rank or names_script
    _note_others(gathered, post, offers, number, is_replaced=is_better)
    only_replaces_the_script = current and start and start.split()[1] in wanted
    if best and is_better and (best.explicit or not only_replaces_the_script):
        gathered.offer = _with_the_rest(best, offers, post)
    if len(gathered.files) < 200:
        gathered.files = gathered.files | post.files if is_better else post.files | gathered.files
    return best


def gather(posts: Sequence[tuple[int, Sequence[Block], bool]]) -> Gathered:
    """Each post comes with its number in the thread, and whether the thread's author wrote it."""
    gathered = Gathered()
    for number, blocks, by_author in posts:
        prose, current = "\n".join(block.text for block in blocks if block.kind == "prose"), gathered.offer
        corrects = bool(current and _CORRECTS.search(prose) and (by_author or not _ASKS.search(prose)))
        best = _weigh(gathered, _read(blocks, gathered), number, corrects=corrects, by_author=by_author)
        if current and corrects and not best:
            gathered.offer = _amended(current, prose)
    return gathered


def named_script(title: str, blocks: Sequence[Block]) -> Offer | None:
    """A script of the repository that the thread only names: in its title, or as something that it runs."""
    prose = "\n".join(re.sub(r"https?://\S+", "", block.text) for block in blocks if block.kind == "prose")
    run = re.findall(
        r"(?i)\b(?:run|ran|running|benchmark|tutorial|example|script)\W+(?:the\W+)?([\w./-]+\.py)\b", prose
    )
    names = [name for name in (*_FILE_NAME.findall(title), *run) if name.endswith(".py") and is_inside(name)]
    names = [name for name in names if not re.match(r"(.*/)?(setup|__init__)\.py|torch/", name)]
    return Offer(tuple(shell.parse(f"python {names[0]}")), 0, 1, explicit=False) if names else None


def _amended(offer: Offer, prose: str) -> Offer:
    """After "`--batch 64` instead of `--batch 32`", or "`-n 1` should be `-n 100`"."""
    command = shell.join(list(offer.commands))
    for one, link, other in re.findall(
        r"`([^`]{1,200})`,? (instead of|not|rather than|should (?:be|read|have been)) `([^`]{1,200})`", prose
    ):
        old, new = (one, other) if link.startswith("should") else (other, one)
        command = re.sub(rf"(?<!\S){re.escape(old)}(?!\S)", new.replace("\\", r"\\"), command)
    try:
        return replace(offer, commands=tuple(shell.parse(command)) or offer.commands)
    except shell.Unclosed:
        return offer
