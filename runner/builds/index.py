"""The package index: which versions it has, and cached environments made of its wheels alone."""

import html
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterable
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlparse

import requests
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version
from uv import find_uv_bin

from runner.builds.environment import Environment
from runner.builds.store import Store
from runner.formats.digest import digest
from runner.formats.problem import Problem
from runner.formats.settings import RunnerSettings
from runner.formats.text import redact, tail
from runner.sandboxes.programs import run_program

_PUBLIC_INDEX = "https://pypi.org/simple"
# Gigabytes each, and part of what is measured: only a direct pin of the package under test may replace them.
_HEAVY = ("torch", "triton", "pytorch-triton")


def unmet(requirements: Iterable[str], environment: Environment) -> list[Requirement]:
    found = []
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        if requirement.url or (requirement.marker and not requirement.marker.evaluate(environment.markers)):
            continue
        have = environment.distributions.get(canonicalize_name(requirement.name))
        if have is None or not requirement.specifier.contains(have, prereleases=True):
            found.append(requirement)
    return found


def closest(wanted: str, available: Collection[Version]) -> Version | None:
    """`2.6` means 2.6.0, a date means that day's nightly, and for `+cu128` the index's own flavour will do."""
    if day := re.fullmatch(r"0\.dev(\d{8})", wanted):
        matches = [version for version in available if version.dev == int(day[1])]
    else:
        exact = Version(wanted)
        matches = [version for version in available if version == exact]
        matches = matches or [version for version in available if Version(version.public) == Version(exact.public)]
    return max(matches, default=None)


class Index:
    def __init__(self, settings: RunnerSettings, store: Store, environment: Environment) -> None:
        self._settings, self._store, self._environment = settings, store, environment
        releases = settings.index_url.get_secret_value() if settings.index_url else _PUBLIC_INDEX
        nightlies = [settings.nightly_index_url.get_secret_value()] if settings.nightly_index_url else []
        self._urls = [
            url.rstrip("/") if "://" in url else Path(url).resolve().as_uri() for url in (releases, *nightlies)
        ]
        self._versions: dict[str, list[Version]] = {}

    def versions(self, package: str) -> list[Version]:
        """Oldest first; only those with a wheel."""
        if package not in self._versions:
            found = set()
            for name in (name for url in self._urls for name in self._listing(f"{url}/{canonicalize_name(package)}/")):
                try:
                    found.add(parse_wheel_filename(name)[1])
                except InvalidWheelFilename:
                    continue
            self._versions[package] = sorted(found)
        return self._versions[package]

    def _listing(self, url: str) -> list[str]:
        if url.startswith("file:"):
            page = Path(unquote(urlparse(url).path), "index.html")
            text = page.read_text() if page.exists() else ""
        else:
            try:
                response = requests.get(url, headers={"Accept": "text/html"}, timeout=60)
                if response.status_code not in (403, 404):
                    response.raise_for_status()
            except requests.RequestException as error:
                raise Problem("index_unreachable", error=type(error).__name__) from error
            text = response.text
        return [unquote(html.unescape(name)) for name in re.findall(r"""([^/"'<>\s]+\.whl)["'#]""", text)]

    def release(self, package: str, version: Version) -> Path:
        """One release, with those of its dependencies that the measured environment does not satisfy."""

        def fill(folder: Path) -> None:
            self._install(folder, [f"{package}=={version}"], (), "--no-deps")
            requires = [text for found in metadata.distributions(path=[str(folder)]) for text in found.requires or ()]
            if missing := unmet(requires, self._environment):
                pinned = {canonicalize_name(requirement.name) for requirement in missing}
                self._install(folder, list(map(str, missing)), [package, *(set(_HEAVY) - pinned)])

        return self._store.entry(digest("release", package, str(version), self._urls, self._environment.identity), fill)

    def packages(self, requirements: list[str], under_test: Collection[str]) -> Path:
        key = digest("packages", sorted(requirements), sorted(under_test), self._urls, self._environment.identity)
        return self._store.entry(key, lambda folder: self._install(folder, requirements, [*under_test, *_HEAVY]))

    def _install(self, folder: Path, requirements: list[str], excluded: Collection[str], *flags: str) -> None:
        """Wheels are only unpacked, so none of their code runs outside the sandbox."""
        env = {key: value for key, value in os.environ.items() if not key.startswith(("UV_", "PERFBOT_"))}
        env |= {"UV_DEFAULT_INDEX": self._urls[0], "UV_INDEX": " ".join(self._urls[1:])}
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, "excluded.txt").write_text("\n".join(excluded))
            command = [
                *(find_uv_bin(), "pip", "install", "--quiet", "--no-config", "--cache-dir", scratch, *flags),
                *("--only-binary", ":all:", "--index-strategy", "unsafe-best-match", "--target", str(folder)),
                *("--python", sys.executable, "--python-version", self._environment.markers["python_version"]),
                *("--excludes", f"{scratch}/excluded.txt", "--", *requirements),
            ]
            done = run_program(command, env, self._store.check)
        if done.returncode:
            log = redact(tail(done.stderr.decode(errors="replace")), self._settings.secrets())
            raise Problem("install_failed", requirements=requirements, log=log)
        for script in (folder / "bin").glob("*"):
            first, _, rest = script.read_bytes().partition(b"\n")
            if first.startswith(b"#!") and b"python" in first:
                script.write_bytes(b"#!/usr/bin/env python\n" + rest)
