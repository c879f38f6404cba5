"""What a project's files say about it: its packages, its name, and which changes need a compiler."""

import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass

_ROOTS = ("src", "python", "lib")
_NOT_THE_PRODUCT = {
    "test", "tests", "testing", "doc", "docs", "example", "examples", "tools", "scripts", "setup", "conftest",
    "benchmark", "benchmarks", "bench", "noxfile", "tasks", "third_party", "tutorials",
}  # fmt: skip
_NATIVE = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|inl|ipp|cu|cuh|hip|mm|metal|pyx|pxd|rs|f90|S|td|cmake)(\.in)?$"
    r"|(^|/)(CMakeLists\.txt|meson\.build|Cargo\.(toml|lock))$"
    r"|^(extern|external|vendor|deps)/[^/.]+$|ci_commit_pins/triton"  # a submodule, or the compiler that is pinned
    r"|^(aten|c10|cmake|torchgen|tools/autograd)/|^third_party/(?!.*\.py$)"  # PyTorch generates or vendors it there
)
_NEVER_BUILT = re.compile(r"(^|/)(tests?|docs?|examples?|benchmarks?|android|ios)/|\.(md|rst)$")
# Projects whose name on the index is not their repository's, and whose setup.py computes it.
_KNOWN_PACKAGES = {"pytorch": "torch", "ao": "torchao", "vision": "torchvision", "audio": "torchaudio", "rl": "torchrl"}


@dataclass(frozen=True)
class Layout:
    packages: dict[str, str]  # importable name -> its folder or file in the tree

    @property
    def roots(self) -> tuple[str, ...]:
        parents = {path.rpartition("/")[0] for path in self.packages.values()}
        return (*sorted(parents - {""}), "")

    def holds(self, path: str) -> bool:
        return any(path == place or path.startswith(place + "/") for place in self.packages.values())


def is_native(path: str) -> bool:
    return bool(_NATIVE.search(path)) and not _NEVER_BUILT.search(path)


def layout_of(paths: Collection[str], scripts: Collection[str] = ()) -> Layout:
    """`scripts` are what the repro starts: a module beside them is a package, and they are not."""
    packages: dict[str, str] = {}
    roots = "|".join(f"{root}/" for root in _ROOTS if f"{root}/__init__.py" not in paths)
    pattern = re.compile(rf"((?:{roots})?(\w+))(/__init__\.py|\.py)")
    for path in paths:
        if (match := pattern.fullmatch(path)) and match[2] not in _NOT_THE_PRODUCT and path not in scripts:
            name, place = match[2], path if match[3] == ".py" else match[1]
            if not name.startswith(("__", "test_")) and len(place) > len(packages.get(name, "")):
                packages[name] = place
    for path in paths:  # a namespace package has no __init__.py
        if "src/" in roots and (match := re.match(r"(src/(\w+))/.*\.py$", path)) and match[2] not in _NOT_THE_PRODUCT:
            packages.setdefault(match[2], match[1])
    inits = {path.removesuffix("/__init__.py") for path in paths if path.endswith("/__init__.py")}
    has_plain_layout = bool(inits & set(packages.values()))
    for place in sorted(inits):  # a repository of several projects, or one with a layout of its own
        *parents, name = place.split("/")
        is_top = 0 < len(parents) <= 3 and not any("/".join(parents[:n]) in inits for n in range(1, len(parents) + 1))
        is_expected = is_top and (parents[0] in ("libs", "packages", "projects") or not has_plain_layout)
        if is_expected and name.isidentifier() and not _NOT_THE_PRODUCT & {name, *parents} and parents[0] != "src":
            packages.setdefault(name, place)
    return Layout(dict(sorted(packages.items())))


def package_name(pyproject: bytes, setup: bytes, repository: str) -> str:
    """The project's name on the index."""
    try:
        table = tomllib.loads(pyproject.decode(errors="replace"))
    except tomllib.TOMLDecodeError:
        table = {}
    declared = table.get("project", {}).get("name") or table.get("tool", {}).get("poetry", {}).get("name")
    in_setup = re.search(r"^\s*(?:setup\()?name\s*=\s*['\"]([\w.-]+)['\"]", setup.decode(errors="replace"), re.M)
    short = repository.rstrip("/").removesuffix(".git").rpartition("/")[2]
    return str(declared or _KNOWN_PACKAGES.get(short) or (in_setup[1] if in_setup else short))
