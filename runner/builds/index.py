"""The package indexes, and which versions they have a wheel of that the measured Python can run."""

import html
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlparse

import requests
from packaging import tags
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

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


class Index:
    def __init__(self, settings: RunnerSettings, environment: Environment) -> None:
        self._releases, *self._nightlies = index_urls(settings)
        python = Version(environment.markers["python_version"]).release
        self._tags = {*tags.cpython_tags(python), *tags.compatible_tags(python, f"cp{python[0]}{python[1]}")}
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
            found = set()
            for name in re.findall(r"""([^/"'<>\s]+\.whl)["'#]""", page(url)):
                with suppress(InvalidWheelFilename):
                    _, version, _, fits = parse_wheel_filename(unquote(html.unescape(name)))
                    found |= {version} if fits & self._tags else set()
            self._versions[url] = found
        return self._versions[url]
