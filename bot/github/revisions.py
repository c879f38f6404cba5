"""What a PR, a SHA, a tag or a version means in a repository."""

import re
from collections.abc import Callable
from pathlib import Path

from bot.github.client import Json, Repo
from bot.threads.mentions import as_version, built_from
from runner.builds.clones import is_remote, open_repository
from runner.builds.git import Commit, Repository
from runner.builds.versions import in_any_flavour
from runner.formats.job import Revision, Source, Span, Suspect
from runner.formats.problem import Problem
from templates import say

Vet = Callable[[Repo, Json], None]  # raises a Problem for an unmerged PR whose present head must not run
_DEFAULT_BRANCH = ("main", "master", "head")


class Resolver:
    """Without `api`, a PR is looked up in the history alone."""

    def __init__(
        self, source: Source, data_dir: Path, api: Repo | None = None, token: str | None = None, vet: Vet | None = None
    ) -> None:
        self.source, self.api, self._data_dir, self._token, self._vet = source, api, data_dir, token, vet
        self._repository: Repository | None = None
        self._pulls: dict[int, Json | None] = {}
        self.notes: list[str] = []

    @property
    def repository(self) -> Repository:
        self._repository = self._repository or open_repository(self.source, self._data_dir, self._token)
        return self._repository

    def _fetch(self, commit: str | None = None, ref: str | None = None) -> None:
        if ref and is_remote(self.source.location):
            self.source = self.source.model_copy(update={"refs": tuple(dict.fromkeys((*self.source.refs, ref)))})
        self._repository = open_repository(self.source, self._data_dir, self._token, [commit] if commit else [])

    def find(self, name: str) -> str | None:
        found = self.repository.resolve(name) or self.repository.resolve(f"origin/{name}")
        if not found and re.fullmatch("[0-9a-f]{7,40}", name):  # perhaps on a fork, or on a branch that is gone
            known = self.api.find(f"/commits/{name}") if self.api and len(name) < 40 and not name.isdigit() else None
            if len(sha := known["sha"] if known else name) == 40:
                self._fetch(commit=sha)
                return self.repository.resolve(sha)
        return found

    def revision(self, name: str, *, is_end: bool = True, prefer_wheel: bool = False) -> Revision:
        """A PR stands for its last commit at the slow end of a range, and for its base at the other."""
        if pull := re.fullmatch(r"(?:#|https?://\S+/pull/)(\d{1,9})", name):
            span = self.pull(int(pull[1]))
            return span.after if is_end else span.before
        name = built_from(name) or name
        version = _for_the_index(name)
        try:
            commit = None if version and prefer_wheel else self.find(name)
            commit = commit or (
                self.repository.resolve(self.repository.main) if name.lower() in _DEFAULT_BRANCH else None
            )
            tag = self._commit_for(version) if version and not commit else None
        except Problem:
            if not version:
                raise
            commit = tag = None  # releases can be compared without their repository
        if commit or version:
            return Revision(commit=commit or tag, version=None if commit else version)
        raise Problem("unknown_revision", name=name)

    def _commit_for(self, version: str) -> str | None:
        """A release's tag, or the default branch as it stood on a nightly's day."""
        repository = self.repository
        if version == "nightly":
            return repository.resolve(repository.main)
        if day := re.search(r"\.dev(20\d\d)(\d\d)(\d\d)", version):
            before = f"--before={'-'.join(day.groups())}T07:30:00Z"  # when PyTorch cuts its nightlies
            return next(
                (commit.sha for commit in repository.log("-1", "--first-parent", before, repository.main)), None
            )
        releases = repository.releases() if not version[0].isdigit() else {}
        named = in_any_flavour(version, releases)
        return releases[named[0]] if named else repository.tagged(version)

    def candidate(self, name: str) -> Revision | None:
        """Only what the repository's own branches and tags hold, or what the index may have, is worth timing."""
        try:
            found = self.revision(name, prefer_wheel=True) if _for_the_index(name) else None
            commit = (
                None if found else self.repository.resolve(self.repository.main if name in _DEFAULT_BRANCH else name)
            )
            return found or (Revision(commit=commit) if commit and self.repository.is_on_own_branch(commit) else None)
        except Problem:
            return None

    def span(self, good: str, bad: str, *, prefer_wheels: bool = False) -> Span:
        good, bad = (built_from(end) or end for end in (good, bad))
        prefer_wheels = prefer_wheels and bool(_for_the_index(good) and _for_the_index(bad))
        ends = [
            self.revision(good, is_end=False, prefer_wheel=prefer_wheels),
            self.revision(bad, prefer_wheel=prefer_wheels),
        ]
        if not all(end.version for end in ends):
            if untagged := [end.version for end in ends if not end.commit]:
                raise Problem("mixed_ends", version=untagged[0])
            ends = [Revision(commit=end.commit) for end in ends]
        return Span(before=ends[0], after=ends[1])

    def suspect(self, label: str) -> Suspect:
        if "#" in label:
            return self.pull(int(label.rpartition("#")[2][:9])).model_copy(update={"label": label})
        if not (sha := self.find(name := label.rpartition("@")[2])):
            raise Problem("unknown_revision", name=name)
        commit = self.repository.commit(sha)
        if not commit.parents:
            raise Problem("no_parent", name=name)
        return _suspect(label, commit.parents[0], sha, commit.pr)

    def about(self, number: int) -> Json | None:
        if number not in self._pulls:
            self._pulls[number] = self.api.find(f"/pulls/{number}") if self.api else None
        return self._pulls[number]

    def pull(self, number: int) -> Suspect:
        """What landed, if it has; else its head against its merge base."""
        pull, label = self.about(number), f"#{number}"
        if pull and pull.get("merged") and (merged := self.find(pull.get("merge_commit_sha") or "-")):
            return _suspect(label, self._before_merge(pull, self.repository.commit(merged)), merged, number)
        if landed := self._landed(number, is_open=bool(pull and pull.get("state") == "open")):
            return landed
        if pull:
            return self.proposed(number)
        head = self.repository.resolve(f"refs/pull/{number}/head")
        if head and (base := self.repository.merge_base("HEAD", head)) and base != head:
            return _suspect(label, base, head, number)
        raise Problem("unknown_pr", label=label, history_only=self.api is None)

    def proposed(self, number: int, head: str | None = None) -> Suspect:
        """A PR's head, or one approved commit of it, against its merge base. A ghstack PR's base is its own branch."""
        if not (pull := self.about(number)):
            return self.pull(number)
        if not head and self._vet and self.api and not pull.get("merged"):
            self._vet(self.api, pull)
        head = head or pull["head"]["sha"]
        self._fetch(ref=f"refs/pull/{number}/head")
        if not (tip := self.find(head)):
            raise Problem("unknown_revision", name=head)
        bases = (self.find(name) for name in (f"refs/heads/{pull['base'].get('ref')}", pull["base"]["sha"]))
        merge_bases = (self.repository.merge_base(base, tip) for base in bases if base)
        if not (base := next((base for base in merge_bases if base and base != tip), None)):
            return self.suspect(tip).model_copy(update={"label": f"#{number}", "pr": number})
        return _suspect(f"#{number}", base, tip, number)

    def _before_merge(self, pull: Json, merged: Commit) -> str:
        """A merge or a squash is one step. A rebase is as many as the PR had commits, with the same messages."""
        count = pull.get("commits") or 1
        if len(merged.parents) == 1 and count > 1:
            self._fetch(ref=f"refs/pull/{pull['number']}/head")
            head = self.find(pull["head"]["sha"])
            own, landed = (
                self.repository.log(f"-{count}", "--first-parent", tip) for tip in (head or merged.sha, merged.sha)
            )
            if head and [c.message for c in own] == [c.message for c in landed] and landed[-1].parents:
                return landed[-1].parents[0]
        if not merged.parents:
            raise Problem("no_parent", name=merged.sha)
        return merged.parents[0]

    def _landed(self, number: int, *, is_open: bool) -> Suspect | None:
        """PyTorch's bot closes a PR and pushes a commit that names it. A revert quotes it, and opens the PR again.

        An open PR's own branches may name it too, so only the default branch counts for one.
        """
        for scope in (self.repository.main,) if is_open else ("HEAD", "--all"):
            named = self.repository.log("--topo-order", "-E", f"--grep=(#|/pull/){number}([^0-9]|$)", scope)
            landings = [
                c for c in named if c.pr == number and c.parents and not re.match(r'Revert "|Back out "', c.message)
            ]
            if landings := landings or [c for c in named if c.pr == number and c.parents]:
                break
        else:
            return None
        by_sha, first = {commit.sha: commit for commit in landings}, landings[0]
        while first.parents[0] in by_sha:  # several commits in a row are one landing
            first = by_sha[first.parents[0]]
        if (count := sum(commit.parents[0] not in by_sha for commit in landings)) > 1:
            self.notes.append(say("landed_again", label=f"#{number}", count=count, commit=landings[0].sha))
        return _suspect(f"#{number}", first.parents[0], landings[0].sha, number)


def _for_the_index(name: str) -> str | None:
    return name if re.fullmatch(r"latest|nightly|<\d[\w.]*", name) else as_version(name)


def _suspect(label: str, before: str, after: str, pr: int | None) -> Suspect:
    return Suspect(label=label, before=Revision(commit=before), after=Revision(commit=after), pr=pr)
