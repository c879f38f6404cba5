"""What is installed in the measured environment, as the probe's survey reports it."""

from pydantic import Field

from runner.formats.stored import Frozen

NATIVE_SUFFIXES = (".so", ".pyd", ".dylib")


class Installed(Frozen):
    """One top-level package."""

    parent: str  # the folder that holds it
    files: tuple[str, ...]  # relative to `parent`
    distribution: str | None = None
    version: str | None = None
    commit: str | None = None

    @property
    def is_native(self) -> bool:
        return any(file.endswith(NATIVE_SUFFIXES) for file in self.files)


class Environment(Frozen):
    python: str
    markers: dict[str, str]
    distributions: dict[str, str]  # by canonical name
    packages: dict[str, Installed] = Field(default_factory=dict)
    requires: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # of each distribution, if that was asked for
    glibc: str = ""  # its version
    flavour: str = ""  # of the installed torch, such as `cpu` or `cu130`
    missing: tuple[str, ...] = ()  # of the modules asked about
    texts: dict[str, str] = Field(default_factory=dict)  # of the files asked for

    @property
    def identity(self) -> tuple[object, ...]:
        return self.python, self.markers.get("python_full_version"), sorted(self.distributions.items())

    @property
    def platform(self) -> str | None:
        """As uv names it. It knows only some of the versions of glibc."""
        known = [minor for minor in (17, 28, *range(31, 41)) if self.glibc and minor <= int(self.glibc.split(".")[1])]
        machine = self.markers.get("platform_machine")
        return f"{machine}-manylinux_2_{known[-1]}" if known and machine in ("x86_64", "aarch64") else None

    @property
    def wheel(self) -> str | None:
        """The installed wheel whose native code an overlay would run."""
        native = next((package for package in self.packages.values() if package.is_native), None)
        return f"{native.distribution or 'the installed build'} {native.version or ''}".strip() if native else None

    @property
    def wheel_version(self) -> str | None:
        return next((package.version for package in self.packages.values() if package.is_native), None)

    @property
    def commit(self) -> str | None:
        return next((package.commit for package in self.packages.values() if package.commit), None)
