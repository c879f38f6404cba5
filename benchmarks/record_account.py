"""Run a command of perfbot's, and save what its last account was made from. The tests replay such files without a GPU.

python -m benchmarks.record_account FILE.json.xz repro thread.md --sandbox local
"""

import lzma
import sys
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

from perfbot.cli import main as perfbot
from runner.account.account import Records
from runner.causes import explain
from runner.causes.finding import Explanation
from runner.formats.stored import Frozen
from runner.kernels.capture import Capture


class Saved(Frozen):
    records: Sequence[Records]
    captures: Sequence[Capture]
    levels_us: Sequence[float]
    labels: explain.Labels

    @classmethod
    def load(cls, path: Path) -> "Saved":
        return cls.model_validate_json(lzma.decompress(path.read_bytes()))

    def save(self, path: Path) -> None:
        path.write_bytes(lzma.compress(self.model_dump_json(exclude_defaults=True).encode()))

    def explained(self) -> Explanation:
        return _from_records(self.records, self.captures, self.levels_us, self.labels)


_from_records = explain.from_records


def main() -> None:
    path = Path(sys.argv.pop(1))

    def saving(*arguments: object) -> Explanation:
        saved = Saved.model_validate(dict(zip(Saved.model_fields, arguments, strict=True)))
        saved.save(path)
        return saved.explained()

    with mock.patch.object(explain, "from_records", saving):
        perfbot()


if __name__ == "__main__":
    main()
