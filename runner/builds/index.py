"""The package indexes, and which versions they have a wheel of that the measured Python can run."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlparse

import requests
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version
from pypi_simple import DistributionPackage, ProjectPage

from runner.builds.environment import Environment
from runner.formats.problem import Problem
from runner.formats.settings import RunnerSettings

_PUBLIC_INDEX = "https://pypi.org/simple"


def index_urls(settings: RunnerSettings) -> list[str]:
    """That of the releases, and then that of the nightlies if there is one."""
    places = [settings.index_url.get_secret_value() if settings.index_url else _PUBLIC_INDEX]
    places += [settings.nightly_index_url.get_secret_value()] if settings.nightly_index_url else []
    return [place.rstrip("/") if "://" in place else Path(place).resolve().as_uri() for place in places]


def page(url: str) -> str:
    if url.startswith("file:"):
        file = Path(unquote(urlparse(url).path), "index.html")
        return file.read_text() if file.exists() else ""
    try:
        response = requests.get(url, headers={"Accept": "text/html"}, timeout=60)
        if response.status_code not in (403, 404):
            response.raise_for_status()
    except requests.RequestException as error:
        raise Problem("index_unreachable", error=type(error).__name__) from error
    return response.text if response.ok else ""


def platforms_of(environment: Environment) -> list[str]:
    """The tags of the wheels that fit the measured environment's glibc, which need not be this machine's."""
    if not environment.glibc:
        return list(tags.platform_tags())
    newest, machine = Version(environment.glibc).minor, environment.markers["platform_machine"]
    kinds = [f"manylinux_2_{minor}" for minor in range(newest, 4, -1)]
    return [f"{kind}_{machine}" for kind in (*kinds, "manylinux2014", "manylinux2010", "manylinux1", "linux")]


class Index:
    def __init__(self, settings: RunnerSettings, environment: Environment) -> None:
        self._releases, *self._nightlies = index_urls(settings)
        self._python = Version(environment.markers["python_full_version"].rstrip("+")).base_version
        python, platforms = Version(self._python).release[:2], platforms_of(environment)
        interpreter = f"cp{python[0]}{python[1]}"
        self._tags = {
            *tags.cpython_tags(python, None, platforms),
            *tags.compatible_tags(python, interpreter, platforms),
        }
        self._versions: dict[str, set[Version]] = {}

    def urls(self, *, for_a_nightly: bool) -> list[str]:
        """The nightly index also has builds of Triton that outrank a release's own, so only a nightly may use it."""
        return [self._releases, *(self._nightlies if for_a_nightly else ())]

    def versions(self, package: str, *, for_a_nightly: bool = False) -> set[Version]:
        """Unless `for_a_nightly`, the nightly index adds only nightlies."""
        nightlies = (version for url in self._nightlies for version in self._listed(url, package))
        return self._listed(self._releases, package) | {v for v in nightlies if for_a_nightly or v.is_devrelease}

    def _listed(self, index: str, package: str) -> set[Version]:
        if (url := f"{index}/{canonicalize_name(package)}/") not in self._versions:
            listed = ProjectPage.from_html(package, page(url), base_url=url).packages
            self._versions[url] = set(filter(None, map(self._version_if_usable, listed)))
        return self._versions[url]

    def _version_if_usable(self, file: DistributionPackage) -> Version | None:
        with suppress(InvalidWheelFilename, InvalidSpecifier):
            _, version, _, fits = parse_wheel_filename(unquote(urlparse(file.url).path.rpartition("/")[2]))
            if not file.is_yanked and fits & self._tags and self._python in SpecifierSet(file.requires_python or ""):
                return version
        return None
