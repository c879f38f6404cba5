"""Open a repository: a local one as it is, and a remote one as a cached clone, with those of its submodules."""

import base64
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

from runner.builds.git import Repository, git
from runner.formats.job import Source
from runner.formats.problem import Check, Problem, never_stop
from runner.formats.text import redact, without_login
from runner.sandboxes.folders import wait_for_lock

_DEEPEST_SUBMODULE = 3


def is_remote(location: str) -> bool:
    return bool(re.match(r"[a-z+]+://|[\w.-]+@[\w.-]+:", location))


def open_repository(
    source: Source, data_dir: Path, token: str | None = None, have: Iterable[str] = (), check: Check = never_stop
) -> Repository:
    """A remote repository is fetched unless its clone holds all of `have`. `token` has to be meant for its host."""
    if is_remote(source.location):
        return _with_submodules(source, data_dir, token, list(have), check)
    try:
        found = git("-C", source.location, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir")
    except Problem as error:
        raise Problem("not_a_repository", location=source.location) from error
    own, common = map(Path, os.fsdecode(found).splitlines())
    return Repository(
        own,
        [*{*_git_folders_below(own / "modules"), *_git_folders_below(common / "modules"), *_embedded(own)}],
        source.objects,
    )


def _git_folders_below(folder: Path) -> Iterator[Path]:
    for at, inner, _ in os.walk(folder):
        if "objects" in inner and "refs" in inner:
            inner[:] = {"modules"} & set(inner)
            yield Path(at)


def _embedded(git_folder: Path) -> list[Path]:
    """Those of submodules that were added from a clone which was there already."""
    declared = _declared(Repository(git_folder), "HEAD") if (git_folder.parent / ".gitmodules").exists() else {}
    return [folder for path in declared if (folder := git_folder.parent / path / ".git").is_dir()]


def _declared(repository: Repository, commit: str) -> dict[str, str]:
    """The address of each submodule, by its path."""
    with suppress(Problem):
        lines = repository.text("config", "--blob", f"{commit}:.gitmodules", "-z", "--list").split("\0")
        values = {key: value for key, _, value in (line.partition("\n") for line in lines)}
        return {path: values.get(f"{key[:-4]}url", "") for key, path in values.items() if key.endswith(".path")}
    return {}


def _with_submodules(
    source: Source, data_dir: Path, token: str | None, wanted: list[str], check: Check, depth: int = 0
) -> Repository:
    """Submodules are fetched outside the sandbox, so only from the addresses that the default branch has."""
    clone, folders = _cloned(source, data_dir, token, wanted, check), list[Path]()
    declared = _declared(clone, "HEAD") if depth < _DEEPEST_SUBMODULE else {}
    trees = [clone.files(commit) for commit in wanted if declared and clone.resolve(commit)]
    for path in {path for tree in trees for path in clone.wanted_submodules(tree) if path in declared}:
        address = urljoin(f"{source.location}/", declared[path]) if "://" in source.location else declared[path]
        if address.startswith(("https://", *(["file://"] if source.location.startswith("file://") else []))):
            commits = [tree[path].sha for tree in trees if path in tree]
            is_same_host = address.split("/")[:3] == source.location.split("/")[:3]
            with suppress(Problem):  # the report names a submodule that is missing
                own_token = token if is_same_host else None
                inner = _with_submodules(Source(location=address), data_dir, own_token, commits, check, depth + 1)
                folders += [inner.path, *inner.submodules]
    return Repository(clone.path, folders)


def _cloned(source: Source, data_dir: Path, token: str | None, wanted: list[str], check: Check) -> Repository:
    identity = (source.name or source.location).lower() + source.location.partition("://")[2].partition("/")[0]
    stem = re.sub(r"\W", "-", source.location.rstrip("/").removesuffix(".git").rpartition("/")[2])
    clone = Repository(data_dir / "repos" / hashlib.sha256(identity.encode()).hexdigest()[:16] / f"{stem}.git")
    clone.path.parent.mkdir(parents=True, exist_ok=True)
    with open(clone.path.parent / "lock", "w") as lock:
        wait_for_lock(lock.fileno(), check)
        if not (wanted and clone.path.exists() and all(map(clone.resolve, wanted))):
            try:
                _fetch_with(token, clone, source, wanted, check)
            except Problem as error:
                raise Problem(
                    "cannot_fetch", location=without_login(source.location), error=redact(str(error), ())
                ) from error
    return clone


def _fetch_with(token: str | None, clone: Repository, source: Source, wanted: list[str], check: Check) -> None:
    """The token goes through the environment, so that it is neither in the process list nor on disk.

    git would carry it along a redirect to any host. So a repository that has moved is fetched without it.
    """
    env = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
    if token:
        header = "Authorization: Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
        with_token = {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": header}
        with_token |= {"GIT_CONFIG_KEY_1": "http.followRedirects", "GIT_CONFIG_VALUE_1": "false"}
        try:
            return _fetch(clone, source, wanted, env | with_token, check)
        except Problem as problem:
            if not re.search(r"error: 30\d", str(problem)):
                raise
    return _fetch(clone, source, wanted, env, check)


def _fetch(clone: Repository, source: Source, wanted: list[str], env: dict[str, str], check: Check) -> None:
    def fetch(*refspecs: str) -> None:
        flags = ("--quiet", "--force", "--prune")  # a deleted branch `foo` would block a new `foo/bar`
        git("-C", clone.path, "fetch", *flags, "--end-of-options", source.location, *refspecs, env=env, check=check)

    if clone.path.exists():
        for stale in (*clone.path.glob("*.lock"), *clone.path.glob("refs/**/*.lock")):  # left by a killed fetch
            stale.unlink()
        fetch("refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")
    else:
        partial = clone.path.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        git("clone", "--quiet", "--bare", "--", source.location, partial, env=env, check=check)
        partial.rename(clone.path)
    for refspec in (*(f"{ref}:{ref}" for ref in source.refs), *(f"{sha}:refs/kept/{sha}" for sha in wanted)):
        if refspec.startswith("refs/") or not clone.resolve(refspec.partition(":")[0]):
            try:
                fetch(refspec)
            except Problem:
                continue  # whoever needs the commit says that it is missing
