"""Resolve and unpack wheels with uv. Nothing is built, so no package's code runs outside the sandbox."""

import os
import re
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from runner.builds.tree import date_by_content
from runner.formats.problem import Check, Problem
from runner.formats.text import redact, tail
from runner.sandboxes.programs import run_program


@dataclass(frozen=True)
class Distribution:
    version: str
    requires: tuple[str, ...]


@dataclass(frozen=True)
class Installer:
    python_version: str  # of the measured environment
    platform: str | None  # of the same
    secrets: Sequence[str]
    check: Check

    def unpack(self, folder: Path, name: str, version: str, urls: Sequence[str]) -> None:
        self._install(folder, [f"{name}==={version}"], urls, "--no-deps")
        for source in filter(Path.is_file, folder.rglob("*.py")):  # an overlay links those of two wheels to one path
            date_by_content(source, source.read_bytes())
        for script in (folder / "bin").glob("*"):
            first, _, rest = script.read_bytes().partition(b"\n")
            if first.startswith(b"#!") and b"python" in first:
                script.write_bytes(b"#!/usr/bin/env python\n" + rest)

    def changes(
        self,
        scratch: Path,
        installed: Mapping[str, Distribution],
        requirements: Sequence[str],
        excluded: Collection[str],
        urls: Sequence[str],
    ) -> dict[str, str]:
        """The versions to add or replace so that all the requirements hold together. What is installed is preferred."""
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            for package, found in installed.items():
                if re.fullmatch(r"[\w-]+ [\w.+!]+", f"{package} {found.version}"):
                    (info := Path(name, f"{package.replace('-', '_')}-{found.version}.dist-info")).mkdir()
                    head = ("Metadata-Version: 2.1", f"Name: {package}", f"Version: {found.version}")
                    lines = (*head, *(f"Requires-Dist: {text}" for text in found.requires))
                    (info / "METADATA").write_text("\n".join(lines) + "\n")
            Path(name, "excluded.txt").write_text("\n".join(excluded))
            plan = self._install(Path(name), requirements, urls, "--dry-run", "--excludes", f"{name}/excluded.txt")
        return {canonicalize_name(name): version for name, version in re.findall(r"(?m)^ \+ (\S+)==(\S+)", plan)}

    def _install(self, folder: Path, requirements: Sequence[str], urls: Sequence[str], *flags: str) -> str:
        env = {key: value for key, value in os.environ.items() if not key.startswith(("UV_", "PERFBOT_"))}
        env |= {"UV_DEFAULT_INDEX": urls[0], "UV_INDEX": " ".join(urls[1:])}
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            command = [
                *(find_uv_bin(), "pip", "install", "--no-config", "--color=never", "--cache-dir", cache, *flags),
                *("--only-binary", ":all:", "--index-strategy", "unsafe-best-match", "--target", str(folder)),
                *(("--python-platform", self.platform) if self.platform else ()),
                *("--python", sys.executable, "--python-version", self.python_version, "--", *requirements),
            ]
            done = run_program(command, env, self.check)
        log = done.stderr.decode(errors="replace")
        if done.returncode:
            raise Problem("install_failed", requirements=requirements, log=redact(tail(log), self.secrets))
        return log
