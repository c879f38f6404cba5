"""A lock names the exact packages that a side runs with, as far as they differ from the measured environment.

Each wheel is unpacked once. A lock's folder is made of hard links to those, so two locks share all that they can.
"""

import functools
import json
import os
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from runner.builds import versions
from runner.builds.build import Lock
from runner.builds.environment import Environment
from runner.builds.index import Index
from runner.builds.installer import Distribution, Installer
from runner.builds.store import Store
from runner.formats.digest import digest
from runner.formats.problem import Problem

# Gigabytes each, and part of what is measured. Only a side's own pin replaces them.
HEAVY = ("torch", "triton", "pytorch-triton")
_FIRST_TORCH_FOR_NUMPY_2 = Version("2.3.0.dev0")


def parsed_requirements(texts: Collection[str], markers: Mapping[str, str]) -> list[Requirement]:
    """Those that apply here, and name no URL."""
    found = []
    for text in texts:
        with suppress(InvalidRequirement):
            requirement = Requirement(text)
            if not requirement.url and (not requirement.marker or requirement.marker.evaluate(dict(markers))):
                found.append(requirement)
    return found


def _has_a_nightly(lock: Lock) -> bool:
    return any(Version(version).is_devrelease for version in lock.values())


class Locks:
    def __init__(
        self,
        index: Index,
        installer: Installer,
        store: Store,
        environment: Environment,
        requirements_of_installed: Callable[[], Mapping[str, tuple[str, ...]]],
    ) -> None:
        self.index, self.environment, self._installer, self._store = index, environment, installer, store
        self._requirements_of_installed = functools.cache(requirements_of_installed)

    def available(self, name: str) -> set[Version]:
        """The index forgets old nightlies, so those that were fetched before count too."""
        stored = (found for folder in self._store.starting_with(f"{name}_") for found in _distributions(folder))
        kept = {Version(found.version) for found in stored if self._store.has(self._key(name, found.version))}
        return self.index.versions(name) | kept | set(filter(None, [self._installed_wheel(name)]))

    def _installed_wheel(self, name: str) -> Version | None:
        """A pure Python package may have been installed from any commit, whatever its version says."""
        is_native = any(found.is_native and found.distribution == name for found in self.environment.packages.values())
        return versions.parsed(self.environment.distributions[name]) if is_native else None

    def of_release(self, name: str, version: Version) -> Lock:
        """The release with all that it pins, and with the installed packages that are built for one version of it."""
        if version == self._installed_wheel(name):
            return {}
        lock = {name: str(version)}
        lock |= self._changes(lock, [f"{name}=={version}"], ())
        has_numpy_2 = (versions.parsed(self.environment.distributions.get("numpy", "")) or Version("0")).major >= 2
        if name == "torch" and version < _FIRST_TORCH_FOR_NUMPY_2 and has_numpy_2:  # its metadata does not say so
            with suppress(Problem):
                lock |= self.additions(lock, ["numpy<2"], (name,))
        for companion in self._companions(name):
            with suppress(Problem):  # the repro may well not import it
                lock |= self.additions(lock, [companion], (name,))
        return lock

    def additions(self, lock: Lock, requirements: Sequence[str], under_test: Collection[str]) -> Lock:
        """What the requirements add to a lock. Of several versions, the one that fits the side's torch is taken."""
        have = {**self.environment.distributions, **lock}
        named = {canonicalize_name(found.name) for found in parsed_requirements(requirements, self.environment.markers)}
        kept = [name for name in dict.fromkeys((*under_test, *HEAVY)) if name not in named and not named & set(HEAVY)]
        fixed = [name for name in kept if name in have and (name in HEAVY or name in lock)]
        try:
            pins = [f"{name}=={have[name]}" for name in fixed]
            return self._changes(lock, [*requirements, *pins], {*kept, *under_test} - set(fixed) - named)
        except Problem:  # none declares that it fits, as with a torch that was built from source
            return self._changes(lock, requirements, {*kept, *under_test} - named)

    def folder(self, lock: Lock) -> Path:
        """It is used before its wheels are, so that the store drops it before them."""

        def link(folder: Path) -> None:
            for name in lock:
                shutil.copytree(self._wheel(name, lock), folder, copy_function=_link, dirs_exist_ok=True)

        if len(lock) == 1:
            return self._wheel(next(iter(lock)), lock)
        folder = self._store.entry(digest("lock", [self._key(*pin) for pin in sorted(lock.items())]), link)
        for name in lock:
            self._wheel(name, lock)
        return folder

    def _key(self, name: str, version: str) -> str:
        return f"{name}_{digest(version, self.index.urls(for_a_nightly=False), self._installer.python_version)}"

    def _wheel(self, name: str, lock: Lock) -> Path:
        urls = self.index.urls(for_a_nightly=_has_a_nightly(lock))
        unpack = functools.partial(self._installer.unpack, name=name, version=lock[name], urls=urls)
        return self._store.entry(self._key(name, lock[name]), unpack)

    def _companions(self, package: str) -> list[str]:
        """The installed packages that pin this one, as torchvision pins torch."""
        return [
            name
            for name, texts in self._requirements_of_installed().items()
            for found in parsed_requirements(texts, self.environment.markers)
            if canonicalize_name(found.name) == package and any(pin.operator == "==" for pin in found.specifier)
        ]

    def _changes(self, lock: Lock, requirements: Sequence[str], excluded: Collection[str]) -> dict[str, str]:
        """The answer is stored, so that every job gets the same one."""
        urls = self.index.urls(for_a_nightly=_has_a_nightly(lock) or any(".dev" in text for text in requirements))

        def resolve(folder: Path) -> None:
            own = self._requirements_of_installed()
            installed = {n: Distribution(v, own.get(n, ())) for n, v in self.environment.distributions.items()}
            installed |= {name: found for name in lock for found in _distributions(self._wheel(name, lock))}
            changes = self._installer.changes(folder, installed, requirements, excluded, urls)
            in_flavour = {name: self._in_flavour(name, version, lock) for name, version in changes.items()}
            (folder / "lock.json").write_text(json.dumps(in_flavour))

        key = digest(sorted(lock.items()), requirements, sorted(excluded), urls, self.environment.identity)
        changes: dict[str, str] = json.loads((self._store.entry(key, resolve) / "lock.json").read_text())
        return changes

    def _in_flavour(self, name: str, version: str, lock: Lock) -> str:
        """A resolver takes the flavour that sorts last."""
        if not versions.flavour_of(Version(version)):
            return version
        own = versions.flavour_of(Version(lock["torch"])) if "torch" in lock else self.environment.flavour
        available = self.index.versions(name, for_a_nightly=_has_a_nightly(lock))
        public = Version(version).public
        return str(
            versions.closest(public, available, versions.preferred_flavours(own, [public], available)) or version
        )


def _distributions(folder: Path) -> list[Distribution]:
    return [Distribution(d.version, tuple(d.requires or ())) for d in metadata.distributions(path=[str(folder)])]


def _link(source: str, target: str) -> None:
    with suppress(FileExistsError):  # several wheels may hold the `__init__.py` of a package that they share
        os.link(source, target)
