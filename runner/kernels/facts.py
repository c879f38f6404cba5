"""Which measured facts differ between two sides, the likeliest to matter first."""

from runner.formats.accounts import Fact
from runner.kernels.capture import Facts

# By how their names start. Causes come before what follows from them: fewer warps make each thread load more.
_ORDER = (
    "bytes copied", "copy", "waits", "failed guard", "imports", "command", "attention", "kernel", "alignment", "sizes",
    "tensor cores", "warps", "fp64", "atomics", "spills", "tensor-core", "loads", "stores", "argument", "inputs",
    "strides", "other arguments", "access", "bytes", "stages", "integer", "local", "architecture", "most",
    "grid", "registers",
)  # fmt: skip
_ALIKE = 0.02  # counts for one round come from a division


def _differ(one: str | float | None, other: str | float | None) -> bool:
    if isinstance(one, int | float) and isinstance(other, int | float):
        return abs(one - other) > _ALIKE * max(abs(one), abs(other))
    return one != other and bool(one or other)


def _rank(fact: Fact) -> tuple[bool, int]:
    """A number that moved by under a quarter is seldom the reason."""
    a, b = fact.before, fact.after
    is_slight = isinstance(a, int | float) and isinstance(b, int | float) and max(a, b) < 1.25 * min(a, b)
    return is_slight, next((at for at, start in enumerate(_ORDER) if fact.name.startswith(start)), len(_ORDER))


def changed_facts(before: Facts, after: Facts) -> list[Fact]:
    every = (Fact(name=name, before=before.get(name), after=after.get(name)) for name in {**after, **before})
    return sorted((fact for fact in every if _differ(fact.before, fact.after)), key=_rank)
