"""Map a repro from its author's machine to this one."""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection

from runner.formats.job import Repro
from runner.formats.message import Message
from runner.repros import shell

_DEVICE_CHOICE = re.compile(r"(CUDA|HIP|ROCR)_VISIBLE_DEVICES=['\"]?[\dG]")
_HOME = re.compile(r"(~|\$HOME|\$\{HOME\}|/home|/Users|/root|/data|/workspace|/mnt|/scratch|/opt|/content)(/|$)")
_RESULT_FILE = re.compile(r"^(-[\w-]+=|>>?)?[~/](?:[\w./-]*/)?([\w.-]+\.(?:csv|json))$")
_OUTPUT_OPTION = re.compile(r"^(?:-o$|>|tee$|-.*(?:out|save|result|export|report|log))")
_OWN_MACHINE = ("taskset", "numactl", "sudo", "with-proxy")
_PROCESSES = re.compile(r"--(?:nproc[-_]per[-_]node|num[-_]gpus|num[-_]processes)[= ]+(\d{1,4})")


def gpus_needed(repro: Repro) -> int:
    """How many GPUs the repro asks for in so many words. Zero when it does not say."""
    counts = re.findall(r"\bN(?:UM_)?GPUS?=(\d{1,4})", repro.command)
    if re.search(r"cuda|nccl", " ".join([repro.command, *repro.files.values()]), re.IGNORECASE):
        counts += _PROCESSES.findall(repro.command)
    return max(map(int, counts), default=0)


def mentions_gpu(repro: Repro) -> bool:
    return bool(re.search(r"cuda|nccl|triton|gpu", " ".join([repro.command, *repro.files.values()]), re.IGNORECASE))


def _known_suffix(path: str, known: Collection[str]) -> str | None:
    parts = path.rstrip("/").split("/")
    return next((suffix for at in range(len(parts)) if (suffix := "/".join(parts[at:])) in known), None)


def _without_placement(command: shell.Command) -> list[str]:
    """Its words, less the choice of devices and cores."""
    kept, dropping = [], False
    for at, word in enumerate(command.raw):
        is_option = at < command.start and word not in shell.WRAPPERS and not shell.ASSIGNMENT.match(word)
        dropping = (at < command.start and word in _OWN_MACHINE) or (dropping and is_option)
        if not dropping and not _DEVICE_CHOICE.match(word):
            kept.append(word)
    return [] if kept == ["export"] else kept


def placement_in(script: str) -> list[str]:
    """The words by which a command chooses its devices and cores."""
    try:
        return [word for one in shell.parse(script) for word in one.raw if word not in _without_placement(one)]
    except shell.Unclosed:
        return []


def _mapped_cd(words: list[str], folder: str, cwd: str, files: set[str]) -> tuple[list[str], str]:
    """The command's words, and where it leads."""
    folders = {path[:at] for path in files for at, char in enumerate(path) if char == "/"}
    target = posixpath.normpath(posixpath.join(cwd, folder))
    if target == "." or target in folders or target.startswith("/tmp"):
        return words, target
    target = _known_suffix(folder, folders) or "."
    return [] if target == cwd else ["cd", shlex.quote(posixpath.relpath(target, cwd))], target


def _mapped_words(words: list[str], files: set[str], cwd: str, exists: Callable[[str], bool]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word if _is_input(before, word, exists) else _mapped_word(word, files, cwd) for before, word in pairs]


def localise(
    repro: Repro,
    paths: Collection[str],
    exists: Callable[[str], bool] = lambda _: False,
    *,
    keeps_placement: bool = False,
) -> tuple[Repro, list[Message]]:
    """`paths` are the files of the tree that the command will run in. `exists` asks the sandbox's machine."""
    try:
        commands = shell.parse(repro.command) if repro.from_thread else []
    except shell.Unclosed:
        return repro, []
    files = {*paths, *repro.files}
    made = {word for command in commands if command.program == "mkdir" for word in command.argv}
    is_plain = shell.is_plain(commands)
    launches = [command for command in commands if is_plain and command.program.startswith("python")]
    mapped, changed, cwd = [], [], "."
    for command in commands:
        words = list(command.raw) if keeps_placement else _without_placement(command)
        if command.program == "cd" and len(command.argv) == 2 and command.argv[1] not in made:
            words, cwd = _mapped_cd(words, command.argv[1], cwd, files)
        else:
            words = _mapped_words(words, files, cwd, exists)
        if words != list(command.raw):
            changed.append(" ".join(word for word in command.raw if word not in words or word == "cd"))
        if len(launches) > 1 and command in launches:  # so that like-named results of two programs stay apart
            mapped.append(shell.Command(("echo", "part", str(launches.index(command) + 1)), "&&"))
        if words:
            mapped.append(shell.Command(tuple(words), command.end, command.heredoc))
    if not changed and len(launches) < 2:
        return repro, []
    return repro.model_copy(update={"command": shell.join(mapped)}), [
        Message("localised", parts=changed)
    ] if changed else []


def _is_input(before: str, word: str, exists: Callable[[str], bool]) -> bool:
    """Whether a word names a data file that is here to be read, as against one that the command will write."""
    found = _RESULT_FILE.fullmatch(word)
    return bool(found and not _OUTPUT_OPTION.search(found[1] or before) and exists(word.removeprefix(found[1] or "")))


def _mapped_word(word: str, files: Collection[str], cwd: str) -> str:
    path = shell.unquote(word)
    if re.fullmatch(r"(?:[~/$]\S*/)?python3\.\d+|[~/$]\S*/python3?", path):
        return "python"
    if _HOME.match(path) and (found := _known_suffix(path, files)):
        return shlex.quote(posixpath.relpath(found, cwd))
    # Results are read from the tree, where each run also starts without the last one's.
    return _RESULT_FILE.sub(r"\1\2", word)


def scripts_named(command: str) -> list[str]:
    """The paths, from the tree's root, of the scripts and modules that the command starts."""
    try:
        commands = shell.parse(command)
    except shell.Unclosed:
        return []
    found, cwd = [], "."
    for simple in commands:
        argv = simple.argv
        if simple.program == "cd" and len(argv) == 2:
            cwd = posixpath.join(cwd, argv[1])
        modules = [argv[at + 1].replace(".", "/") + ".py" for at, word in enumerate(argv[:-1]) if word == "-m"]
        names = [name for word in argv if (name := word.partition("::")[0]).endswith((".py", ".sh"))]
        found += [posixpath.normpath(posixpath.join(cwd, name)) for name in (*modules, *names)]
    return found


def is_one_script(command: str) -> bool:
    """Whether the command ends in one Python script or module, whose output goes nowhere else, and starts no other."""
    try:
        *set_up, last = shell.parse(command)
    except (shell.Unclosed, ValueError):
        return False
    is_plain = shell.is_plain([*set_up, last]) and not any(re.match(r"\d?[<>|&]", word) for word in last.raw)
    is_direct = all(shell.ASSIGNMENT.match(word) or word == "env" for word in last.raw[: last.start])
    return (
        is_plain
        and is_direct
        and last.program in ("python", "python3")
        and all(c.program in ("cd", "export", "unset", "") for c in set_up)
    )
