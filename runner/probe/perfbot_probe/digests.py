"""Turn what a region computed into plain numbers. A large array becomes sums that every value takes part in."""

from __future__ import annotations

import array
import base64
import hashlib
import itertools
import math
import sys

from perfbot_probe import places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_MOST_SUMS, _AT_ONCE = 2**15, 2**24
_ALL_SUMS, _DEEPEST = 2**20, 5
MOST_VALUES = 2048
_TURN = 2.399963  # the golden angle, so that the weights of a block never repeat


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(value: Any) -> bool:
    return is_tensor(value) or issubclass(type(value), getattr(sys.modules.get("numpy"), "ndarray", ()))


def _parts(value: Any) -> Any:
    if issubclass(type(value), getattr(sys.modules.get("torch.nn"), "Module", ())):
        return itertools.chain(value.named_parameters(), value.named_buffers())
    if isinstance(value, (list, tuple)):
        return enumerate(value)
    if isinstance(value, dict) or hasattr(type(value), "batch_size"):  # the second is a TensorDict
        return value.items()
    return vars(value).items() if hasattr(type(value), "__dataclass_fields__") and hasattr(value, "__dict__") else ()


def _checksum(text: str | bytes) -> list[int]:
    """As several small numbers, so that two texts never seem close. The tree's path is another on each side."""
    data = text.replace(places.TREE, "").encode(errors="replace") if isinstance(text, str) else text
    return list(hashlib.sha256(data).digest()[:8])


def leaves(name: str, value: Any, depth: int = 0, *, with_texts: bool = False) -> Iterator[tuple[str, Any]]:
    """The arrays and the numbers in nested containers. A list of numbers counts as one array."""
    is_of_numbers = type(value) in (list, tuple) and value and all(type(one) in (int, float) for one in value)
    if is_array(value) or type(value) in (int, float, bool) or is_of_numbers:
        yield name, value
    elif issubclass(type(value), getattr(sys.modules.get("numpy"), "generic", ())):
        yield name, value.__array__()
    elif type(value) in (str, bytes) and with_texts:
        yield name, _checksum(value)
    elif depth < _DEEPEST:
        for key, part in itertools.islice(_parts(value), MOST_VALUES + 1):
            yield from leaves(
                f"{name}[{key!r}]" if isinstance(key, (str, int)) else name, part, depth + 1, with_texts=with_texts
            )


def _flat(value: Any) -> tuple[Any, Any] | None:
    """The library to compute with, and the values in one row. None for what holds no plain numbers."""
    if not is_tensor(value):
        return (sys.modules["numpy"], value.__array__().reshape(-1)) if value.dtype.kind in "biuf" else None
    if value.is_meta or value.is_nested or value.is_quantized or (value.is_sparse and value.numel() > _AT_ONCE):
        return None
    torch, value = sys.modules["torch"], value.detach().to_dense()
    return torch, (torch.view_as_real(value.resolve_conj()) if value.is_complex() else value).reshape(-1)


def _sums(library: Any, flat: Any, block: int) -> tuple[list[float], list[float]]:
    """For each block, the sum of its finite values, and a count in which NaN and each infinity weigh differently."""
    sums: list[float] = []
    odd: list[float] = []
    step = block * max(_AT_ONCE // block, 1)
    whole = len(flat) // block * block
    for start, end in (*((at, min(at + step, whole)) for at in range(0, whole, step)), (whole, len(flat))):
        if end > start:
            rows = flat[start:end].reshape(-1, min(block, end - start))
            place = {"device": rows.device} if is_tensor(rows) else {}
            rows = rows.double() if is_tensor(rows) else rows.astype("float64")
            turns = library.arange(rows.shape[1], dtype=rows.dtype, **place) * _TURN
            weights = library.cos(turns) * math.sqrt(min(block, 2) / block)
            sums += (library.nan_to_num(rows, nan=0.0, posinf=0.0, neginf=0.0) * weights).sum(1).tolist()
            odd += (
                (library.isnan(rows) * 1.0 + (rows == math.inf) * 2**-8 + (rows == -math.inf) * 2**-16).sum(1).tolist()
            )
    return sums, odd


def _packed(numbers: list[float]) -> str:
    return base64.b64encode(array.array("d", numbers).tobytes()).decode()


def digest_of(name: str, value: Any, among: int = 1) -> dict[str, Any] | None:
    """The more values it is `among`, the fewer sums it gets."""
    most_sums = min(_MOST_SUMS, _ALL_SUMS >> among.bit_length())
    if is_array(value):
        if not (found := _flat(value)):
            return None
        shape, kind = list(value.shape), str(value.dtype).removeprefix("torch.")
        block = max(-(-len(found[1]) // most_sums), 1)
        sums, odd = _sums(*found, block)
    else:
        numbers = list(value) if isinstance(value, (list, tuple)) else [value]
        kind = "float64" if any(type(one) is float for one in numbers) else "int"
        shape = [len(value)] if isinstance(value, (list, tuple)) else []
        numbers = [float(one % 2**53) if type(one) is int and abs(one) > 2**53 else float(one) for one in numbers]
        block = max(-(-len(numbers) // most_sums), 1)
        finite = [one * math.cos(at % block * _TURN) if math.isfinite(one) else 0 for at, one in enumerate(numbers)]
        sums = [sum(finite[at : at + block]) for at in range(0, len(numbers), block)]
        odd = [
            float(sum(not math.isfinite(one) for one in numbers[at : at + block]))
            for at in range(0, len(numbers), block)
        ]
    return {
        "name": name[:200],
        "shape": shape,
        "type": kind,
        "block": block,
        "sums": _packed(sums),
        "odd": _packed(odd) * any(odd),
    }
