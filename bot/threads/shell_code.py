"""Shell as people paste it: behind prompts, mixed with its output, or in the middle of a sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from runner.formats.job import is_inside
from runner.repros import shell
from runner.repros.shell import Command
from runner.repros.uploads import without_uploads

_PROMPT = re.compile(
    r"""[ \t]*+(?:\([\w./+ -]{1,60}\)[ ]?){0,3}
    (?: \[[^\]\n]{1,200}\][ ]?[$\#%>]                    # [user@host dir]$
      | [\w.-]{1,60}@[\w.-]{1,80}[^$\#%\n]{0,200}?[$\#%](?=[ ]|\w) # user@host:dir$
      | (?:bash|sh|zsh)-[\d.]+[$\#] | [\w.-]{0,60}:?[~/][\w./~-]{0,120}[ ]?(?:\([^)\n]{1,80}\)[ ]?)?[$\#%](?=[ ])
      | PS[ ][^>\n]{1,200}> | [A-Z]:\\[^>\n]{0,200}> | ➜[ ]+\S+(?:[ ]git:\(\S+\))?(?:[ ]✗)?
      | [$%❯➜λ›](?=[ ]) | !(?=\w) | \$(?=python|pytest|torchrun|[A-Z_]+=)
    )[ ]*""",
    re.VERBOSE,
)
_STRAIGHT = str.maketrans({"“": '"', "”": '"', "„": '"', "‘": "'", "’": "'", "−": "-", "‑": "-"})
_PYTHON = re.compile(r"i?python[\d.]*(?:\.exe)?|\$\{?PYTHON\}?")
_LAUNCHERS = {
    "pytest", "py.test", "torchrun", "deepspeed", "mpirun", "mpiexec", "hyperfine", "nsys", "ncu", "asv", "srun",
    "perf",
    "py-spy", "accelerate", "vllm", "tune", "lm_eval", "bash", "sh", "make", "uv", "poetry", "pixi", "tox",
}  # fmt: skip
_SET_UP = {"cd", "export", "unset", "mkdir", "ulimit", "pushd", "popd", "for", "while", "done", "if", "fi"}
_FILE_TOOLS = {
    "cp", "mv", "rm", "ln", "touch", "sed", "awk", "echo", "printf", "cat", "head", "tail", "tar", "unzip", "gunzip",
    "chmod", "dd", "truncate", "source", ".", "set", "exit", "true", "[", "[[", "test", "sleep", "elif", "seq",
}  # fmt: skip
_DISPLAYS = [
    "echo",
    "printf",
    "cat",
    "head",
    "tail",
    "ls",
    "pwd",
    "nvidia-smi",
    "lscpu",
    "uname",
    "which",
    "grep",
    "clear",
]
_COMMON_WORDS = frozenset(
    ["is", "are", "was", "the", "it", "but", "gives", "takes", "shows", "and", "me", "we", "this", "that", "now"]
)
_SHOWS_VERSIONS = re.compile(
    r"collect_env|--version\b|^\S+ -V$|pip3? (?:list|show|freeze)|^git (?:log|status|rev-parse|show|diff)\b"
    r"|-c .{0,120}print\([\w.]*(?:__version__|is_available|__config__|version\.|get_device_name)"
)
_ENVIRONMENT = re.compile(
    r"setup\.py|-m (?:pip|venv|build|ensurepip)\b|\b(?:install|download|build|setup)\w*\.(?:py|sh)\b|activate\b"
    r"|^make\b|^(?:source|\.) [~/$]|^python\S*$"
)
_NOT_A_BENCHMARK = re.compile(
    rf"{_SHOWS_VERSIONS.pattern}|setup\.py|-m (?:pip|venv|build|ensurepip)\b"
    r"|\b(?:install|download|prepare|convert|build|setup)\w*\.(?:py|sh)\b"
    r"|^make\b(?!.*(?:bench|perf))|^(?:uv|poetry|pixi) (?!run)|^accelerate (?!launch)|^vllm (?!bench)|^perf (?!stat)"
)
_SURELY_SHELL = re.compile(
    r"(?:git|conda|mamba|wget|curl|docker|apt|apt-get|sudo|cmake|ninja|huggingface-cli|hf) +[a-z-]"
)
_ARGUMENT = re.compile(r"-|\S*[/=]|\S+\.(?:py|sh)\b")


@dataclass
class Session:
    """What one block of shell amounts to."""

    commands: list[Command] = field(default_factory=list)  # to run, and the set-up for it
    files: dict[str, str] = field(default_factory=dict)
    requirements: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # commands that cannot run in a sandbox
    uploads: list[str] = field(default_factory=list)  # commands and flags that would publish something

    @property
    def launches(self) -> list[Command]:
        return [command for command in self.commands if is_launch(command)]


def straightened(text: str) -> str:
    """Undo what chat programs and word processors do to quotes and dashes."""
    return (
        re.sub(
            r"(?<= )[–—](?=\w)", lambda dash: "--" if re.match(r"\w\w", text[dash.end() :][:2]) else "-", text
        ).translate(_STRAIGHT)
        if not text.isascii()
        else text
    )


def is_launch(command: Command) -> bool:
    """Whether it starts something that could be the repro."""
    argv = command.argv
    if not argv or _NOT_A_BENCHMARK.search(" ".join([command.program, *argv[1:]])[:1000]):
        return False
    if _PYTHON.fullmatch(command.program):
        return len(argv) > 1 and bool(_ARGUMENT.match(argv[1]) or command.heredoc)
    if command.program in _LAUNCHERS:
        return any(map(_ARGUMENT.match, argv[1:4])) or (command.program == "make" and len(argv) == 2)
    return bool(re.fullmatch(r"\.{1,2}/[\w./-]+|[\w./-]+\.sh", argv[0]))


def _is_set_up(command: Command) -> bool:
    argv = command.argv
    if command.raw in (("do",), ("then",), ("else",)):
        return True
    if not argv:
        return all(shell.ASSIGNMENT.match(word) and word.split("=")[0].isupper() for word in command.raw)
    return (
        argv[0] in _SET_UP
        and (argv[0] != "export" or all(map(shell.ASSIGNMENT.match, argv[1:])))
        and (argv[0] != "cd" or len(argv) == 2)
    )


def _is_install(command: Command) -> bool:
    return "install" in command.argv[:5] and any(re.fullmatch(r"pip[\d.]*", word) for word in command.argv[:3])


def _requirements(argv: list[str]) -> list[str]:
    words = argv[argv.index("install") + 1 :]
    valued = {"-r", "-e", "-i", "-f", "-c", "--index-url", "--extra-index-url", "--find-links", "--target"}
    names = [word for before, word in zip(["", *words], words, strict=False) if before not in valued]
    return [name for name in names if re.fullmatch(r"[A-Za-z][\w.-]*(\[[\w,-]+\])?([<>=~!]=?[\w.*+,<>=!-]+)?", name)]


def _entries(lines: list[str], prompted: bool) -> Iterator[str]:
    """Each command with the lines that continue it. In a session with prompts, all else is output."""
    at = 0
    while at < len(lines):
        prompt = _PROMPT.match(lines[at]) or re.match(r"\s*(?:> |\([\w.-]+\) )", lines[at])
        entry, at = [lines[at][prompt.end() if prompt else 0 :].strip()], at + 1
        if (prompted and not prompt) or not entry[0]:
            continue
        while at < len(lines) and (entry[-1].endswith(("\\", "&&", "|")) or re.match(r"\s*--[a-z]", lines[at])):
            following = re.sub(r"^\s*> ", "", lines[at]).strip()
            entry[-1] += "" if entry[-1].endswith(("\\", "&&", "|")) else " \\"
            entry, at = [*entry, following] if following else entry, at + 1
        text, closer = "\n".join(entry), None
        if heredoc := re.search(r"(?<!<)<<-? ?['\"]?(\w+)", text):
            closer = rf"(?:> )?\s*{heredoc[1]}\s*$"
        elif (quote := re.search(r" -c +(['\"])", text)) and text.count(quote[1], quote.start()) % 2:
            closer = rf".*{quote[1]}\s*(?:[|>&].*)?$"
        if closer:
            end = next((n + 1 for n in range(at, len(lines)) if re.match(closer, lines[n])), len(lines))
            body, at = lines[at:end], end
            is_prompted = bool(body) and all(line.startswith(">") for line in body)
            text = "\n".join([text, *(line[2:] if is_prompted else line for line in body)])
        yield text


def _take(commands: list[Command], session: Session, *, is_sure: bool) -> None:
    """One line's commands. `is_sure` says that the line is shell, and cannot be output or prose."""
    is_shell = is_sure or any(is_launch(command) or _is_set_up(command) for command in commands)
    for written in commands:
        command, upload = without_uploads(written)
        session.uploads += [upload] if upload and is_shell else []
        if not command.raw:
            _mend_list(session, written)
        elif command.heredoc is not None and command.program in ("cat", "tee"):
            names = [
                word.lstrip(">") for word in command.words[1:] if not word.startswith(("<<", "-")) and word.strip(">")
            ]
            if names and is_inside(name := names[0] if is_inside(names[0]) else names[0].rpartition("/")[2]):
                session.files[name.removeprefix("./")] = command.heredoc
        elif is_launch(command):
            if not any(command.words == earlier.words for earlier in session.launches[-20:]):
                session.commands.append(_without_display(command))
        elif _is_install(command):
            session.requirements += _requirements(command.argv)
            _mend_list(session, command)
        elif _is_set_up(command) or (is_shell and _prepares_work(command)):
            session.commands.append(command)
        elif is_shell:
            session.left_out += [] if _only_shows(command) else [str(command)]
            _mend_list(session, command)


def _mend_list(session: Session, dropped: Command) -> None:
    """The command before a dropped one must not be joined by `||` or `&&` to whatever comes next."""
    if session.commands and session.commands[-1].end in ("&&", "||") and dropped.end not in ("&&", "||"):
        session.commands[-1] = replace(session.commands[-1], end=dropped.end)


def _prepares_work(command: Command) -> bool:
    """Whether it can change what the repro does, and can run in a sandbox. perfbot makes the environment itself."""
    text = " ".join(command.words)
    is_local = (
        command.program in _FILE_TOOLS or bool(_PYTHON.fullmatch(command.program)) or command.program in ("bash", "sh")
    )
    return is_local and not _only_shows(command) and not _ENVIRONMENT.search(text[:1000])


def _only_shows(command: Command) -> bool:
    is_redirected = any(word.startswith(">") or word in ("|", "-i") for word in command.raw)
    return (command.program in _DISPLAYS and not is_redirected) or bool(
        _SHOWS_VERSIONS.search(" ".join(command.argv)[:1000])
    )


def _without_display(command: Command) -> Command:
    """Less a trailing `&` or `| tee log`: the runner waits for the output, and keeps it."""
    raw = list(command.raw)
    end = next((at for at in range(len(raw)) if raw[at] == "&" or raw[at : at + 2] == ["|", "tee"]), len(raw))
    return Command(tuple(raw[:end]), command.end, command.heredoc)


def session_of(text: str, *, in_prose: bool = False, is_script: bool = False) -> Session:
    """`is_script` says that the block is marked as shell, so that what stands above its command is no output."""
    lines = straightened(text).split("\n")
    if not in_prose and not any(
        re.match(r"\s*(?:\S+=\S* +)*(?:python|pytest|torchrun|bash|\./)", line) for line in lines
    ):
        # With no command in sight, `#` is root's prompt and not a comment.
        lines = [
            re.sub(
                r"^# (?=(?:\w+=\S* +)*(?:python\S* \S+\.py|python\S* -|pytest |torchrun |cd |export \w+=))", "$ ", line
            )
            for line in lines
        ]
    prompts = [
        prompt and line[prompt.end() :]
        for line in lines
        if (prompt := _PROMPT.match(line)) and prompt[0].strip() != "!"
    ]
    session = Session()
    for entry in _entries(lines, any(prompts) and not in_prose):
        if in_prose:
            entry = re.sub(r"^(?:[A-Za-z]+ ){0,3}[A-Za-z]+: +", "", entry)
        if not re.match(r"[\w./$~]|\[\[? [-!\"$]", entry) or (in_prose and not re.match(r"[a-z./~]|[A-Z_\d]+=", entry)):
            continue
        try:
            commands = shell.parse(entry)
        except shell.Unclosed:
            continue
        if not (in_prose and any(map(_reads_as_a_sentence, commands))):
            is_known = bool(_SURELY_SHELL.match(entry) or (commands and _prepares_work(commands[0])))
            is_above = is_script and not session.launches and entry[0].islower()
            _take(commands, session, is_sure=not in_prose and (any(prompts) or is_known or is_above))
    while (
        session.launches
        and not is_launch(last := session.commands[-1])
        and last.program not in ("done", "fi", "exit", "true")
    ):
        session.commands.pop()
    return session


def _reads_as_a_sentence(command: Command) -> bool:
    return bool(_COMMON_WORDS & set(command.raw)) or (command.program in ("for", "while", "if") and command.end != ";")
