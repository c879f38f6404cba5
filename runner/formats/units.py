"""Units in one spelling each, and what a label says about the number beside it."""

import functools
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # `perfbot metrics` starts sooner without pydantic
    from runner.formats.job import Better


class Meaning(NamedTuple):
    unit: str | None
    better: "Better"
    sure: bool = True  # False where the direction is only assumed


_SECOND = r"(?:seconds?|secs?|s)"
_PER_SECOND = rf"(?: ?/ ?| per |_per_){_SECOND}"
_SPELLINGS = {
    "ns": r"ns|nsecs?|nanoseconds?", "us": r"[uµμ]s|[uµμ]secs?|microseconds?", "ms": r"ms|msecs?|millis|milliseconds?",
    "TB/s": rf"TB{_PER_SECOND}|TBps", "GB/s": rf"GB{_PER_SECOND}|GBps", "MB/s": rf"MB{_PER_SECOND}|MBps",
    "GiB/s": rf"GiB{_PER_SECOND}", "MiB/s": rf"MiB{_PER_SECOND}",
    "TFLOPS": rf"TFLOPs?{_PER_SECOND}|TFLOPS|TF/s", "GFLOPS": rf"GFLOPs?{_PER_SECOND}|GFLOPS|GF/s",
    "tokens/s": rf"tok(?:en)?s?{_PER_SECOND}|tps", "it/s": rf"it(?:er(?:ation)?)?s?{_PER_SECOND}",
    "images/s": rf"im(?:g|age)?s?{_PER_SECOND}", "ops/s": rf"ops?{_PER_SECOND}", "fps": "fps",
    "Kops/s": rf"Kops{_PER_SECOND}", "Mops/s": rf"Mops{_PER_SECOND}",
    "requests/s": rf"req(?:uest)?s?{_PER_SECOND}|qps|rps",
    "s": _SECOND, "min": r"mins?|minutes?", "x": r"x|×", "%": "%",
    "B": "bytes", "KB": "KB", "MB": "MB", "GB": "GB", "KiB": "KiB", "MiB": "MiB", "GiB": "GiB",
}  # fmt: skip
_ANY_RATE = rf"[a-z]{{2,20}}{_PER_SECOND}"
UNIT = re.compile(rf"(?:{_ANY_RATE}|{'|'.join(_SPELLINGS.values())})(?![a-z0-9_])", re.IGNORECASE)
NAMES_A_UNIT = re.compile(r"(?i)(?:time[ _]?)?units?")  # a field that gives the unit of those beside it
_SCALES = {
    "time": {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0},
    "bandwidth": {"MB/s": 1e6, "GB/s": 1e9, "TB/s": 1e12, "MiB/s": 2.0**20, "GiB/s": 2.0**30},
    "flops": {"GFLOPS": 1e9, "TFLOPS": 1e12},
    "ops/s": {"ops/s": 1.0, "Kops/s": 1e3, "Mops/s": 1e6},
    "it/s": {"it/s": 1.0},
    "memory": {"B": 1.0, "KB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30},
    "speedup": {"x": 1.0},
}
_DIMENSIONS = {unit: (name, scale) for name, units in _SCALES.items() for unit, scale in units.items()}


def _words(*words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words)})\b")


_HIGHER = _words(
    "speed ?ups?", "throughput", "bandwidth", "bw", "speed", "mfu", "mbu", "hfu", "utili[sz]ation", "efficiency",
    "faster", "compression ratio", "wps", "ips", "sps", "flops",
)  # fmt: skip
_LOWER = _words(
    "times?", "timings?", "latenc(?:y|ies)", "duration", "elapsed", "took", "runtime", "walltime", "overhead",
    "instructions?", "cycles", "ttft", "tpot", "itl", "slowdown", "slower",
)  # fmt: skip
_TIME_OF_SOMETHING = re.compile(
    r"(?<!start)(?<!end)(?<!unix)(?<!current)(?<!min run)(?<!max)(?<!local) (time|latency)$"
)
MEMORY = _words("mem", "memory", "rss", "vram", "allocated", "reserved", "peak")
# Numbers about the result or the set-up. With a unit of time they are metrics all the same.
JUNK = _words(
    "loss", "acc", "accuracy", "lr", "learning rate", "ppl", "perplexity", "grad norm", "gnorm", "err", "error", "diff",
    "std", "stddev", "stdev", "std dev", "sd", "variance", "iqr", "outliers", "rounds", "seed", "timestamp", "version",
    "(?:start|end|unix|current|min run|max|local) time$", "timeout", "eta", "remaining", "threshold", "pid", "budget",
    "model size", "total memory", "capacity", "sleep(?:ing)?", "waiting", "limit", "theoretical",
)  # fmt: skip
# Times that are more often set or foretold than measured. They are shown, and do not decide.
UNMEASURED = _words(
    "timestamp", "(?:start|end|unix|current|min run|max|local) time$", "timeout", "eta", "remaining", "threshold",
    "budget", "sleep(?:ing)?", "waiting", "limit", "theoretical",
)  # fmt: skip
# At the end of a label, and not as the name of a function, as in `torch.std`.
_SPREAD = re.compile(
    r"(?i)(?<![a-z.])(?:std(?:[ ._]?dev)?|stdev|standard[ _]deviation|sd|variance|iqr|err(?:or)?|margin|ci\d*)"
    r"[\W_]*(?:(?:[mµμun]?s|sec(?:ond)?s?|time)[\W_]*)?(?<!\(\))$|^(?:std(?:dev)?|stdev)[ _](?!mean)"
)
COUNTER = r"(?:iter(?:ation)?|step|epoch|run|trial|repeat|rep|round|inference|attempt|sample|loop|pass|try)"
PARAMETER = _words(
    f"{COUNTER}s?", "[a-z]", "batch(?:es)?", "bs", "sizes?", "shapes?", "len(?:gth)?", "seqlen",
    "ctx", "dims?", "heads?",
    "layers?", "threads?", "rank", "rows?", "cols?", "numel", "val", "dtype", "groups?", "tokens", "gpus?", "workers",
    "hidden", "index", "id", "block", "warps", "stages", "causal", "sparsity", "count", "calls",
)  # fmt: skip


def plain(label: str) -> str:
    """Lower-case words, whichever way they were joined."""
    return " ".join(re.findall(r"[a-zµμ]+|\d+|%", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", label).lower()))


@functools.lru_cache(maxsize=4096)
def canonical(written: str) -> str:
    for unit, pattern in _SPELLINGS.items():
        if re.fullmatch(pattern, written, re.IGNORECASE):
            return unit
    return re.sub(f"(?i){_PER_SECOND}$", "/s", written).lower()


def dimension(unit: str | None) -> tuple[str, float]:
    """What a unit measures, and its size in that dimension's base unit."""
    return _DIMENSIONS.get(unit or "", (unit or "value", 1.0))


def factor(unit: str | None, to: str | None) -> float:
    """What to multiply a value by to express it in another unit of its dimension."""
    return dimension(unit)[1] / dimension(to)[1]


def in_us(value: float, unit: str | None) -> float:
    """0 for anything but a time."""
    kind, size = dimension(unit)
    return value * size * 1e6 if kind == "time" else 0


def is_junk(label: str, unit: str | None) -> bool:
    """Whether a number with this label is no metric. A time is one, whatever its label, unless it is a spread."""
    if dimension(unit)[0] == "time":
        return bool(_SPREAD.search(label.rstrip(" :=\0")))
    return bool(JUNK.search(plain(label)))


def with_unit(unit: str, label: str) -> Meaning | None:
    """What a number means that has this unit and this label, if it is a metric at all."""
    words, kind = plain(label), dimension(unit)[0]
    if unit == "%":
        return (
            Meaning(unit, "higher")
            if _HIGHER.search(words)
            else Meaning(unit, "lower")
            if "overhead" in words
            else None
        )
    if kind == "memory":
        return Meaning(unit, "lower") if MEMORY.search(words) else None
    if unit == "x":
        return Meaning(unit, "lower" if re.search(r"slow|overhead", words) else "higher")
    return Meaning(unit, "lower" if kind == "time" else "higher")


@functools.lru_cache(maxsize=4096)
def of_label(label: str) -> Meaning | None:
    """What a bare number means under a label such as `fwd (ms)`, `kernel_mem_bw_gbps` or `speedup`."""
    words = plain(label)
    spaced = re.sub(r"[_-]", " ", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", label))
    spaced = re.sub(r"(?i)\b(gb|mb|tb|tok|tokens|samples|images|it) (s|sec)\b", r"\1/s", spaced)
    for start in re.finditer(r"(?<![\w/'])[^\W\d]|%", spaced):
        if found := UNIT.match(spaced, start.start()):
            unit, before = canonical(found[0]), spaced[: start.start()].rstrip()
            is_word = unit in ("x", "min") or found[0] == "S" or before.endswith(" per")
            is_set_off = before.endswith(("(", "[")) and spaced[found.end() :][:1] in ")]"
            if (is_set_off or not is_word) and (unit != "s" or before or len(found[0]) > 1):
                return None if is_junk(label, unit) else with_unit(unit, label)
    if JUNK.search(words) and not (_TIME_OF_SOMETHING.search(words) and not is_junk(label, "s")):
        return None
    if _HIGHER.search(words):
        return Meaning(None, "higher")
    return Meaning(None, "lower") if _LOWER.search(words) or re.search(r"\bmem(ory)?\b", words) else None
