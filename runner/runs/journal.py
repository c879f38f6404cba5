"""The runs that a job has made, on disk.

A job decides everything from its runs and from one seed. So a job that is started again reaches the same findings
from its journal, at no cost, and goes on from there.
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

_FORMAT = 2  # part of every name, so a journal of another format is measured again and never misread
_ROUND = TypeAdapter(list[Run])


class Journal:
    """An executor that answers from the disk where it can, and otherwise asks another executor."""

    def __init__(self, folder: Path, identity: object, executor: Executor) -> None:
        """`identity` describes the machine and the environment. Runs that were made on another are thrown away."""
        self._folder, self._executor = folder / digest(_FORMAT, identity), executor
        self._asked: Counter[str] = Counter()
        if not (seed := self._folder / "seed").exists():
            remove(folder)
            self._folder.mkdir(parents=True)
            seed.write_bytes(os.urandom(16))
        self.rng = random.Random(seed.read_bytes())

    def run(self, requests: Sequence[RunRequest]) -> list[Run]:
        """A round is kept whole, so that the two runs of a pair are never hours apart."""
        key = digest([request.key for request in requests])
        self._asked[key] += 1
        path = self._folder / f"{key}-{self._asked[key]}.json"
        try:
            return _ROUND.validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):  # a kill in mid-write leaves half a document
            runs = self._executor.run(requests)
            path.write_bytes(_ROUND.dump_json(runs, exclude_defaults=True))
            return runs

    def delete(self) -> None:
        remove(self._folder.parent)
