"""The runs that a job has made, on disk.

A job decides everything from its runs, from one seed and from a few choices that are kept here. So a job that is
started again reaches the same findings from its journal, at no cost, and goes on from there.
"""

import os
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from runner.formats.digest import digest
from runner.runs.request import Executor, RunRequest
from runner.runs.run import Run
from runner.sandboxes.folders import remove

_FORMAT = 6  # part of every name, so a journal of another format is measured again and never misread
_ROUND, _STAMPS = TypeAdapter(list[Run]), TypeAdapter(dict[str, str])
_NO_INPUT = ("/proc/", "/sys/", "/dev/")


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


class Journal:
    """An executor that answers from the disk where it can, and otherwise asks another executor."""

    def __init__(self, folder: Path, identity: object, executor: Executor, own_folders: Sequence[Path]) -> None:
        """Stored runs are thrown away if the `identity` of the machine and the environment has changed.

        So they are if a file that they read has changed. Those in `own_folders` are known by their builds.
        """
        self._folder, self._executor = folder / digest(_FORMAT, identity), executor
        self._asked: Counter[str] = Counter()
        self._ignored = (*_NO_INPUT, *(f"{own}/" for own in own_folders))
        try:
            self._stamps = _STAMPS.validate_json((self._folder / "inputs").read_bytes())
            is_valid = all(_stamp(path) == stamp for path, stamp in self._stamps.items())
        except (FileNotFoundError, ValidationError):
            is_valid = False
        if not is_valid:
            remove(folder)
            self._folder.mkdir(parents=True)
            (self._folder / "seed").write_bytes(os.urandom(16))
            self._stamps = {}
        self.rng = random.Random((self._folder / "seed").read_bytes())

    def run(self, requests: Sequence[RunRequest]) -> list[Run]:
        """A round is kept whole, so that the two runs of a pair are never hours apart."""
        key = digest([request.key for request in requests])
        self._asked[key] += 1
        path = self._folder / f"{key}-{self._asked[key]}.json"
        try:
            return [run.model_copy(update={"is_reused": True}) for run in _ROUND.validate_json(path.read_bytes())]
        except (FileNotFoundError, ValidationError):  # a kill in mid-write leaves half a document
            runs = self._executor.run(requests)
            self._note_inputs(runs)
            path.write_bytes(_ROUND.dump_json(runs, exclude_defaults=True))
            return runs

    def as_first_chosen(self, choice: bool) -> bool:
        """For a choice that the clock or the budget makes. Made anew, it would lead away from the stored runs."""
        self._asked["choice"] += 1
        path = self._folder / f"choice-{self._asked['choice']}"
        if not path.exists():
            path.write_bytes(b"yes" * choice)
        return bool(path.read_bytes())

    def _note_inputs(self, runs: Sequence[Run]) -> None:
        new = {path for run in runs for path in run.inputs - self._stamps.keys() if not path.startswith(self._ignored)}
        if new or not self._stamps:
            self._stamps |= {path: _stamp(path) for path in new}
            (self._folder / "inputs").write_bytes(_STAMPS.dump_json(self._stamps))

    def delete(self) -> None:
        remove(self._folder.parent)
