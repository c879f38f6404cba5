"""A watch list as files that a team can review: for each benchmark, `NAME/benchmark.toml` and the repro's own files."""

import difflib
import tomllib
from collections.abc import Sequence
from pathlib import Path

import tomlkit
from pydantic import Field, ValidationError

from bot.watch.benchmark import FORMAT, MIGRATIONS, Benchmark, checked_name
from bot.watch.watch_list import ListEntry
from runner.formats.job import Repro
from runner.formats.problem import Problem
from runner.formats.stored import Frozen, upgraded
from runner.formats.text import decode

_DEFINITION, _FILES = "benchmark.toml", "files"
_LARGEST_FILE = 2**20


class _Heading(Frozen):
    """The keys of the file that are not those of `Benchmark`."""

    command: str = Field(pattern=r"\S")
    files: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    thread: int | None = Field(default=None, gt=0, lt=2**31)
    approved_by: str | None = None


def write(entries: Sequence[ListEntry], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for entry in entries:
        repro = entry.benchmark.repro
        heading = _Heading(
            command=repro.command,
            files=tuple(repro.files),
            requirements=repro.requirements,
            thread=entry.thread,
            approved_by=entry.approved_by,
        )
        table = {"format": FORMAT, **heading.model_dump(mode="json", exclude_defaults=True)}
        table |= entry.benchmark.model_dump(mode="json", exclude_defaults=True, exclude={"repro"})
        texts = {_DEFINITION: tomlkit.dumps(table), **{f"{_FILES}/{name}": text for name, text in repro.files.items()}}
        for name, text in texts.items():
            path = _inside(folder, folder / entry.name / name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())


def names_in(folder: Path) -> list[str]:
    return sorted(path.parent.name for path in folder.glob(f"*/{_DEFINITION}"))


def read(folder: Path, importer: str) -> list[ListEntry]:
    """Whoever wrote the files is not known, so each repro counts as a stranger's, and the importer approves it."""
    if not (paths := sorted(folder.glob(f"*/{_DEFINITION}")) or list(folder.glob(_DEFINITION))):
        raise Problem("no_benchmarks_in", folder=folder)
    return [_entry(folder, path, importer) for path in paths]


def _entry(folder: Path, path: Path, importer: str) -> ListEntry:
    try:
        table = upgraded({"format": FORMAT, **tomllib.loads(_text(folder, path))}, FORMAT, MIGRATIONS)
        known = [*_Heading.model_fields, *Benchmark.model_fields.keys() - {"repro"}]
        if unknown := next((key for key in table if key not in known), None):
            raise Problem(
                "unknown_setting", key=unknown, where=path, nearest=difflib.get_close_matches(unknown, known, 1, 0)[0]
            )
        heading = _Heading.model_validate(table)
        files = {name: _text(folder, path.parent / _FILES / name) for name in heading.files}
        repro = Repro(command=heading.command, files=files, requirements=heading.requirements, from_thread=True)
        rest = {key: value for key, value in table.items() if key not in _Heading.model_fields}
        benchmark = Benchmark.model_validate({**rest, "repro": repro})
    except ValidationError as error:
        first = error.errors()[0]
        raise Problem(
            "bad_benchmark", path=path, error=f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        ) from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise Problem("bad_benchmark", path=path, error=str(error)) from error
    approvers = dict.fromkeys([*(heading.approved_by or importer).split(", "), importer])
    return ListEntry(checked_name(path.absolute().parent.name), benchmark, ", ".join(approvers), heading.thread)


def _inside(folder: Path, path: Path) -> Path:
    if not path.resolve().is_relative_to(folder.resolve()):
        raise Problem("leaves_the_folder", path=path)
    return path


def _text(folder: Path, path: Path) -> str:
    if _inside(folder, path).stat().st_size > _LARGEST_FILE:
        raise Problem("benchmark_file_too_large", path=path, limit=_LARGEST_FILE)
    return decode(path.read_bytes(), path)
