"""Source builds: the operator's command, run in the sandbox and cached by commit."""

import os
import re
import shutil
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path

from runner.builds.build import Build, Link, Recipe
from runner.builds.environment import NATIVE_SUFFIXES
from runner.builds.git import Repository, git
from runner.builds.layout import Layout, layout_of
from runner.builds.overlay import prefix_of
from runner.builds.store import Store
from runner.formats.digest import digest
from runner.formats.job import Revision
from runner.formats.problem import Problem
from runner.sandboxes.files import regular_files
from runner.sandboxes.folders import remove

_LARGEST_WHEEL = 32 * 2**30  # unpacked


def _is_product(path: str, layout: Layout) -> bool:
    beside = path.rpartition("/")[0] in layout.roots and path.endswith(NATIVE_SUFFIXES)
    is_metadata = path.partition("/")[0].endswith((".egg-info", ".dist-info"))
    is_vendored = path.partition("/")[0].endswith(".libs")
    return (layout.holds(path) or beside or is_metadata or is_vendored) and not re.search(r"\.(o|pyc)$", path)


class SourceBuilds(Recipe):
    runs_native_changes = True

    def __init__(
        self,
        repository: Repository,
        store: Store,
        identity: str,
        scratch: Path,
        compile_in: Callable[[Path], None],
        scripts: Collection[str],
    ) -> None:
        """`identity` covers the command and the environment. `compile_in` runs the command on a checkout."""
        self._repository, self._store, self._identity = repository, store, identity
        self._scratch, self._compile_in, self._scripts = scratch, compile_in, scripts

    def make(self, revision: Revision) -> Build:
        assert revision.commit
        commit = revision.commit
        files = self._repository.files(commit)
        layout = layout_of(files, self._scripts)

        def fill(folder: Path) -> None:
            self._check_out(commit, has_submodules=".gitmodules" in files)
            self._compile_in(self._scratch)
            self._unpack_built_wheel(layout)
            for path in regular_files(self._scratch):
                if path not in files and _is_product(path, layout):
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(self._scratch / path, folder / path)
                    os.chmod(folder / path, 0o555)
            remove(self._scratch)

        key = digest("source", commit, self._identity)
        products = self._store.entry(key, fill)
        links = {path: Link(str(products / path)) for path in regular_files(products)}
        return Build(
            key, revision, "source", {**files, **links}, layout.roots, tuple(layout.packages), mounts=(products,)
        )

    def _unpack_built_wheel(self, layout: Layout) -> None:
        """A wheel in `dist/` takes the place of the checkout, with its files where an in-place build would put them."""
        if wheel := next((name for name in regular_files(self._scratch / "dist") if name.endswith(".whl")), None):
            unpacked = self._scratch.with_name("unpacked")
            try:
                with zipfile.ZipFile(self._scratch / "dist" / wheel) as archive:
                    if sum(entry.file_size for entry in archive.infolist()) > _LARGEST_WHEEL:
                        raise Problem("bad_built_wheel", name=wheel)
                    archive.extractall(unpacked)
            except zipfile.BadZipFile as error:
                raise Problem("bad_built_wheel", name=wheel) from error
            remove(self._scratch)
            for path in list(regular_files(unpacked)):
                top = path.partition("/")[0].partition(".")[0]
                target = self._scratch / ((prefix_of(layout, top) if top in layout.packages else "") + path)
                target.parent.mkdir(parents=True, exist_ok=True)
                (unpacked / path).rename(target)
            remove(unpacked)

    def _check_out(self, commit: str, has_submodules: bool) -> None:
        remove(self._scratch)
        git("clone", "--quiet", "--shared", "--no-checkout", "--", self._repository.path, self._scratch)
        with open(self._scratch / ".git/objects/info/alternates", "a") as lent:
            lent.writelines(f"{store}\n" for store in self._repository.stores)
        git("-C", self._scratch, "-c", "core.hooksPath=/dev/null", "checkout", "--quiet", "--detach", commit)
        if has_submodules:
            # Submodules are fetched outside the sandbox, so only from addresses that the default branch has had.
            base = self._repository.merge_base(commit, "HEAD")
            if base is None or ".gitmodules" in self._repository.changed(base, commit):
                raise Problem("new_submodules", commit=commit[:7])
            git("-C", self._scratch, "remote", "set-url", "origin", self._repository.origin() or self._repository.path)
            git("-C", self._scratch, "submodule", "--quiet", "update", "--init", "--recursive")
        remove(self._scratch / ".git")
        for folder, _, _ in os.walk(self._scratch):
            os.chmod(folder, 0o777)
