"""The runs that a job has made, on disk, so that a restart replays them and goes on from there."""

import os
import random
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from runner.formats.digest import digest
from runner.runs.run import Run

_FORMAT = 1  # part of every name, so a journal of another format is measured again and never misread


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._asked: Counter[str] = Counter()
        self.replayed = 0
        folder.mkdir(exist_ok=True)
        seed = folder / "seed"  # a replay has to shuffle its pairs as the first attempt did
        if not seed.exists():
            seed.write_bytes(os.urandom(16))
        self.rng = random.Random(seed.read_bytes())

    def run(self, identity: object, make: Callable[[], Run]) -> Run:
        """The next run of this kind: from the journal if it is there, else made now and written down."""
        key = digest(_FORMAT, identity)
        self._asked[key] += 1
        path = self._folder / f"{key}-{self._asked[key]}.json"
        try:
            run = Run.model_validate_json(path.read_bytes())
            self.replayed += 1
        except (FileNotFoundError, ValidationError):  # a kill in mid-write leaves half a document
            run = make()
            path.write_text(run.model_dump_json(exclude_defaults=True))
        return run
