"""Describe the measured environment, without importing anything from it. A script: a request in, JSON out."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import sys
from typing import Any


def _location(name: str) -> str | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    return spec.origin or next(iter(spec.submodule_search_locations or ()), None)


def _text(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            return file.read()
    except OSError:
        return ""


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _package(name: str, versions: dict[str, str]) -> dict[str, Any] | None:
    origin = _location(name)
    if not origin or os.path.basename(origin) != "__init__.py":
        return None
    folder = os.path.dirname(origin)
    parent, files = os.path.dirname(folder), []
    for top in (folder, f"{folder}.libs"):
        for at, folders, names in os.walk(top):
            folders[:] = [entry for entry in folders if entry != "__pycache__"]
            links = [entry for entry in folders if os.path.islink(os.path.join(at, entry))]
            files += [os.path.join(at[len(parent) + 1 :], entry) for entry in (*names, *links)]
    commit = re.search(r"git_(?:version|revision) *= *['\"]([0-9a-f]{40})", _text(os.path.join(folder, "version.py")))
    known = _canonical(name) if _canonical(name) in versions else None
    found = {"distribution": known, "version": versions.get(known or ""), "commit": commit and commit[1]}
    return {"parent": parent, "files": files, **found}


def _flavour() -> str:
    text = _text(os.path.join(os.path.dirname(_location("torch") or ""), "version.py"))
    cuda, local = re.search(r"cuda\b.*= *['\"](\d+)\.(\d+)", text), re.search(r"\+(cpu|rocm[\d.]+|xpu)", text)
    return f"cu{cuda[1]}{cuda[2]}" if cuda else local[1] if local else ""


def main(request_path: str) -> None:
    request = json.loads(_text(request_path))
    sys.path[:] = [*request["layers"], *sys.path[1:]]
    versions: dict[str, str] = {}
    requires: dict[str, list[str]] = {}
    for distribution in importlib.metadata.distributions():
        stem = os.path.basename(str(getattr(distribution, "_path", "")))
        name, _, version = stem[: -len(".dist-info")].partition("-")
        if not stem.endswith(".dist-info"):  # reading every METADATA file would take a third of a second
            name, version = distribution.metadata["Name"] or "", distribution.version or ""
        versions.setdefault(_canonical(name), version)
        if request["requires"]:
            requires.setdefault(_canonical(name), distribution.requires or [])
    packages = {name: found for name in request["packages"] if (found := _package(name, versions))}
    texts = {
        path: _text(os.path.join(packages[top]["parent"], path))
        for path in request["texts"]
        if (top := path.partition("/")[0]) in packages
    }
    markers = {
        "python_version": "{}.{}".format(*sys.version_info),
        "python_full_version": platform.python_version(),
        "platform_machine": platform.machine(),
        "platform_system": platform.system(),
        "sys_platform": sys.platform,
        "extra": "",
    }
    missing = [name for name in request["modules"] if name not in sys.builtin_module_names and not _location(name)]
    answer: dict[str, Any] = {"distributions": versions, "packages": packages, "texts": texts, "missing": missing}
    library, version = platform.libc_ver()
    answer["glibc"] = version if library == "glibc" else ""
    json.dump(
        {"python": sys.executable, "markers": markers, "requires": requires, "flavour": _flavour(), **answer},
        sys.stdout,
    )


if __name__ == "__main__":
    main(sys.argv[1])
