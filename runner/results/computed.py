"""What a run computed, as its probe and its output tell. All of it is untrusted."""

import base64
import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from runner.formats.stored import Frozen

_RESULT = re.compile(
    r"(?i)(?<![a-z])(?:loss|checksum|hash|digest|sum|results?|outputs?|accuracy|(?:grad_|(?<!_))norm"
    r"|logits|score|perplexity)(?![a-z])"
)
_NO_RESULT = re.compile(
    r"(?i)\d ?[mµμun]?s(?:ec\w*)?\b|/s\b|[(\[][mµμun]?s[)\]]|flops"
    r"|\b(?:time|took|elapsed|latency|speed\w*|[kmg]i?b|version)\b"
)
NUMBER = re.compile(r"(?<![\w.])(?:-?\d+(?:\.\d*)?(?:e[-+]?\d+)?(?![\w.])|-?(?:nan|inf)\b|(?:0x)?[0-9a-f]{8,}\b)")
_MOST_LINES = 50


class Digest(Frozen):
    """An array, as one weighted sum for each block of its values."""

    name: str
    shape: tuple[int, ...] = Field(max_length=64)
    type: str
    block: int = Field(ge=1)
    sums: str
    odd: str = ""  # for each block, a count of its values that are not finite

    @field_validator("sums", "odd")
    @classmethod
    def _holds_numbers(cls, packed: str) -> str:
        unpacked(packed)
        return packed


def unpacked(packed: str) -> NDArray[np.float64]:
    return np.frombuffer(base64.b64decode(packed), dtype=np.float64)


class Round(Frozen):
    """The first round of a region, or of one case of it."""

    start: int  # which of the regions that the run was asked for
    reads: int = 0  # of the clock, up to its start
    drawn: int = 0  # a checksum of the random numbers up to its end
    has_drawn: bool = False  # since the last read
    returned: tuple[Digest, ...] = ()
    written: tuple[Digest, ...] = ()
    types: tuple[str, ...] = ()  # the half-precision ones that took part
    is_on_a_gpu: bool = False
    is_cut: bool = False  # it had more values than the probe takes


def result_lines(text: str, timings: Collection[float] = ()) -> dict[str, str]:
    """The printed lines that tell a result, such as a loss or a checksum, by their form. The first of each is kept."""
    found: dict[str, str] = {}
    for line in (line[:300].strip() for line in text[:100_000].split("\n")):
        numbers = NUMBER.findall(line) if _RESULT.search(line) and not _NO_RESULT.search(line) else []
        is_a_timing = any(float(number) in timings for number in numbers if "." in number)
        if len(found) < _MOST_LINES and numbers and not is_a_timing:
            found.setdefault(" ".join(NUMBER.sub("#", line).split()), line)
    return found
