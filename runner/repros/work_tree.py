"""Absolute paths into the user's work tree. In a run they mean that side's own copy, as relative ones do."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath


@dataclass(frozen=True)
class WorkTree:
    root: str
    paths: frozenset[str]  # of the files and the folders that the sides have

    @classmethod
    def of(cls, root: str, files: Collection[str]) -> "WorkTree":
        return cls(root, frozenset({*files, *(str(up) for file in files for up in PurePosixPath(file).parents)}))

    def moved(self, text: str, copy: Path) -> str:
        """A path to what git does not have, such as a virtual environment, stays as it is."""

        def replacement(found: re.Match[str]) -> str:
            rest = text[found.end() : found.end() + 4096].lstrip("/")
            ends = (end.start() for end in re.finditer(r"""[\s:'";|&)]|$""", rest))
            is_tracked = any(str(PurePosixPath(rest[:end])) in self.paths for end in ends)
            return str(copy) if is_tracked else found[0]

        return re.sub(rf"""(?<![\w./-]){re.escape(self.root)}(?=[/\s:'";|&)]|$)""", replacement, text)
