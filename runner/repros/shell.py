"""Enough of the shell's grammar to take a script apart into simple commands, and to put it together again."""

import functools
import re
import shlex
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<space>[ \t]+|\\\n)
      | (?P<comment>\#[^\n]*)
      | (?P<end>&&|\|\||;;?|\n)
      | (?P<heredoc><<-?[ \t]*(?:'[^'\n]+'|"[^"\n]+"|\\?\w+))
      | (?P<word>(?:[^\s'"\\;&|$<]++|\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+"
           |\$\((?:[^()\n]++|\([^()\n]*+\))*+\)|\$|&(?!&)|\|(?!\|)|<<<|<(?!<))++)""",
    re.VERBOSE | re.DOTALL,
)
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# Programs that run another, with those of their options that take a value.
WRAPPERS = {
    "time": (), "env": ("-u",), "nice": ("-n",), "nohup": (), "sudo": (), "timeout": ("-s", "-k"), "exec": (),
    "taskset": (), "numactl": ("-C", "-m", "-N", "--physcpubind", "--membind", "--cpunodebind"),
    "do": (), "then": (), "else": (), "with-proxy": (), "stdbuf": (),
}  # fmt: skip


class Unclosed(ValueError):
    """A quote that never ends: the text is not shell, or not all of it."""


@dataclass(frozen=True)
class Command:
    raw: tuple[str, ...]  # the words as written, quotes included
    end: str = "\n"  # the operator after it
    heredoc: str | None = None

    @functools.cached_property
    def words(self) -> list[str]:
        return [unquote(word) for word in self.raw]

    @functools.cached_property
    def start(self) -> int:
        """Where the program's name stands, after any assignments and wrappers."""
        words, at = self.words, 0
        while at < len(words):
            if ASSIGNMENT.match(words[at]):
                at += 1
            elif (valued := WRAPPERS.get(words[at].rpartition("/")[2])) is not None:
                at += 1
                while at < len(words) and re.match(r"-|\d", words[at]):
                    at += 2 if words[at] in valued else 1
            else:
                break
        return min(at, len(words))

    @property
    def argv(self) -> list[str]:
        return self.words[self.start :]

    @property
    def program(self) -> str:
        return next(iter(self.argv), "").rpartition("/")[2]

    def __str__(self) -> str:
        line = " ".join(self.raw)
        if self.heredoc is None:
            return line
        return f"{line}\n{self.heredoc}{_delimiter(next(word for word in self.raw if _opens_heredoc(word)))}"


def unquote(word: str) -> str:
    if not any(char in word for char in "'\"\\"):
        return word
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def _opens_heredoc(word: str) -> bool:
    return word.startswith("<<") and not word.startswith("<<<")


def _delimiter(word: str) -> str:
    return word.lstrip("<-").strip().strip("'\"\\")


def parse(script: str) -> list[Command]:
    commands: list[Command] = []
    words: list[str] = []
    waiting: list[int] = []  # commands whose here-document starts after this line
    at, script = 0, script + "\n"
    while at < len(script):
        if not (token := _TOKEN.match(script, at)):
            raise Unclosed(script[at : at + 40])
        at = token.end()
        if token.lastgroup in ("word", "heredoc"):
            words.append(token[0].replace("\\\n", ""))
        elif token.lastgroup == "end" and not (token[0] == "\n" and words[-1:] == ["|"]):
            if words:
                waiting += [len(commands)] * any(map(_opens_heredoc, words))
                commands.append(Command(tuple(words), token[0]))
                words = []
            while token[0] == "\n" and waiting:
                opener = commands[index := waiting.pop(0)]
                name = _delimiter(next(word for word in opener.raw if _opens_heredoc(word)))
                close = re.compile(rf"^[ \t]*{re.escape(name)}[ \t]*$", re.MULTILINE).search(script, at)
                commands[index] = Command(opener.raw, "\n", script[at : close.start() if close else len(script)])
                at = close.end() if close else len(script)
    return [*commands, Command(tuple(words))] if words else commands


def join(commands: list[Command]) -> str:
    joints = {"\n": "\n", ";": "; "}
    ends = [joints.get(command.end, f" {command.end} ") for command in commands[:-1]]
    return "".join(f"{command}{end}" for command, end in zip(commands, [*ends, ""], strict=False))


def is_plain(commands: list[Command]) -> bool:
    """Whether they simply run one after another, with no loop, condition or group."""
    keywords = {"if", "for", "while", "until", "case", "[[", "{"}
    return not any(c.end == "||" or c.raw[0] in keywords or c.raw[0].startswith("(") for c in commands)


def failing_fast(script: str) -> str:
    """`sh -e` lets a failure pass on the left of `&&`. That is right for a guard, but not for a benchmark."""
    try:
        commands = parse(script)
    except Unclosed:
        return script
    guarded = [
        Command(("{", *command.raw, "||", "exit;", "}"), "&&")
        if command.end == "&&" and _must_succeed(command) and not any(c.end == "||" for c in _list_from(commands, at))
        else command
        for at, command in enumerate(commands)
    ]
    is_one_list = all(command.end == "&&" for command in commands[:-1])
    return script if guarded == commands or is_one_list else join(guarded)


def _must_succeed(command: Command) -> bool:
    is_whole = command.raw[0] not in ("do", "then", "else") and not {"(", ")"} & {
        command.raw[0][0],
        command.raw[-1][-1],
    }
    return is_whole and bool(re.match(r"(python|pytest|torchrun|bash$|sh$|cd$)|.*\.(py|sh)$", command.program))


def _list_from(commands: list[Command], start: int) -> list[Command]:
    """The commands from this one to the end of its `&&` and `||` list."""
    end = next((at for at in range(start, len(commands)) if commands[at].end not in ("&&", "||")), len(commands))
    return commands[start:end]
