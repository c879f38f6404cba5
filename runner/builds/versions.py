"""Choose among the versions that an index has. A flavour is the part after the `+`, such as `cpu` or `cu128`."""

import re
from collections.abc import Collection, Sequence

from packaging.version import InvalidVersion, Version

_FLAVOUR = re.compile(r"(cpu|cu\d+|rocm[\d.]+|xpu)\b")


def flavour_of(version: Version) -> str:
    """It is empty for a wheel without one, as PyPI's are."""
    return match[1] if (match := _FLAVOUR.match(version.local or "")) else ""


def parsed(written: str) -> Version | None:
    try:
        return Version(written)
    except InvalidVersion:
        return None


def in_any_flavour(written: str, available: Collection[Version]) -> list[Version]:
    """`2.6` means 2.6.0, `0.dev20250101` means that day's nightly, and `<2.6` means the last release before 2.6."""
    if written in ("latest", "nightly") or written.startswith("<"):
        limit = parsed(written[1:]) if written.startswith("<") else None
        kind = [v for v in available if (v.is_devrelease if written == "nightly" else not v.is_prerelease)]
        written = max(
            (Version(v.public) for v in kind if not limit or Version(v.public) < limit), default=Version("0")
        ).public
    if not (wanted := parsed(written)):
        return []
    if wanted.release == (0,) and wanted.dev:
        return [version for version in available if version.dev == wanted.dev]
    return [version for version in available if Version(version.public) == Version(wanted.public)]


def preferred_flavours(own: str, ends: Sequence[str], available: Collection[Version]) -> list[str]:
    """Best first. One that all the ends have comes before any other, and then the measured environment's `own`."""
    offered = [{flavour_of(version) for version in in_any_flavour(end, available)} for end in ends]
    written = [flavour_of(version) for end in ends if (version := parsed(end)) and version.local]
    every = {flavour_of(version) for version in available}
    is_cuda = own.startswith("cu")
    cuda = sorted((f for f in every if f.startswith("cu")), key=lambda f: (is_cuda and f > own, -int(f[2:])))
    usable = [own, *(f for f in written if f in cuda and is_cuda), "", *(["cpu"] * (not is_cuda)), *cuda, "cpu"]
    return sorted(dict.fromkeys(usable), key=lambda flavour: not all(flavour in flavours for flavours in offered))


def closest(written: str, available: Collection[Version], flavours: Sequence[str]) -> Version | None:
    """A wheel for another kind of accelerator is never taken. Of one flavour, a local suffix has to be asked for."""
    matches = [version for version in in_any_flavour(written, available) if flavour_of(version) in flavours]
    matches.sort(reverse=True)
    return min(
        matches, key=lambda v: (flavours.index(flavour_of(v)), v != parsed(written), bool(v.local)), default=None
    )


def between(low: Version, high: Version, available: Collection[Version]) -> list[str]:
    """Oldest first, without flavours. Nightlies count only where an end is one, or no release is left."""
    low, high = Version(low.public), Version(high.public)
    inside = sorted(version for version in {Version(version.public) for version in available} if low < version < high)
    releases = [version for version in inside if not version.is_prerelease]
    nightlies = [version for version in inside if version.is_devrelease]
    return list(map(str, nightlies if low.is_devrelease or high.is_devrelease else releases or nightlies))
